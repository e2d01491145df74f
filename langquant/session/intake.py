"""Takes one exchange into the state, with exactly one event, whatever other writers do meanwhile.

If they have added to the branch, or erased something that the update was made from, it is made again on the new head.
It forks only in a conflict: its version was undone, or both sides changed the same item in different ways.
"""

import threading
from collections.abc import Callable, Iterable

from msgspec.structs import replace

from langquant import turn
from langquant.errors import LangQuantError
from langquant.events import WITHDRAWN, Event, Replace, Retire
from langquant.recall import Consulted
from langquant.session import history, transcript
from langquant.session.editor import Editor
from langquant.session.history import Version
from langquant.session.transcript import Pending
from langquant.state import State
from langquant.updaters import needs_model
from langquant_store.records import Head

Propose = Callable[[Pending, State, Consulted, threading.Event], turn.Update]


class Intake:
    """`run` may have its own thread: it touches the session only with the store held, and never after the event."""

    def __init__(self, session: Editor, propose: Propose, pending: Pending, origin: str) -> None:
        self._session, self._propose, self._origin = session, propose, origin
        self._stop = threading.Event()
        self._version: Version | None = None
        #: Whether it was `interrupt` that committed the event.
        self.interrupted = False
        erasures = session.timeline.head.erasures if pending.erasures is None else pending.erasures
        self._pending = replace(pending, erasures=erasures)
        self._state, self._consulted = self._look(pending.recalled)

    def run(self) -> Version:
        try:
            while not self._version:
                self._offer(self._made())
        except KeyboardInterrupt:
            self.interrupt()
            raise
        return self._version

    def interrupt(self) -> Version | None:
        """Commit the update as failed. None if there is an event already."""
        self._stop.set()
        with self._session.store.atomic(patient=True):
            if self._version:
                return None
            self.interrupted = True
            self._offer(self._failed("The update was interrupted."))
        return self._version

    def _made(self) -> turn.Update:
        return self._propose(self._pending, self._state, self._consulted, self._stop)

    def _failed(self, reason: str) -> turn.Update:
        return turn.Update(turn.failed(self._state, self._session.counter, reason))

    def _look(self, recalled: tuple[int, ...] | None) -> tuple[State, Consulted]:
        session, pending = self._session, self._pending
        state = replace(session.state, turn=session.state.turn - pending.counted)
        return state, session.recall.for_update(state, pending.exchange, session.counter, recalled)

    def _offer(self, update: turn.Update) -> None:
        """Commit `update`, or its like on the new head. If that needs a model call, nothing is committed yet."""
        session = self._session
        with session.store.atomic(patient=True):
            session.store.log.open_for_writing()
            outdated = not self._version and self._catch_up(update.event)
            if self._version:
                return
            if outdated and update.event.failure:
                update = self._failed(update.event.failure)
            elif outdated and needs_model(self._state.settings.updater):
                return
            elif outdated:
                update = self._made()
            update = replace(update, event=replace(update.event, exchange=self._pending.id))
            self._version = version = session.commit(self._origin, update.event)
            calls = transcript.update_rows(
                session.timeline.id, version.version, self._state.settings.state_model, update
            )
            session.store.transcript.write(calls=calls)
        if update.advice:
            session.notify(update.advice)

    def _catch_up(self, event: Event) -> bool:
        """Go to the version that the event is to follow. Gives whether an update there is made from something else."""
        session, timeline, pending = self._session, self._session.timeline, self._pending
        if timeline.head.erasures == pending.erasures and timeline.log.is_current(timeline.head):
            return False
        before = pending.exchange, self._state, self._consulted
        if (erasures := timeline.log.erasures()) != pending.erasures:
            timeline.reread()
            if not (exchange := transcript.stored_exchange(session.store.transcript, pending.id)):
                raise LangQuantError("The exchange is no longer in the transcript.", "Send the message again.")
            pending = replace(pending, exchange=exchange, erasures=erasures)
        if ahead := timeline.ahead():
            pending = self._follow(pending, event, *ahead)
        self._pending = pending
        recalled = pending.recalled
        if recalled:  # An event names only items that are on its own shelf, and fit beside its own state.
            needed = session.recall.for_message(session.state, pending.exchange.user, session.counter)
            recalled = tuple(it.item.id for it in needed if it.item.id in recalled)
        self._state, self._consulted = self._look(recalled)
        return (pending.exchange, self._state, self._consulted) != before

    def _follow(self, pending: Pending, mine: Event, head: Head, theirs: list[Event]) -> Pending:
        timeline = self._session.timeline
        same = [event for event in theirs if event.exchange == pending.id]
        if same or not _conflicts(self._state, mine, theirs):
            timeline.advance(head, theirs)
            turns = [event for event in theirs if event.exchange]
            pending = replace(pending, counted=turns[-1] in same if turns else pending.counted)
        if same and not same[-1].failure:  # A `retry` elsewhere has done the work.
            after = len(theirs) - theirs.index(same[-1])
            self._version = history.log(timeline, after)[-1]
        return pending


def _conflicts(state: State, mine: Event, theirs: Iterable[Event]) -> bool:
    """Whether the exchange's own words change an item that the other writer has changed into something else.

    A short-lived item is any turn's to end, and a model's paraphrase, such as a summary, is simply written again.
    """
    passing = {item.id for item in state.items if item.expires is not None}
    outcomes = {op.id: _outcome(op) for event in theirs for op in event.ops if isinstance(op, Replace | Retire)}
    said = (
        op
        for op in mine.ops
        if (isinstance(op, Retire) and op.reason == WITHDRAWN)
        or (isinstance(op, Replace) and (op.item.sources[-1].spans or op.item.field == "artifacts"))
    )
    # From `next_id` on, each side has numbered its own items.
    shared = (op for op in said if op.id < state.next_id and op.id not in passing)
    return any(outcomes.get(op.id, _outcome(op)) != _outcome(op) for op in shared)


def _outcome(op: Replace | Retire) -> str | None:
    return op.item.full_text if isinstance(op, Replace) else None
