"""Carries edits that were made by hand to another line of versions, so that going back does not take them back.

Lines number their items differently, so an edit finds its item by text.
"""

import functools
from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from langquant.decide import edits
from langquant.decide.draft import Draft, identity
from langquant.errors import LangQuantError
from langquant.events import BY_HAND, Add, Event, Pin, Replace, Retire, Unpin
from langquant.session import segments
from langquant.session.codec import NOT_EDITS, event_of, state_at
from langquant.session.editor import Editor
from langquant.session.shelved import past_item
from langquant.state import Item, Settings
from langquant_store.log import EventLog
from langquant_store.records import EventRow, Head

ORIGIN = "carry"
#: In the `about` of such an event, the versions of the edits that it carries.
_EDITS = "edits"


class HandEdits(Struct):
    """What some edits come to, by the `identity` of each item."""

    written: dict[str, Item] = {}
    removed: set[str] = set()
    pins: dict[str, bool] = {}
    #: Where the edits were first made.
    versions: list[int] = []

    @property
    def about(self) -> tuple[str, str]:
        return _EDITS, " ".join(map(str, self.versions))


def go_back(
    session: Editor,
    row: EventRow,
    settings: Settings | None = None,
    about: tuple[tuple[str, str], ...] = (),
    *,
    anew: bool = False,
) -> HandEdits:
    """Go to `row` with the edits that HEAD has had since their lines parted, and with `settings` or else HEAD's.

    If there are none, and the settings are the same, nothing is stored, and HEAD follows only with the
    next event. After each exchange that is then taken in again, give the result to `again`.
    A branch that ends at `row` goes on, unless `anew`.
    """
    log = session.store.log
    with session.store.atomic():
        head = log.head(row.session)
        left = list(_left_behind(log, head.row, row))
        has = {it for mine in (row, *_left_behind(log, row, head.row)) for it in _originals(mine)}
        new = {it for theirs in left for it in _originals(theirs)} - has
        shared_turns = log.require(row.session, left[-1].parent or 0).turn if left else row.turn
        session.timeline.visit(row)
        if anew:
            session.timeline.advance(replace(session.timeline.head, branch=None), ())
        settings = settings or (session.state if row == head.row else state_at(log, head.row)).settings
        if settings != session.state.settings:
            event = edits.settle(session.state, settings, session.equipment.counter(settings))
            session.commit("settings", replace(event, about=about))
        found = _edits(log, head, left, new, shared_turns)
        if new:
            # Even if it finds nothing to change here: the next line may have the item again.
            event = _event(session, found, 0) or Draft(session.state, session.state.turn).event(session.counter)
            session.commit(ORIGIN, replace(event, about=(*about, found.about)))
        return _edits(log, head, left, new.union(_originals(row)), shared_turns) if row.origin == ORIGIN else found


def removals(log: EventLog, session: str) -> HandEdits:
    """All that was taken out of a session by hand, for another that is built from the same exchanges."""
    head = log.head(session)
    line = log.line(head.row)
    return HandEdits(removed=_edits(log, head, line, {it for row in line for it in _originals(row)}, 0).removed)


def again(session: Editor, found: HandEdits, first_id: int) -> None:
    """Make the removals and pins on the items from `first_id` on, which an update has just made."""
    if found.removed or found.pins:
        with session.store.atomic(patient=True):
            session.timeline.sync()
            if event := _event(session, replace(found, written={}), first_id):
                session.commit(ORIGIN, replace(event, about=(found.about,)))


def _left_behind(log: EventLog, head: EventRow, row: EventRow) -> Iterator[EventRow]:
    """The versions that lead to `head` and not to `row`, the newest first."""
    if head == row:
        return
    theirs, ours = ((it for stretch in log.stretches(end) for it in reversed(stretch)) for end in (head, row))
    mine = next(ours)
    for other in theirs:
        while mine.depth > other.depth:
            mine = next(ours)
        if mine.version == other.version:
            return
        yield other


def _originals(row: EventRow) -> list[int]:
    """The versions of the edits that `row` stands for: its own, if it is an edit, or those that it carried."""
    if row.origin in NOT_EDITS or (event := event_of(row)).exchange:
        return []
    return [int(it) for it in dict(event.about).get(_EDITS, "").split() if it.isdecimal()] or [row.version]


def _edits(log: EventLog, head: Head, line: Sequence[EventRow], versions: set[int], shared_turns: int) -> HandEdits:
    """`line` are versions that lead to `head`. An edit's ids are those of its own line, which may be another."""
    found, on_line = HandEdits(versions=sorted(versions)), {row.version: row for row in line}
    rows = (on_line.get(version) or log.require(head.row.session, version) for version in found.versions)
    shelf = functools.lru_cache(1)(lambda row: segments.shelf_at(log, replace(head, row=row)))
    for op, end in ((op, head.row if row.version in on_line else row) for row in rows for op in event_of(row).ops):
        old = past_item(shelf(end), op.id) if isinstance(op, Replace | Retire | Pin | Unpin) else None
        if old and isinstance(op, Pin | Unpin):
            found.pins[identity(old)] = isinstance(op, Pin)
        elif old:
            found.written.pop(identity(old), None)
            found.removed.add(identity(old))
        if isinstance(op, Add | Replace):
            text, said = identity(op.item), op.item.sources[-1]
            found.removed.discard(text)
            found.pins[text] = op.item.pinned
            # A restored item is somebody's words, and the other line may never have had them.
            if said.speaker == "hand" or said.turn <= shared_turns:
                found.written[text] = op.item
    return found


def _event(session: Editor, found: HandEdits, first_id: int) -> Event | None:
    state, shelf = session.state, session.timeline.shelf
    born = [shelf.item(row) for row, item_id in enumerate(shelf.ids) if item_id >= first_id]
    named = [item for item in born if identity(item) in found.removed or found.pins.get(identity(item))]
    shelved = shelf.get(item.id for item in named)
    draft = Draft(state, state.turn, [it.item for it in shelved])
    current = {it.item.id for it in shelved if it.standing == "shelved"}
    for item in [item for item in draft.items.values() if item.id >= first_id]:
        if (text := identity(item)) in found.removed:
            draft.apply(Retire(item.id, BY_HAND))
        elif item.id in current and text not in found.written:
            draft.admit(replace(item, pinned=True), [item.id])
        elif text in found.pins and item.id not in draft.shelved:
            (edits.pin if found.pins[text] else edits.unpin)(draft, item.id)
    # One that this line has had already may have been corrected since, and must not come back.
    had = {(identity(item), item.value) for item in born}
    for text, item in found.written.items():
        if (text, item.value) not in had:
            sources = tuple(replace(it, turn=min(it.turn, state.turn)) for it in item.sources)
            twins = [it.id for it in draft.namesakes(item) if it.field == item.field]
            draft.admit(replace(item, sources=sources, pinned=found.pins[text]), twins)
    try:
        return edits.finish(draft, session.counter) if draft.ops else None
    except LangQuantError as error:
        if not (found.written or found.pins):
            raise
        session.notify(f"Of the edits by hand, only the removals go to this branch. {error}")
        return _event(session, HandEdits(removed=found.removed), first_id)
