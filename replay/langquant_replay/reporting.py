"""What the report's page is given. Each text is stored once, and each scaffold as its difference from the parent's.

The page knows no layout: it joins the entries that `scaffold.render` gave here, so the two cannot disagree.
"""

import functools
import re
from collections.abc import Sequence
from typing import Generic, TypeVar

from msgspec import Struct

from langquant import scaffold
from langquant.events import Add, Event, Ledger, Set
from langquant.recall import Shelf
from langquant.session import history
from langquant.session.codec import event_of, state_at
from langquant.session.shelved import place_of
from langquant.session.timeline import Timeline
from langquant.session.transcript import exchanges
from langquant.state import Exchange, State
from langquant.text import printable
from langquant.tokens import ESTIMATOR, load_counter
from langquant_replay.comparing.run import compare_versions
from langquant_replay.comparing.table import measures
from langquant_store.records import EventRow
from langquant_store.store import Store

#: A place in `Report.texts`.
Text = int
#: Part of a scaffold: the start and length of a run of the parent's entries, or a place in `Report.entries`.
Piece = tuple[int, int] | int

_T = TypeVar("_T")

#: The later lines of an item are quoted, and belong to its entry.
_ENTRY_START = re.compile(r"\n(?!> )")


class Change(Struct, array_like=True):
    """As `history.Change`. This and `Version` are stored as arrays, in the order that history.js reads."""

    op: Text
    id: int | None
    field: Text
    text: Text
    speaker: Text
    short_lived: int
    pinned: int
    old_id: int | None
    old_text: Text
    reason: Text


class Version(Struct, array_like=True):
    version: int
    parent: int | None
    turn: int
    #: In seconds since 1970.
    time: int
    origin: Text
    updater: Text
    tokens: int
    budget: int
    estimated: int
    #: The tokens of the exchange that it took in.
    said_tokens: int
    pieces: list[Piece]
    changes: list[Change]
    failure: Text
    notes: list[Text]
    #: The message and the reply, if the transcript is included.
    exchange: tuple[Text, Text] | None
    #: The ids that the message recalled.
    recalled: tuple[int, ...]
    #: Each item that is somewhere else than in the parent, with its new place.
    moves: list[tuple[int, Text]]


class Report(Struct):
    session: str
    branches: list[tuple[str, int]]
    current: str
    #: Whether the store has a transcript to count.
    counted: bool
    texts: list[str]
    #: A label, an item's text and what follows it; or all in the first, where the text is not shown as it is.
    entries: list[tuple[Text, Text, Text]]
    versions: list[Version]
    measures: list[tuple[str, list[str]]]
    caveats: Sequence[str]


class _Table(Generic[_T]):
    """Gives each distinct value a place."""

    def __init__(self) -> None:
        self.places: dict[_T, int] = {}

    def __call__(self, value: _T) -> int:
        return self.places.setdefault(value, len(self.places))


def gather(store: Store, timeline: Timeline, *, transcript: bool) -> Report:
    """Every version that leads to a branch or to HEAD. Without `transcript`, only counts are taken from it."""
    head = timeline.head
    tips = store.log.branches(timeline.id) | ({} if head.branch else {"HEAD": head.row.version})
    comparison = compare_versions(store, timeline, list(tips)) if len(tips) > 1 else None
    said = exchanges(store.transcript.messages(timeline.id))
    builder = _Builder(store, said, transcript)
    versions = [builder.version(row) for row in _ancestors(store.log.events(timeline.id), set(tips.values()))]
    entries = [builder.split(entry) for entry in builder.entry.places]
    return Report(
        session=str(timeline.name),
        branches=list(tips.items()),
        current=head.branch or "HEAD",
        counted=bool(said),
        texts=list(builder.text.places),
        entries=entries,
        versions=versions,
        measures=measures(comparison) if comparison else [],
        caveats=comparison.caveats if comparison else (),
    )


def _ancestors(rows: Sequence[EventRow], tips: set[int]) -> list[EventRow]:
    """The lines to `tips`, one after another, so that most rows follow their parent."""
    left = {row.version: row for row in rows}
    ordered: list[EventRow] = []
    for tip in sorted(tips):
        line: list[EventRow] = []
        version: int | None = tip
        while version is not None and version in left:
            line.append(left.pop(version))
            version = line[-1].parent
        ordered.extend(reversed(line))
    return ordered


