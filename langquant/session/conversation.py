"""Joins the engine to the store, in the order that loses nothing: the message, the reply, and the event last.

A turn is `prepare`, the model's stream, which the caller owns, and `finish`; `update` then takes the exchange in.
No file is held during a model call.
"""

import functools
import threading
import time
from collections.abc import Callable, Sequence
from datetime import date
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from langquant import scaffold, turn
from langquant.decide import edits
from langquant.decide.draft import Draft
from langquant.errors import LangQuantError
from langquant.events import Event, Ledger
from langquant.models.base import Ending, Model, Request
from langquant.models.equipment import Equipment
from langquant.recall import Consulted, Recall
from langquant.session import transcript
from langquant.session.codec import event_of
from langquant.session.history import Version, describe
from langquant.session.lives import lineage
from langquant.session.reply import Asked as Asked
from langquant.session.reply import Reply as Reply
from langquant.session.shelved import Found, found, shelf_at
from langquant.session.timeline import Notify, Rev, Timeline
from langquant.session.transcript import Pending as Pending
from langquant.settings import chosen
from langquant.state import Exchange, Settings, Shelved, State
from langquant.statefile import Document
from langquant.text import storable
from langquant.tokens import Counter
from langquant.updaters import load_updater, needs_model
from langquant_store.log import new_id
from langquant_store.records import MessageRow, Status, now
from langquant_store.store import Store

if TYPE_CHECKING:
    from langquant.models.encoder import Encoder

#: In characters. Far beyond any model's window; it bounds what `observe` and the transcript must take.
LONGEST_MESSAGE = 16 * 2**20

INTERRUPTED = "The update was interrupted."


