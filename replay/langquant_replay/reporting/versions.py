"""Versions as the page reads them. Where an item goes is worked out here, so that the page cannot disagree.

The structs that are arrays have the order that the page's history.js reads.
"""

import collections
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC

from msgspec import Struct

from langquant.events import Add, Event, Ledger, Op, Pin, Replace, Set, Unpin
from langquant.recall import Shelf
from langquant.recall.shelf import Mark
from langquant.session.changes import changes_by, tag_of
from langquant.session.codec import event_of
from langquant.session.shelved import past_item, shelf_at
from langquant.session.timeline import Timeline
from langquant.state import ESTIMATE, Item, Span, State
from langquant.text import printable
from langquant_store.records import EventRow

#: A place in `Part.texts`.
Text = int
#: An item's id, field and text.
Named = tuple[int, Text, Text]
#: Words a stored failure as the command line does.
Spelled = Callable[[str], str]


class Line(Struct, array_like=True, gc=False):
    """An item."""

    id: int
    field: Text
    text: Text
    speaker: Text
    updater: Text
    turn: int
    pinned: int
    #: 0 for none: the turn in which it expires, and the one in which the user accepted it.
    expires: int
    accepted: int
    supported: int
    waiting: int
    spans: tuple[Span, ...]


class Change(Struct, array_like=True, gc=False):
    op: Text
    new: Line | None
    old: Named | None
    #: For `set`, the setting with its old and new value.
    reason: Text
    #: Where the old item is after the version.
    place: Text


class Version(Struct, array_like=True, gc=False):
    version: int
    parent: int | None
    turn: int
    #: In seconds since 1970.
    time: int
    origin: Text
    updater: Text
    tokens: int
    budget: int
    #: The tokens of the budget that are kept free for recall.
    room: int
    estimated: int
    exchange: str
    failure: Text
    stand_in: Text
    refused: list[tuple[Text, int | None]]
    changes: list[Change]
    recalled: list[Named]
    #: The shelved items that went because they repeat one that the user took away.
    barred: list[int]


class Part(Struct):
    """Some versions, each after its parent. A text is stored once."""

    texts: list[str]
    versions: list[Version]


class _Places(dict[str, Text]):
    def __missing__(self, text: str) -> Text:
        return self.setdefault(text, len(self))


class Walk:
    """Goes through a tree of versions. While one is yielded, `ledger` and `shelf` are those that it leads to."""

    def __init__(self, timeline: Timeline, spelled: Spelled = str) -> None:
        self._timeline, self._spelled = timeline, spelled
        self._texts = _Places()
        self.text = self._texts.__getitem__
        self.ledger, self.shelf = Ledger(State()), Shelf()

    def part(self, versions: list[Version]) -> Part:
        return Part([printable(text) for text in self._texts], versions)

    def line(self, item: Item) -> Line:
        said, text = item.sources[0], self.text
        accepted = item.sources[-1].turn if len(item.sources) > 1 else 0
        about = text(said.speaker), text(said.updater), said.turn, int(item.pinned), item.expires or 0, accepted
        return Line(*self._named(item), *about, int(said.supported), int(bool(item.waiting)), said.spans)

    def through(self, rows: Sequence[EventRow]) -> Iterator[Version]:
        """Depth first, so that a shelf is only ever advanced and rewound."""
        children, known = collections.defaultdict[int | None, list[EventRow]](list), {row.version for row in rows}
        for row in rows:
            children[row.parent].append(row)
        for parent in [it for it in children if it not in known]:
            start, self.shelf = State(), Shelf()
            if parent is not None:
                fork = self._timeline.log.require(self._timeline.id, parent)
                start, self.shelf = self._timeline.state_at(fork), shelf_at(self._timeline, fork, own=True)
            marks: list[Mark] = []
            # Each row with the number of marks at its parent, and the parent's state if the walk must come back to it.
            ahead: list[tuple[EventRow, int, State | None]] = [(row, 0, start) for row in reversed(children[parent])]
            while ahead:
                row, depth, state = ahead.pop()
                while len(marks) > depth:
                    self.shelf.rewind(marks.pop())
                if state:
                    self.ledger = Ledger(state)
                event = event_of(row)
                if ahead:
                    marks.append(self.shelf.mark([event]))
                yield self._version(row, event)
                later = children.get(row.version, [])
                state = self.ledger.state() if len(later) > 1 else None
                ahead += [(child, len(marks), state) for child in reversed(later)]

    def _version(self, row: EventRow, event: Event) -> Version:
        shelf, ledger, text, dropped = self.shelf, self.ledger, self.text, len(self.shelf.dropped)
        shelf.apply(event)
        changes: list[Change] = []
        for op in event.ops:
            changes += self._changes(op) if row.parent is not None or not isinstance(op, Set) else ()
            ledger.apply(op)
        ledger.turn = event.turn
        return Version(
            version=row.version,
            parent=row.parent,
            turn=row.turn,
            time=int(row.time.replace(tzinfo=UTC).timestamp()),
            origin=text(row.origin),
            updater=text(event.updater or ledger.settings.updater),
            tokens=event.scaffold.tokens,
            budget=ledger.settings.budget,
            room=ledger.settings.recall_room,
            estimated=int(ledger.settings.counter == ESTIMATE),
            exchange=event.exchange,
            failure=text(event.failure and self._spelled(event.failure)),
            stand_in=text(event.stand_in and self._spelled(event.stand_in)),
            refused=[(text(it.reason), it.id) for it in event.refused],
            changes=changes,
            recalled=[self._named(item) for it in event.recalled if (item := past_item(shelf, it))],
            barred=[shelf.ids[it] for drop in shelf.dropped[dropped:] for it in shelf.barred_by(*drop)],
        )

    def _changes(self, op: Op) -> list[Change]:
        text, tag = self.text, self.text(tag_of(op))
        if isinstance(op, Set):
            settings = changes_by(op, self.ledger, lambda: self.shelf)
            return [
                Change(tag, None, None, text(f"{it.field}: {it.old_text} → {it.text}"), text("")) for it in settings
            ]
        new = self.line(op.item) if isinstance(op, Add | Replace) else None
        if isinstance(op, Add) or (row := self.shelf.row(op.id)) is None:
            return [Change(tag, new, None, text(""), text(""))] if new else []
        place = "" if isinstance(op, Pin | Unpin) else self.shelf.place(row)
        return [Change(tag, new, self._named(self.shelf.item(row)), text(getattr(op, "reason", "")), text(place))]

    def _named(self, item: Item) -> Named:
        return item.id, self.text(item.field), self.text(item.full_text)
