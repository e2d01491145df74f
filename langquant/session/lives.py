"""The lives of a branch's items: where each came from, when it was recalled, and where it went."""

import collections
import re
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from langquant.errors import LangQuantError
from langquant.events import SUPERSEDED, Add, Op, Pin, Replace, Set, Unpin
from langquant.recall import Shelf
from langquant.recall.shelf import Place
from langquant.session.changes import tag_of
from langquant.session.codec import event_of
from langquant.session.shelved import past_item, place_of
from langquant.session.timeline import Timeline
from langquant.state import Item, Span
from langquant.text import plain
from langquant_store.records import EventRow

_REASONS = {"replace": "replaced", "retire": "retired", "evict": "evicted", "expire": "expired"}
_IDS = re.compile(r'"id":([0-9]+)')


class Fate(Struct, frozen=True, kw_only=True):
    """An item being evicted, expired, replaced, retired or restored. `successor` is the id that took its place."""

    version: int
    turn: int
    reason: str
    detail: str
    successor: int | None
    replaced_by: str | None


class Life(Struct, frozen=True, kw_only=True):
    """Where an item came from and, if it has left the state, where it went. `added` and `removed` are versions."""

    id: int
    field: str
    text: str
    pinned: bool
    short_lived: bool
    turn: int
    speaker: str
    updater: str
    spans: tuple[Span, ...]
    supported: bool
    accepted_turn: int | None
    added: int
    replaces: str | None = None
    removed: int | None = None
    removed_turn: int | None = None
    reason: str | None = None
    detail: str = ""
    replaced_by: str | None = None
    #: Where it is now: in the "state", on the shelf as "shelved", "earlier" or "outdated", or "gone".
    place: Place = "state"
    #: The turns whose messages recalled it.
    recalled: tuple[int, ...] = ()
    #: Its leaving the state, which the attributes from `removed` on describe too, and all that happened to it later.
    fates: tuple[Fate, ...] = ()


def blame(timeline: Timeline, text: str | None = None) -> list[Life]:
    """The live items; or, given `text`, every item on this line that ever held it, whatever its case and accents."""
    every = lives(timeline.log.line(timeline.head.row))
    if text is None:
        return [life for life in every if life.removed is None]
    sought = " ".join(plain(text).split())
    return [life for life in every if sought in " ".join(plain(life.text).split())]


def lives(line: Sequence[EventRow]) -> list[Life]:
    found: dict[int, Life] = {}
    shelf, recalled = Shelf(), collections.defaultdict[int, dict[int, None]](dict)
    for row in line:
        shelf.apply(event := event_of(row))
        for item_id in event.recalled:
            recalled[item_id][row.turn] = None
        for op in event.ops:
            old = found.get(op.id) if not isinstance(op, Add | Set) else None
            if old and isinstance(op, Pin | Unpin):
                found[old.id] = replace(old, pinned=isinstance(op, Pin))
            elif old:
                found[old.id] = _after(old, _fate(op, row))
            if isinstance(op, Add | Replace):
                found[op.item.id] = _born(op.item, row.version, old.text if old else None)
    return [replace(it, place=place_of(shelf, it.id), recalled=tuple(recalled[it.id])) for it in found.values()]


def lineage(timeline: Timeline, item_id: int) -> tuple[Item, list[Item]] | None:
    """An item of the branch, and the items that are current in its place: in the state, or still true on the shelf."""
    shelf = timeline.shelf
    if past_item(shelf, item_id) is None:
        return None
    # An item that replaces several has the root of only one of them, so the successors are followed too.
    line, pins = {item_id}, dict[int, bool]()
    for row in timeline.log.line(timeline.head.row):
        # The store is held meanwhile, so only the events that may matter are decoded.
        if 'pin"' not in row.payload and line.isdisjoint(map(int, _IDS.findall(row.payload))):
            continue
        for op in event_of(row).ops:
            if isinstance(op, Pin | Unpin):
                pins[op.id] = isinstance(op, Pin)
            elif not isinstance(op, Add | Set) and op.id in line:
                line.add(_fate(op, row).successor or op.id)

    def pinned(item: Item) -> Item:
        return replace(item, pinned=pins.get(item.id, item.pinned))

    items = {item.id: item for item in map(shelf.item, range(len(shelf.ids)))}
    roots = {items[it].root or it for it in line & items.keys()}
    related = (it for it in items.values() if (it.root or it.id) in roots and it.id != item_id)
    return pinned(items[item_id]), [pinned(it) for it in related if place_of(shelf, it.id) in ("state", "shelved")]


def require_item(timeline: Timeline, item_id: int, version: int) -> None:
    """Refuse unless `version` added this item on the way to HEAD. Elsewhere the same id may be another item's."""
    row, head = timeline.resolve(version), timeline.head
    if not any(isinstance(op, Add | Replace) and op.item.id == item_id for op in event_of(row).ops):
        raise LangQuantError(
            f"Version {version} of '{timeline.name}' did not add an item {item_id}.",
            "Check the store and the session. `blame` lists each item with the version that added it.",
        )
    if row.depth > head.row.depth or timeline.log.line(head.row, head.row.depth - row.depth + 1)[0] != row:
        here = f"the branch '{head.branch}'" if head.branch else "the way to HEAD"
        raise LangQuantError(
            f"Item {item_id}@{version} is not on {here}, so nothing was changed.",
            "Check out its branch first: `langquant branch` lists them.",
        )


def _fate(op: Op, row: EventRow) -> Fate:
    new, detail = op.item if isinstance(op, Replace) else None, getattr(op, "reason", "")
    named = detail.removeprefix(SUPERSEDED)
    return Fate(
        version=row.version,
        turn=row.turn,
        reason="restored" if new and row.origin == "restore" else _REASONS[tag_of(op)],
        detail=detail,
        successor=new.id if new else int(named) if named.isdecimal() else None,
        replaced_by=new.full_text if new else None,
    )


def _after(life: Life, fate: Fate) -> Life:
    if life.fates:
        return replace(life, fates=(*life.fates, fate))
    return replace(
        life,
        fates=(fate,),
        removed=fate.version,
        removed_turn=fate.turn,
        reason="replaced" if fate.reason == "restored" else fate.reason,
        detail=fate.detail,
        replaced_by=fate.replaced_by,
    )


def _born(item: Item, version: int, replaces: str | None) -> Life:
    source = item.sources[0]
    return Life(
        id=item.id,
        field=item.field,
        text=item.full_text,
        pinned=item.pinned,
        short_lived=item.expires is not None,
        turn=source.turn,
        speaker=source.speaker,
        updater=source.updater,
        spans=source.spans,
        supported=source.supported,
        accepted_turn=item.sources[-1].turn if len(item.sources) > 1 else None,
        added=version,
        replaces=replaces,
    )