class Conversation:
    def __init__(self, store: Store, name: str | None, equipment: Equipment, notify: Notify) -> None:
        self.store = store
        self.equipment = equipment
        self.notify = notify
        self.timeline = Timeline(store.log, name, notify)
        self.recall = Recall(lambda: self.timeline.shelf, self._encoder)
        #: Until the session is stored, its defaults follow from all that has been chosen.
        self._first_choices: dict[str, Any] = {}
        self._told_of_no_encoder = False

    @property
    def state(self) -> State:
        return self.timeline.state

    @property
    def counter(self) -> Counter:
        return self.equipment.counter(self.state.settings)

    @property
    def model(self) -> Model:
        return self.equipment.chat_model(self.state.settings)

    @property
    def needs_state_model(self) -> bool:
        return needs_model(self.state.settings.updater)

    @property
    def tokens(self) -> int:
        """The size of the scaffold."""
        return scaffold.measure(self.state, self.counter)

    def messages(self) -> list[transcript.Message]:
        return transcript.messages(self.timeline, self.store.transcript)

    def choose(self, **choices: Any) -> None:
        """Change the settings that are not `None`."""
        if given := {name: value for name, value in choices.items() if value is not None}:
            self.timeline.sync()
            started = self.timeline.started
            self._settle(chosen(self.state.settings, given) if started else chosen(None, self._first_choices | given))
            self._first_choices |= given

    def connect(self) -> None:
        """Meet the chat model, and take its tokenizer and window."""
        self.timeline.sync()
        self._meet_model()

    def _meet_model(self) -> None:
        settings = self.state.settings
        fitted = self.equipment.fitted(settings)
        self._settle(fitted)
        if fitted.budget < settings.budget:
            self.notify(
                f"The model's window of {fitted.window} tokens cannot hold a budget of {settings.budget} "
                f"beside a message and its reply, so the budget is now {fitted.budget}."
            )

    def begin(self) -> None:
        """Get ready to write: at the stored head, with a counter that this machine has."""
        self.timeline.sync()
        self._start()
        if self.counter.name != self.state.settings.counter:
            self.notify(
                f"The tokenizer {self.state.settings.counter} is not on this machine; using {self.counter.name}."
            )
            self._settle(replace(self.state.settings, counter=self.counter.name))

    def add(self, field: str, text: str) -> Version | None:
        """Like every edit, this gives the new version, or None if it changed nothing."""
        return self._edit("add", lambda draft: edits.add(draft, field, text, self.counter))

    def drop(self, item_id: int) -> Version | None:
        return self._edit("drop", lambda draft: edits.drop(draft, item_id), item_id)

    def pin(self, item_id: int) -> Version | None:
        return self._edit("pin", lambda draft: edits.pin(draft, item_id), item_id)

    def unpin(self, item_id: int) -> Version | None:
        return self._edit("unpin", lambda draft: edits.unpin(draft, item_id), item_id)

    def restore(self, item_id: int) -> Version | None:
        self.timeline.sync()
        if not (self.timeline.started and (past := lineage(self.timeline, _checked_id(item_id)))):
            raise LangQuantError(f"This branch never had an item {item_id}.", "`search` and `blame` give the ids.")
        self.begin()
        event = edits.restore(self.state, *past, self.counter)
        return self._commit("restore", event) if event else None

    def load(self, document: Document) -> Version | None:
        return self._edit("load", lambda draft: edits.load(draft, document))

    def merge(self, before: Document, after: Document) -> Version | None:
        """Make the changes that turn `before` into `after`."""
        return self._edit("edit", lambda draft: edits.merge(draft, before, after))

    def configure(
        self, header: dict[str, str], *, constraints: Sequence[str] = (), more_constraints: Sequence[str] = ()
    ) -> Version | None:
        """Empty values change nothing. `constraints` replace those there are, and `more_constraints` join them."""

        def change(draft: Draft) -> None:
            edits.configure(draft, header, constraints)
            for text in more_constraints:
                edits.add(draft, "constraints", text, self.counter)

        return self._edit("configure", change)

    def search(self, text: str, limit: int = 10) -> list[Found]:
        if not _admitted(text).strip():
            raise LangQuantError("There is nothing to search for.", "Give a few words.")
        if not isinstance(limit, int) or limit < 0:
            raise LangQuantError(f"Cannot list {limit!r} items.", "Give a number from 0 up.")
        return [found(*hit) for hit in self.recall.search(self.state, storable(text), limit)]

    def preview(self, message: str, rev: Rev = "HEAD") -> str:
        """The system text that `message` would be sent with at `rev`. It asks no server and commits nothing."""
        state, recall = self.state, self.recall
        if rev != "HEAD":
            row = self.timeline.resolve(rev)
            state = self.timeline.state_at(row)
            recall = Recall(lambda: shelf_at(self.timeline, row), self._encoder)
        message, counter = _admitted(message), self.equipment.counter(state.settings)
        return scaffold.render(state, recall.for_message(state, message, counter) if message.strip() else ())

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
        message = _admitted(message)
        if not message.strip():
            raise LangQuantError("The message is empty.", "Write something to send.")
        day = date.today().isoformat()
        if sync:
            self.timeline.sync()
        try:
            if load:
                load()
            self._meet_model()
            recalled = self._recalled(message)
            request = turn.reply_request(self.state, message, self.counter, recalled)
        finally:
            # Also when it cannot be sent: the transcript is where a long message is found again.
            self._start()
            version = self.timeline.head.row.version
            row = MessageRow(self.timeline.id, new_id(), version, now(), day, "user", message, "whole")
            self.store.transcript.write([row])
        return Asked(row, request, tuple(it.item.id for it in recalled), time.perf_counter())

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

    def abandon(self, asked: Asked, text: str) -> None:
        """Store what came of a reply that broke off. No update follows it."""
        self._record_reply(asked, storable(text), "partial", Ending())

    def observe(self, user: str, assistant: str) -> Version:
        pending = Pending(new_id(), Exchange(_admitted(user), _admitted(assistant), date.today().isoformat()))
        self.begin()
        self.store.transcript.write(
            transcript.exchange_rows(self.timeline.id, pending, self.timeline.head.row.version, now())
        )
        return self.update(pending, "observe")

    def update(self, pending: Pending, origin: str, *, state: State | None = None) -> Version:
        """Commit the event for an exchange, whether the update works, fails or is interrupted."""
        state = state or self.state
        try:
            update = self.propose(pending, state, self.consult(pending, state))
        except KeyboardInterrupt:
            self.conclude(pending, origin, turn.Update(turn.failed(state, self.counter, INTERRUPTED)))
            raise
        return self.conclude(pending, origin, update)

    def consult(self, pending: Pending, state: State) -> Consulted:
        """What the shelf has for an update."""
        return self.recall.for_update(state, pending.exchange, self.counter, pending.recalled)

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
        return turn.update(state, pending.exchange, updater, counter, tools, consulted)

    def conclude(self, pending: Pending, origin: str, update: turn.Update) -> Version:
        update = replace(update, event=replace(update.event, exchange=pending.id))
        with self.store.atomic():
            version = self._commit(origin, update.event)
            calls = transcript.update_rows(self.timeline.id, version.version, self.state.settings.state_model, update)
            self.store.transcript.write(calls=calls)
        return version

    def index(self) -> None:
        """Index the newest items, while nobody waits for a reply."""
        self.recall.prepare(self.state)

    def unfinished(self) -> tuple[Pending, State] | None:
        """The last exchange, if its update failed or never ran, and the state to make it on.

        Only settings may have changed since: they are how the user picks another updater to try.
        """
        if not self.timeline.started:
            return None
        since = [self.timeline.head.row]
        while since[-1].origin == "settings" and since[-1].parent is not None and len(since) < 20:
            since.append(self.store.log.require(self.timeline.id, since[-1].parent))
        exchange_id = self.store.transcript.last_answered(self.timeline.id, [row.version for row in since])
        state, last = self.state, event_of(since[-1])
        if exchange_id is None or self.store.log.mentions(self.timeline.id, exchange_id, since[-1].version):
            if not last.failure:
                return None
            exchange_id, state = last.exchange, replace(state, turn=state.turn - 1)
        exchange = transcript.exchanges(self.store.transcript.exchange(exchange_id)).get(exchange_id)
        return (Pending(exchange_id, exchange), state) if exchange else None

    def retry(self) -> Version:
        self.begin()
        if not (unfinished := self.unfinished()):
            raise LangQuantError(
                "There is no failed update to redo.",
                "`retry` takes only the last exchange, before any edit; `undo` steps back over an edit.",
            )
        return self.update(unfinished[0], "retry", state=unfinished[1])

    def close(self) -> None:
        self.equipment.close()
        self.store.close()

    def _encoder(self, settings: Settings) -> "Encoder | None":
        encoder = self.equipment.encoder(settings)
        if (error := self.equipment.no_encoder) and not self._told_of_no_encoder:
            self._told_of_no_encoder = True
            self.notify(
                f"Recall goes by words alone, for lack of its encoder. {error} "
                "The next start that can reach Hugging Face downloads it (23 MB)."
            )
        return encoder

    def _recalled(self, message: str) -> tuple[Shelved, ...]:
        return self.recall.for_message(self.state, message, self.counter)

    def _edit(self, origin: str, change: Callable[[Draft], None], target: int | None = None) -> Version | None:
        """The item `target` is in the draft even if it is on the shelf."""
        self.begin()
        elsewhere = target is not None and all(item.id != target for item in self.state.items)
        shelved = self.timeline.shelf.get([_checked_id(target)]) if elsewhere else ()
        draft = Draft(self.state, self.state.turn, [it.item for it in shelved])
        change(draft)
        if not draft.ops and draft.ledger.turn == self.state.turn:
            return None
        return self._commit(origin, edits.finish(draft, self.counter))

    def _start(self) -> None:
        if not self.timeline.started:
            self.timeline.start(edits.settle(State(), self.state.settings, self.counter))

    def _settle(self, settings: Settings) -> None:
        if settings == self.state.settings:
            return
        event = edits.settle(self.state, settings, self.equipment.counter(settings))
        if not self.timeline.started:
            self.timeline.state = State(settings=settings)
        elif evicted := sum(change.op == "evict" for change in self._commit("settings", event).changes):
            self.notify(
                f"The new settings evicted {evicted} item(s), which are now on the shelf. "
                "`log(n=1)` shows them, `undo` brings them back."
            )

    def _commit(self, origin: str, event: Event) -> Version:
        ledger = Ledger(self.state)
        self.timeline.commit(origin, event)
        head = self.timeline.head
        return replace(describe(head.row, event, ledger, lambda: self.timeline.shelf), branches=(head.branch,))

    def _record_reply(self, asked: Asked, text: str, status: Status, ending: Ending) -> None:
        message, request, seconds = asked.message, asked.request, time.perf_counter() - asked.started
        reply = replace(message, time=now(), role="assistant", content=text, status=status)
        with self.store.atomic():
            # After an erasure, the hash might be one made from what was erased.
            intact = self.store.log.erasures() == self.timeline.head.erasures
            if not intact:
                if not self.store.log.names(message.session):
                    return
                self.notify("Something was erased during this reply. If the reply repeats it, erase it again.")
            digest = turn.request_hash(request.system, request.prompt) if intact else ""
            call = turn.Call(digest, None, ending, seconds)
            model = self.state.settings.model
            row = transcript.reply_row(message.session, message.exchange, message.version, model, call, asked.recalled)
            self.store.transcript.write([reply] if text or status == "whole" else [], [row])


def _checked_id(item_id: object) -> int:
    if not isinstance(item_id, int):
        raise LangQuantError(f"{item_id!r} is not an item's id.", "Pass an int, as `search` and `blame` give them.")
    return item_id


def _admitted(text: object) -> str:
    if not isinstance(text, str):
        raise LangQuantError(f"A message must be text, not {type(text).__name__}.", "Pass a str.")
    if len(text) > LONGEST_MESSAGE:
        raise LangQuantError(f"The message has {len(text)} characters; the limit is {LONGEST_MESSAGE}.", "Split it.")
    return storable(text)
