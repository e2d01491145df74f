"""Reads a store back as sessions and versions. With `changes` and `lives`, it is all that the history commands call."""

import functools
from collections.abc import Callable
from datetime import UTC, datetime

from msgspec import Struct
from msgspec.structs import replace

from langquant.errors import StoreError
from langquant.events import Event, Ledger
from langquant.recall import Shelf
from langquant.session.changes import Change as Change
from langquant.session.changes import change_of, changes_by
from langquant.session.changes import diff as diff
from langquant.session.codec import event_of, folded, state_at
from langquant.session.lives import Life as Life
from langquant.session.lives import blame as blame
from langquant.session.lives import lives as lives
from langquant.session.lives import require_item as require_item
from langquant.session.shelved import Found as Found
from langquant.session.shelved import past_item, shelf_at
from langquant.session.timeline import Notify, Timeline
from langquant.state import AGENT as AGENT
from langquant.state import ESTIMATE, State
from langquant_store.log import EventLog
from langquant_store.records import EventRow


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
    #: The shelved items that the turn's message was sent with. Their `op` is "recall".
    recalled: tuple[Change, ...] = ()
    #: Only from the call that made it: the branch that it could not join, because it conflicts with another writer.
    forked_from: str | None = None


def describe(row: EventRow, event: Event, ledger: Ledger, shelf: Callable[[], Shelf]) -> Version:
    """The version that `event` makes of `ledger`, which is advanced to it.

    `shelf` is that of this version or a later one. It is called only if the event names an item outside the state.
    """
    changes: list[Change] = []
    for op in event.ops:
        changes.extend(changes_by(op, ledger, shelf))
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
        recalled=tuple(change_of("recall", item) for it in event.recalled if (item := past_item(shelf(), it))),
    )


def log(timeline: Timeline, limit: int | None = None, *, every_branch: bool = False) -> list[Version]:
    """The newest first."""
    store = timeline.log
    rows = store.events(timeline.id, limit) if every_branch else store.line(timeline.head.row, limit)
    tips: dict[int, tuple[str, ...]] = {}
    for name, version in store.branches(timeline.id).items():
        tips[version] = (*tips.get(version, ()), name)
    # Each branch numbers its own items, so an id is looked up at the last listed version that descends from the row.
    ends: dict[int | None, EventRow] = {}
    for row in reversed(rows):
        ends.setdefault(row.parent, ends.setdefault(row.version, row))
    shelf = functools.cache(functools.partial(shelf_at, timeline))
    versions, ledger, at = [], Ledger(State()), None
    for row in rows:
        if row.parent is not None and row.parent != at:
            ledger = Ledger(state_at(store, store.require(timeline.id, row.parent)))
        described = describe(row, event_of(row), ledger, functools.partial(shelf, ends[row.version]))
        versions.append(replace(described, branches=tips.get(row.version, ())))
        at = row.version
    return versions[::-1]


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
    with log.reading():
        rows = log.sessions()
        heads = log.checked_out([row.id for row in rows])
    listed = []
    for row in rows:
        branch, snapshot, line = heads.get(row.id, (None, None, []))
        try:
            head = line[-1] if line else log.head(row.id).row
            state = folded(snapshot, line) or state_at(log, head)
        except StoreError as error:
            notify(f"The session '{row.name}' is left out. {error}")
            continue
        listed.append(
            SessionInfo(
                name=row.name,
                used=row.used.replace(tzinfo=UTC),
                turn=state.turn,
                version=head.version,
                branch=branch,
                items=len(state.items),
                model=state.settings.model,
                updater=state.settings.updater,
                goal=next((item.text for item in state.items if item.field == "goal"), ""),
            )
        )
    return listed
