"""Sends the last message again. The new reply goes on a new branch, and HEAD moves only once that reply is stored."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager

from langquant.errors import LangQuantError
from langquant.session import carry
from langquant.session.codec import event_of
from langquant.session.conversation import Conversation
from langquant_store.log import new_branch
from langquant_store.records import EventRow

_SEEDS = 2**31


class Regeneration:
    """Send `message` with `seed` in the block of `before_the_turn`, take the exchange in, and call `finish`."""

    def __init__(self, conversation: Conversation) -> None:
        self._conversation = conversation
        said = conversation.messages()
        last = next((it for it in reversed(said) if it.role == "user"), None)
        if last is None:
            raise LangQuantError("There is no message to answer again.", "Send one first.")
        if last.status == "erased":
            raise LangQuantError("Some of the last message has been erased.", "Write it anew.")
        self.message = last.content
        #: The reply that is being replaced, and the branch or version that keeps it. Empty if no turn took one in.
        self.old_reply = self.kept_at = ""
        self._start: EventRow | None = None
        self._edits, self._first_id = carry.HandEdits(), 0
        if last.turn is not None:
            self._start = self._before_last_turn()
            self.old_reply = said[-1].content
        #: The session's own seed would give the same reply, so each try adds one to it.
        self.seed = conversation.state.settings.seed
        if self.seed is not None and self._start:
            rows = conversation.store.transcript.messages(conversation.timeline.id)
            self.seed = (self.seed + sum((it.role, it.content) == ("user", self.message) for it in rows)) % _SEEDS

    @contextmanager
    def before_the_turn(self) -> Iterator[None]:
        """The state is that before the last turn, with the settings and the edits by hand that came after it."""
        conversation, timeline = self._conversation, self._conversation.timeline
        if not self._start:
            yield
            return
        conversation.connect()
        self.kept_at = timeline.head.branch or str(timeline.head.row.version)
        try:
            self._go_back(self._start)
            yield
        except BaseException:
            timeline.visit()
            conversation.go_on()  # Passes over a reply that broke off, which a later undo would otherwise take in.
            raise
        with conversation.store.atomic(patient=True):
            if timeline.head.branch:
                timeline.checkout(timeline.head.branch)
            else:
                timeline.branch(new_branch(timeline.log.branches(timeline.id)), "HEAD")

    def finish(self, exchange: str) -> bool:
        """Drop and pin of the new turn what the user had of the old. False if HEAD is not its successful update."""
        event = event_of(self._conversation.timeline.head.row)
        if taken_in := event.exchange == exchange and not event.failure:
            carry.again(self._conversation, self._edits, self._first_id)
        return taken_in

    def _before_last_turn(self) -> EventRow:
        """A turn whose update was redone has several events."""
        timeline = self._conversation.timeline
        line = timeline.log.line(timeline.head.row)
        turns = ((at, exchange) for at in reversed(range(len(line))) if (exchange := event_of(line[at]).exchange))
        exchange, events = next(itertools.groupby(turns, key=lambda it: it[1]))
        if not self._conversation.store.transcript.exchange(exchange):
            raise LangQuantError("The transcript does not have the last message.", "Write it anew.")
        return line[min(events)[0] - 1]

    def _go_back(self, start: EventRow) -> None:
        timeline = self._conversation.timeline
        with self._conversation.store.atomic():
            old, notify, timeline.notify = timeline.log.head(timeline.id), timeline.notify, lambda _: None
            try:
                self._edits = carry.go_back(self._conversation, start, anew=True)
            finally:
                timeline.notify = notify
                # A request is made at a stored version, so what is carried is stored first, and took HEAD along.
                if (there := timeline.log.head(timeline.id).row) != old.row:
                    timeline.log.move(old.row, old.branch, "checkout", previous=there.version)
                    timeline.visit(there)
        self._first_id = timeline.state.next_id
