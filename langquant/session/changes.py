"""Changes to the state and the shelf: those that one operation makes, and those between two versions."""

from collections.abc import Callable, Iterator

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from langquant.events import Add, Ledger, Op, Pin, Replace, Set, Unpin, standing_after
from langquant.recall import Shelf
from langquant.recall.shelf import Place
from langquant.session.shelved import past_item, shelf_at
from langquant.session.timeline import Rev, Timeline
from langquant.state import Item, Settings, State
from langquant_store.records import EventRow


class Change(Struct, frozen=True, kw_only=True):
    """One operation, or one difference between two versions. For `set`, the field is a setting's name."""

    op: str
    field: str
    text: str
    id: int | None = None
    speaker: str = ""
    short_lived: bool = False
    old_id: int | None = None
    old_text: str | None = None
    reason: str = ""
    #: Where the item that was removed or replaced is afterwards.
    place: Place | None = None
    #: Whether that item had left the state before.
    from_shelf: bool = False


def changes_by(op: Op, ledger: Ledger, shelf: Callable[[], Shelf]) -> Iterator[Change]:
    if isinstance(op, Set):
        yield from _settings_changes(ledger.settings, op.settings)
    elif isinstance(op, Add):
        yield change_of("add", op.item)
    elif isinstance(op, Pin | Unpin):
        if op.id in ledger.items:
            yield change_of(tag_of(op), ledger.items[op.id])
    elif old := ledger.items.get(op.id) or past_item(shelf(), op.id):
        change = change_of("replace", op.item, old) if isinstance(op, Replace) else change_of(tag_of(op), old)
        place = standing_after(op, old) or "gone"
        yield replace(change, reason=getattr(op, "reason", ""), place=place, from_shelf=op.id not in ledger.items)
    elif isinstance(op, Replace):
        yield change_of("replace", op.item)


def diff(timeline: Timeline, a: Rev, b: Rev) -> list[Change]:
    """What turns `a` into `b`. Items are matched by text, and then as replacements by their common first item.

    The state's changes come first. If `b` recalls, they are followed by those of items that are in neither state.
    """
    first, second = timeline.resolve(a), timeline.resolve(b)
    old, new = timeline.state_at(first), timeline.state_at(second)
    # Each branch numbers its own items, so only the ids from before the fork name the same item on both sides.
    shared_below = timeline.state_at(_fork(timeline, first, second)).next_id
    places = {_key(it.item): it for it in sorted(shelf_at(timeline, second), key=lambda it: it.standing == "shelved")}
    were, are = _keyed(old), _keyed(new)
    changes = list(_settings_changes(old.settings, new.settings))
    changes += (
        change_of("pin" if item.pinned else "unpin", item)
        for key, item in are.items()
        if key in were and were[key].pinned != item.pinned
    )
    held = set(were)
    if new.settings.recall:
        were = {_key(it.item): it.item for it in shelf_at(timeline, first) if it.standing == "shelved"} | were
    shelved = {key: it.item for key, it in places.items() if it.standing == "shelved" and key not in are}
    gone = {key: item for key, item in were.items() if key not in are and (key in held or key not in shelved)}
    roots = {root: item for item in gone.values() if (root := item.root or item.id) < shared_below}

    def leaving(change: Change, item: Item) -> Change:
        there = places.get(_key(item))
        return replace(change, place=there.standing if there else "gone", from_shelf=_key(item) not in held)

    for key, item in are.items():
        if key not in held and (before := roots.pop(item.root or item.id, None)):
            changes.append(leaving(change_of("replace", item, before), gone.pop(_key(before))))
        elif key not in held:
            changes.append(replace(change_of("add", item), from_shelf=key in were))
    changes += (leaving(change_of("remove", item), item) for key, item in gone.items() if key in held)
    order = {field: rank for rank, field in enumerate(new.fields)}
    changes.sort(key=lambda change: -1 if change.op == "set" else order.get(change.field, len(order)))
    changes += (leaving(change_of("retire", item), item) for key, item in gone.items() if key not in held)
    if new.settings.recall:
        changes += (replace(change_of("shelve", it), place="shelved") for key, it in shelved.items() if key not in were)
    return changes


def change_of(op: str, item: Item, old: Item | None = None) -> Change:
    return Change(
        op=op,
        id=item.id,
        field=item.field,
        text=item.full_text,
        speaker=item.sources[0].speaker,
        short_lived=item.expires is not None,
        old_id=old.id if old else None,
        old_text=old.full_text if old else None,
    )


def tag_of(op: Op) -> str:
    return str(op.__struct_config__.tag)


def _key(item: Item) -> tuple[str, str]:
    return item.field, item.full_text


def _keyed(state: State) -> dict[tuple[str, str], Item]:
    return {_key(item): item for item in state.items}


def _fork(timeline: Timeline, a: EventRow, b: EventRow) -> EventRow:
    """The newest version that both descend from."""
    behind_a = {row.version for row in timeline.log.line(a)}
    return next(row for row in reversed(timeline.log.line(b)) if row.version in behind_a)


def _settings_changes(old: Settings, new: Settings) -> Iterator[Change]:
    def shown(value: object) -> str:
        return ", ".join(field.name for field in value) if isinstance(value, tuple) else str(value)

    before = msgspec.structs.asdict(old)
    for name, value in msgspec.structs.asdict(new).items():
        if value != before[name]:
            yield Change(op="set", field=name, text=shown(value), old_text=shown(before[name]))
