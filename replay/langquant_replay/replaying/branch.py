"""The branch that a replay writes. It moves no other branch and no checkout, and takes over nothing but its own work.

A replay's first event says in `about` what was asked. Every event says which version it was made `of`, so the
branch alone tells where to go on.
"""

from collections.abc import Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from langquant.errors import LangQuantError
from langquant.events import fold
from langquant.session import transcript
from langquant.session.codec import Entry, batch, event_of
from langquant.state import State
from langquant_replay.replaying.work import Made
from langquant_store.log import new_id
from langquant_store.records import EventRow, Head
from langquant_store.store import Store


class Earlier(Struct, frozen=True):
    """A replay as its branch records it."""

    #: The `about` of its opening event, or of the last one if it was reopened.
    about: Mapping[str, str]
    opened: int
    #: The original's version that it has come to.
    done: str
    #: The version of each updater that made a turn.
    updaters: Mapping[str, str]


def earlier_replay(tail: Sequence[EventRow], request: str) -> Earlier | None:
    """The replay of `request` that the versions `tail` consist of. None if anything else has written there."""
    opening, done = None, ""
    updaters = {}
    for event, version in ((event_of(row), row.version) for row in tail):
        about = dict(event.about)
        if about.get("request") == request:
            opening = about, version
        if opening is None or "of" not in about or about.get("request", request) != request:
            return None
        done = about["of"]
        if event.updater_version:
            updaters[event.updater] = event.updater_version
    return Earlier(*opening, done, updaters) if opening else None


class Branch:
    def __init__(self, store: Store, head: Head, state: State, *, exists: bool) -> None:
        self.store, self.head, self.state = store, head, state
        self._exists = exists

    def commit(self, made: Sequence[Made], after: State) -> None:
        """As in a chat, a new reply is stored before its event, and names the version that it was made from."""
        with self.store.atomic(patient=True):
            self._require_own()
            run: list[Made] = []
            for one in made:
                if one.reply:
                    self._append(run)
                    run, one = [], self._with_reply_stored(one)
                run.append(one)
            self._append(run, after)

    def _require_own(self) -> None:
        log, head = self.store.log, self.head
        if log.erasures() != head.erasures:
            raise LangQuantError("Something was erased from the store during the replay.", "Run the command again.")
        if log.branches(head.row.session).get(str(head.branch)) != (head.row.version if self._exists else None):
            raise LangQuantError(
                f"Another writer has moved the branch '{head.branch}'.", "Let it finish, or choose another `branch=`."
            )

    def _with_reply_stored(self, made: Made) -> Made:
        assert made.reply
        session, version = self.head.row.session, self.head.row.version
        pending = transcript.Pending(new_id(), made.reply.exchange)
        self.store.transcript.write(
            transcript.exchange_rows(session, pending, version, made.time),
            [
                transcript.reply_row(
                    session, pending.id, version, made.reply.model, made.reply.call, made.update.event.recalled
                )
            ],
        )
        return replace(made, update=replace(made.update, event=replace(made.update.event, exchange=pending.id)))

    def _append(self, run: Sequence[Made], after: State | None = None) -> None:
        if not run:
            return
        log, head = self.store.log, self.head
        events = [replace(it.update.event, about=(*it.update.event.about, ("of", str(it.of)))) for it in run]
        new = batch(self.state, [Entry(it.origin, event, it.time) for it, event in zip(run, events, strict=True)])
        head = log.append(head, new, "turn", checkout=False) if self._exists else log.fork(head, new)
        self.head, self.state, self._exists = head, after or fold(self.state, events), True
        numbered = enumerate(run, head.row.version - len(run) + 1)
        rows = (
            transcript.update_rows(head.row.session, version, it.state_model, it.update) for version, it in numbered
        )
        self.store.transcript.write(calls=[call for calls in rows for call in calls])
