"""Joins the engine to the store, in the order that loses nothing: the message, the reply, and the event last.

A turn is `prepare`, the model's stream, which the caller owns, and `finish`; `update` then takes the exchange in.
No file is held during a model call.
"""

import functools
import threading
import time
from collections.abc import Callable, Sequence
from datetime import date

from msgspec.structs import replace

from langquant import turn
from langquant.errors import LangQuantError
from langquant.models.base import Ending, Model, Request
from langquant.recall import Consulted
from langquant.session import transcript
from langquant.session.advice import about_erasing
from langquant.session.editor import LONGEST_MESSAGE as LONGEST_MESSAGE
from langquant.session.editor import Editor, admitted
from langquant.session.history import Version
from langquant.session.intake import Intake
from langquant.session.reply import Asked as Asked
from langquant.session.reply import Reply as Reply
from langquant.session.transcript import Pending as Pending
from langquant.state import Exchange, Shelved, State
from langquant.text import storable
from langquant.updaters import load_updater, needs_model
from langquant_store.log import new_id
from langquant_store.records import Head, MessageRow, Status, now


class Conversation(Editor):
    #: The message whose reply broke off last. It waits here, and not in the transcript, which no request may depend on.
    _broken: Asked | None = None

    @property
    def model(self) -> Model:
        return self.equipment.chat_model(self.state.settings)

    @property
    def needs_state_model(self) -> bool:
        return needs_model(self.state.settings.updater)

    def messages(self) -> list[transcript.Message]:
        return transcript.messages(self.timeline, self.store.transcript)

    def request(self, message: str | None) -> tuple[Request, tuple[int, ...]]:
        """The request for `message`, and the ids that it recalls. With none, a placeholder that recalls nothing."""
        self.connect()
        recalled = self._recalled(message) if message else ()
        request = turn.reply_request(self.state, message or "(your next message)", self.counter, recalled)
        return request, tuple(it.item.id for it in recalled)

    def prepare(self, message: str, *, sync: bool = True, load: Callable[[], None] | None = None) -> Asked:
        """Store the message, and make the request for its reply. Send that to `model`, then `finish` or `abandon`.

        A conversation that was opened a moment ago needs no `sync`. `load` is the caller's own way to get the models
        ready: if it fails, the message is stored as after any other failure.
        """
        message = admitted(message)
        if not message.strip():
            raise LangQuantError("The message is empty.", "Write something to send.")
        day = date.today().isoformat()
        if sync:
            self.timeline.sync()
        try:
            if load:
                load()
            self._meet_model()
            self.go_on(message)
            recalled = self._recalled(message)
            request = turn.reply_request(self.state, message, self.counter, recalled)
        finally:
            # Also when it cannot be sent: the transcript is where a long message is found again.
            row, head = self._record_message(message, day)
        return Asked(row, head, request, tuple(it.item.id for it in recalled), time.perf_counter())

    def finish(self, asked: Asked, text: str, ending: Ending) -> Pending:
        """Store a whole reply. Show its last character only afterwards, so that a reply shown whole is never lost."""
        text = storable(text)
        self._record_reply(asked, text, "whole", ending)
        if ending.cut:
            self.notify(f"The reply was cut off at {ending.answer_tokens or asked.request.max_tokens} tokens.")
        return asked.answered(text)

    def cut_short(self, asked: Asked, text: str) -> Pending:
        """Store what came of a reply that the user stopped. It is taken in like a whole one."""
        self._record_reply(asked, storable(text), "interrupted", Ending())
        return asked.answered(storable(text))

    def abandon(self, asked: Asked, text: str, *, broke: bool = False) -> None:
        """Store what came of an unfinished reply. If the server `broke` it off, the message is left for `go_on`."""
        self._record_reply(asked, storable(text), "partial", Ending())
        if broke and text.strip():
            self._broken = asked

    def go_on(self, next_message: str = "") -> None:
        """Take in, with no reply, a message whose reply broke off, unless `next_message` is the same one again.

        After another turn, an undo or a checkout, it is passed over.
        """
        if not (asked := self._broken) or asked.message.content.strip() == next_message.strip():
            return
        self._broken = None
        if not self.store.log.event(self.timeline.id, asked.head.row.version):
            return  # The session has been erased.
        with self._at_head():
            head, then, message = self.timeline.head, asked.head.row, asked.message
            since = self.store.log.line(head.row, max(1, head.row.depth - then.depth + 1))
            if (since[0].session, since[0].version, head.row.turn) != (then.session, then.version, then.turn):
                return
            nothing = replace(message, version=head.row.version, time=now(), role="assistant", content="")
            self.store.transcript.write([nothing])
            exchange: Exchange | None = asked.answered("").exchange
            if head.erasures != asked.head.erasures:
                exchange = transcript.stored_exchange(self.store.transcript, message.exchange)
        if exchange:
            failure = self.update(Pending(message.exchange, exchange, erasures=head.erasures), "chat").failure
            outcome = f"is not in the state. {failure}" if failure else "now counts as a turn, without that reply."
            self.notify(f"The message whose reply broke off {outcome}")

    def close(self) -> None:
        try:
            if self.store.path:
                self.go_on()
        finally:
            super().close()

    def observe(self, user: str, assistant: str, results: Sequence[str] = ()) -> Version:
        tool = "\n\n".join(map(admitted, results if isinstance(results, list | tuple) else [results]))
        exchange = Exchange(admitted(user), admitted(assistant), date.today().isoformat(), admitted(tool))
        self.go_on(exchange.user)
        self._broken = None
        with self._at_head():
            head = self.timeline.head
            pending = Pending(new_id(), exchange, erasures=head.erasures)
            self.store.transcript.write(transcript.exchange_rows(self.timeline.id, pending, head.row.version, now()))
        return self.update(pending, "observe")

    def update(self, pending: Pending, origin: str) -> Version:
        """Commit the event for an exchange, whether the update works, fails or is interrupted."""
        return Intake(self, self.propose, pending, origin).run()

    def propose(
        self, pending: Pending, state: State, consulted: Consulted, stop: threading.Event | None = None
    ) -> turn.Update:
        """The slow half of an update. It touches neither store nor timeline, so it may run in a thread of its own."""
        settings, counter = state.settings, self.equipment.counter(state.settings)
        try:
            updater = load_updater(settings.updater)
        except LangQuantError as error:
            return turn.Update(turn.failed(state, counter, str(error)))
        tools = turn.ModelTools(counter, functools.partial(self.equipment.state_model, settings), settings.seed, stop)
        exchange, reader = pending.exchange, self.equipment.reader(settings)
        update = turn.update(state, exchange, updater, counter, tools, consulted, reader)
        return replace(update, advice=about_erasing(exchange.user, reader.read(state, exchange)))

    def index(self) -> None:
        """Index the newest items, while nobody waits for a reply."""
        self.recall.prepare(self.state)

    def unfinished(self) -> Pending | None:
        return transcript.unfinished(self.timeline, self.store.transcript)

    def retry(self) -> Version:
        with self._at_head():
            pending = self.unfinished()
        if not pending:
            raise LangQuantError(
                "There is no failed update to redo.",
                "`retry` takes only the last exchange, before any edit; `undo` steps back over an edit.",
            )
        return self.update(pending, "retry")

    def _recalled(self, message: str) -> tuple[Shelved, ...]:
        return self.recall.for_message(self.state, message, self.counter)

    def _record_message(self, message: str, day: str) -> tuple[MessageRow, Head]:
        with self.store.atomic():
            self._start()
            head = self.timeline.head
            if self.store.log.erasures() != head.erasures:
                self.timeline.reread()  # Nothing is written to a session that has been erased.
            row = MessageRow(self.timeline.id, new_id(), head.row.version, now(), day, "user", message, "whole")
            self.store.transcript.write([row])
        return row, head

    def _record_reply(self, asked: Asked, text: str, status: Status, ending: Ending) -> None:
        message, request, seconds = asked.message, asked.request, time.perf_counter() - asked.started
        reply = replace(message, time=now(), role="assistant", content=text, status=status)
        digest = turn.request_hash(request.system, request.prompt)
        if status != "partial":
            self._broken = None
        with self.store.atomic(patient=True):
            if self.store.log.erasures() != asked.head.erasures:
                if not (row := self.store.log.event(message.session, message.version)):
                    return
                if (row, self.store.transcript.exchange(message.exchange)) != (asked.head.row, [message]):
                    digest = ""  # It may be made from what was erased.
                    self.notify("Something was erased during this reply. If the reply repeats it, erase it again.")
            call, model = turn.Call(digest, None, ending, seconds), self.state.settings.model
            made = transcript.reply_row(message.session, message.exchange, message.version, model, call, asked.recalled)
            self.store.transcript.write([reply] if text or status == "whole" else [], [made])
