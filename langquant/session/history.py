"""Reads a store back as sessions, versions, changes and the lives of items."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from langquant.errors import StoreError
from langquant.events import Add, Event, Evict, Expire, Ledger, Op, Pin, Replace, Retire, Set, Unpin
from langquant.session.codec import event_of, state_at
from langquant.session.timeline import Notify, Rev, Timeline
from langquant.state import ESTIMATE, Item, Settings, Span, State
from langquant_store.log import EventLog
from langquant_store.records import EventRow

_REASONS = {"replace": "replaced", "retire": "retired", "evict": "evicted", "expire": "expired"}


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


class Version(Struct, frozen=True, kw_only=True):
    version: int
    parent: int | None
    turn: int
    time: datetime
    origin: str
    updater: str
    tokens: int
    budget: int
    estimated: bool
    changes: tuple[Change, ...]
    refused: tuple[str, ...]
    failure: str
    stand_in: str
    #: The branches whose head this is.
    branches: tuple[str, ...] = ()


class Life(Struct, frozen=True, kw_only=True):
    """Where an item came from and, if it is gone, where it went. `added` and `removed` are versions."""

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


def describe(row: EventRow, event: Event, ledger: Ledger) -> Version:
    """The version that `event` makes of `ledger`, which is advanced to it."""
    changes: list[Change] = []
    for op in event.ops:
        changes.extend(_changes(op, ledger))
        ledger.apply(op)
    return Version(
        version=row.version,
        parent=row.parent,
        turn=row.turn,
        time=row.time.replace(tzinfo=UTC),
        origin=row.origin,
        updater=event.updater,
        tokens=event.scaffold.tokens,
        budget=ledger.settings.budget,
        estimated=ledger.settings.counter == ESTIMATE,
        changes=tuple(changes),
        refused=tuple(refusal.reason for refusal in event.refused),
        failure=event.failure,
        stand_in=event.stand_in,
    )


def log(timeline: Timeline, limit: int | None = None, *, every_branch: bool = False) -> list[Version]:
    """The newest first."""
    store = timeline.log
    rows = store.events(timeline.id, limit) if every_branch else store.line(timeline.head.row, limit)
    tips: dict[int, tuple[str, ...]] = {}
    for name, version in store.branches(timeline.id).items():
        tips[version] = (*tips.get(version, ()), name)
    versions, ledger, at = [], Ledger(State()), None
    for row in rows:
        if row.parent is not None and row.parent != at:
            ledger = Ledger(state_at(store, store.require(timeline.id, row.parent)))
        versions.append(replace(describe(row, event_of(row), ledger), branches=tips.get(row.version, ())))
        at = row.version
    return versions[::-1]


def diff(timeline: Timeline, a: Rev, b: Rev) -> list[Change]:
    """What turns `a` into `b`. Items are matched by text, and then as replacements by their common first item."""
    first, second = timeline.resolve(a), timeline.resolve(b)
    old, new = timeline.state_at(first), timeline.state_at(second)
    # Each branch numbers its own items, so only the ids from before the fork name the same item on both sides.
    shared_below = timeline.state_at(_fork(timeline, first, second)).next_id
    gone = {(item.field, item.full_text): item for item in old.items}
    changes, came = list(_settings_changes(old.settings, new.settings)), []
    for item in new.items:
        same = gone.pop((item.field, item.full_text), None)
        if same is None:
            came.append(item)
        elif same.pinned != item.pinned:
            changes.append(_change("pin" if item.pinned else "unpin", item))
    roots = {root: item for item in gone.values() if (root := item.root or item.id) < shared_below}
    for item in came:
        before = roots.pop(item.root or item.id, None)
        if before:
            del gone[before.field, before.full_text]
        changes.append(_change("replace" if before else "add", item, before))
    changes.extend(_change("remove", item) for item in gone.values())
    order = {field: rank for rank, field in enumerate(new.fields)}
    return sorted(changes, key=lambda change: -1 if change.op == "set" else order.get(change.field, len(order)))


def blame(timeline: Timeline, text: str | None = None) -> list[Life]:
    """The live items; or, given `text`, every item on this line that ever held it."""
    every = lives(timeline.log.line(timeline.head.row))
    if text is None:
        return [life for life in every if life.removed is None]
    sought = " ".join(text.casefold().split())
    return [life for life in every if sought in " ".join(life.text.casefold().split())]


def lives(line: Sequence[EventRow]) -> list[Life]:
    found: dict[int, Life] = {}
    for row in line:
        for op in event_of(row).ops:
            old = found.get(op.id) if not isinstance(op, Add | Set) else None
            new = op.item if isinstance(op, Add | Replace) else None
            if old and isinstance(op, Pin | Unpin):
                found[old.id] = replace(old, pinned=isinstance(op, Pin))
            elif old and old.removed is None:
                found[old.id] = replace(
                    old,
                    removed=row.version,
                    removed_turn=row.turn,
                    reason=_REASONS[_tag(op)],
                    detail=getattr(op, "reason", ""),
                    replaced_by=new.full_text if new else None,
                )
            if new:
                found[new.id] = _born(new, row.version, old.text if old else None)
    return list(found.values())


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


def _fork(timeline: Timeline, a: EventRow, b: EventRow) -> EventRow:
    """The newest version that both descend from."""
    behind_a = {row.version for row in timeline.log.line(a)}
    return next(row for row in reversed(timeline.log.line(b)) if row.version in behind_a)


def _changes(op: Op, ledger: Ledger) -> Iterator[Change]:
    match op:
        case Set():
            yield from _settings_changes(ledger.settings, op.settings)
        case Add():
            yield _change("add", op.item)
        case Replace():
            yield _change("replace", op.item, ledger.items.get(op.id))
        case Retire() | Evict() | Expire() | Pin() | Unpin() if op.id in ledger.items:
            yield _change(_tag(op), ledger.items[op.id], reason=getattr(op, "reason", ""))


def _change(op: str, item: Item, old: Item | None = None, reason: str = "") -> Change:
    return Change(
        op=op,
        id=item.id,
        field=item.field,
        text=item.full_text,
        speaker=item.sources[0].speaker,
        short_lived=item.expires is not None,
        old_id=old.id if old else None,
        old_text=old.full_text if old else None,
        reason=reason,
    )


def _settings_changes(old: Settings, new: Settings) -> Iterator[Change]:
    def shown(value: object) -> str:
        return ", ".join(field.name for field in value) if isinstance(value, tuple) else str(value)

    before = msgspec.structs.asdict(old)
    for name, value in msgspec.structs.asdict(new).items():
        if value != before[name]:
            yield Change(op="set", field=name, text=shown(value), old_text=shown(before[name]))


def _tag(op: Op) -> str:
    return str(op.__struct_config__.tag)


class SessionInfo(Struct, frozen=True, kw_only=True):
    name: str
    used: datetime
    turn: int
    version: int
    branch: str | None
    items: int
    model: str
    updater: str
    goal: str


def sessions(log: EventLog, notify: Notify) -> list[SessionInfo]:
    """The last used first."""
    listed = []
    for row in log.sessions():
        try:
            with log.reading():
                head = log.head(row.id)
                state = state_at(log, head.row)
        except StoreError as error:
            notify(f"The session '{row.name}' is left out. {error}")
            continue
        listed.append(
            SessionInfo(
                name=row.name,
                used=row.used.replace(tzinfo=UTC),
                turn=state.turn,
                version=head.row.version,
                branch=head.branch,
                items=len(state.items),
                model=state.settings.model,
                updater=state.settings.updater,
                goal=next((item.text for item in state.items if item.field == "goal"), ""),
            )
        )
    return listed
