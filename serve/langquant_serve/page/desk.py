"""What one request of the page works with: the store as its caller may see it."""

from collections.abc import Iterator
from contextlib import contextmanager

from msgspec import Struct

from langquant.session.conversation import Conversation
from langquant.session.overview import Listed, Listing, Overview
from langquant.session.timeline import Timeline
from langquant_serve.access import Caller, Refused
from langquant_serve.service import Service


class Seen(Struct, forbid_unknown_fields=True):
    """What was checked out on the page when the user asked for a change."""

    version: int
    branch: str | None
    erasures: int


class Desk:
    """A session is named by its id, which a renaming or an erasure leaves alone."""

    def __init__(self, service: Service, overview: Overview, caller: Caller) -> None:
        self.service, self.caller, self.store = service, caller, service.archive.store
        self._overview = overview

    def listing(self) -> Listing:
        every = self._overview.now()
        return Listing([it for it in every.sessions if self.caller.owns(it.name)], every.erasures)

    def listed(self, session: str) -> Listed:
        if found := next((it for it in self.listing().sessions if it.id == session), None):
            return found
        raise Refused(404, "There is no such session.", "It may have been erased. Choose another from the list.")

    def timeline(self, session: str) -> Timeline:
        return _checked(Timeline(self.store.log, self.listed(session).name, self.service.archive.notify), session)

    def conversation(self, session: str) -> Conversation:
        """It must not be closed: the equipment is the server's."""
        opened = Conversation(
            self.store, self.listed(session).name, self.service.equipment, self.service.archive.notify
        )
        _checked(opened.timeline, session)
        return opened

    @contextmanager
    def unchanged(self, timeline: Timeline, seen: Seen) -> Iterator[None]:
        """Holds the store for the block, if the session is still as the page saw it."""
        log = self.store.log
        with self.store.atomic():
            if log.erasures() != seen.erasures or timeline.head.erasures != seen.erasures:
                raise _stale("something has been erased")
            for head in (log.head(timeline.id), timeline.head):
                if (head.row.version, head.branch) != (seen.version, seen.branch):
                    where = f" on the branch {head.branch}" if head.branch and head.branch != seen.branch else ""
                    raise _stale(f"it is now at version {head.row.version}{where}")
            yield


def _checked(timeline: Timeline, session: str) -> Timeline:
    if timeline.id != session:
        raise _stale("the session has been renamed or erased")
    return timeline


def _stale(cause: str) -> Refused:
    return Refused(409, f"Nothing was changed, because the memory has moved on: {cause}.", "Look again, then retry.")