class _Builder:
    def __init__(self, store: Store, said: dict[str, Exchange], transcript: bool) -> None:
        self.text: _Table[str] = _Table()
        self.entry: _Table[str] = _Table()
        self._store, self._said, self._transcript = store, said, transcript
        self._counter = functools.cache(lambda name: functools.cache((load_counter(name) or ESTIMATOR).count))
        self._item_texts: dict[str, str] = {}
        self._ledger = Ledger(State())
        self._shelf = Shelf()
        self._entries: list[str] = []
        self._at: int | None = None

    def version(self, row: EventRow) -> Version:
        if row.parent is not None and row.parent != self._at:
            fork = self._store.log.require(row.session, row.parent)
            parent, self._shelf = state_at(self._store.log, fork), Shelf(map(event_of, self._store.log.line(fork)))
            self._ledger, self._entries = Ledger(parent), _entries(parent)
        event, ledger, shown = event_of(row), self._ledger, self._shown
        moves = self._moves(event)
        described = history.describe(row, event, ledger, lambda: self._shelf)
        ledger.turn, self._at = event.turn, row.version
        said = self._said.get(event.exchange)
        count = self._counter(ledger.settings.counter)
        notes = [f"Rules stood in: {event.stand_in}"] * bool(event.stand_in)
        notes += [f"Refused: {reason}" for reason in described.refused]
        return Version(
            version=row.version,
            parent=row.parent,
            turn=row.turn,
            time=int(described.time.timestamp()),
            origin=shown(row.origin),
            updater=shown(ledger.settings.updater),
            tokens=described.tokens,
            budget=described.budget,
            estimated=int(described.estimated),
            said_tokens=count(said.user) + count(said.assistant) if said and row.origin != "retry" else 0,
            pieces=self._pieces(_entries(ledger.state())),
            changes=[self._change(change) for change in described.changes],
            failure=shown(event.failure),
            notes=[shown(note) for note in notes],
            exchange=(shown(said.user), shown(said.assistant)) if said and self._transcript else None,
            recalled=event.recalled,
            moves=moves,
        )

    def split(self, entry: str) -> tuple[Text, Text, Text]:
        text = self._item_texts.get(entry)
        label, text, rest = entry.rpartition(text) if text and text in entry else (entry, "", "")
        return self.text(label), self.text(text), self.text(rest)

    def _moves(self, event: Event) -> list[tuple[int, Text]]:
        """Advances the shelf. An item that the user takes away may take others off the shelf with it."""
        shelf, dropped = self._shelf, len(self._shelf.dropped)
        shelf.apply(event)
        moved = [op.id for op in event.ops if not isinstance(op, Add | Set)]
        if len(shelf.dropped) > dropped:
            moved += (it for row, it in enumerate(shelf.ids) if shelf.places[row] and shelf.place(row) == "gone")
        return [(it, self.text(place_of(shelf, it))) for it in dict.fromkeys(moved)]

    def _pieces(self, entries: list[str]) -> list[Piece]:
        before = self._entries
        places = {entry: at for at, entry in enumerate(before)}
        pieces: list[Piece] = []
        at = 0
        while at < len(entries):
            start, length = places.get(entries[at]), 1
            if start is None:
                pieces.append(self.entry(entries[at]))
            else:
                most = min(len(before) - start, len(entries) - at)
                while length < most and before[start + length] == entries[at + length]:
                    length += 1
                pieces.append((start, length))
            at += length
        self._entries = entries
        return pieces

    def _change(self, change: history.Change) -> Change:
        item = None if change.id is None else self._ledger.items.get(change.id)
        if item:
            self._item_texts[scaffold.entry(item, self._ledger.settings.layout).removesuffix("\n")] = item.full_text
        return Change(
            op=self._shown(change.op),
            id=change.id,
            field=self._shown(change.field),
            text=self._shown(change.text),
            speaker=self._shown(change.speaker),
            short_lived=int(change.short_lived),
            pinned=int(bool(item and item.pinned)),
            old_id=change.old_id,
            old_text=self._shown(change.old_text or ""),
            reason=self._shown(change.reason),
        )

    def _shown(self, text: str) -> Text:
        return self.text(printable(text))


def _entries(state: State) -> list[str]:
    """Without the line break that ends each."""
    return _ENTRY_START.split(scaffold.render(state).removesuffix("\n"))
