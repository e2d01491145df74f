"""The sessions of a store, as people see them."""

from datetime import UTC, datetime

from msgspec import Struct

from langquant.errors import StoreError
from langquant.session.codec import state_at
from langquant.session.timeline import Notify
from langquant_store.log import EventLog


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
            with log.database.transaction():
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
