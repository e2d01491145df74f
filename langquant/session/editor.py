"""An open session without its turns: its settings, the edits made by hand, and searches.

An edit is worked out and committed while the store is held, so it lands on the newest head and never forks.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from msgspec.structs import asdict, replace

from langquant import scaffold
from langquant.decide import edits
from langquant.decide.draft import Draft
from langquant.errors import LangQuantError
from langquant.events import Event, Ledger
from langquant.models.equipment import Equipment
from langquant.recall import Recall
from langquant.session.history import Version, describe
from langquant.session.lives import lineage
from langquant.session.shelved import Found, found, place_of, shelf_at
from langquant.session.timeline import Notify, Rev, Timeline
from langquant.settings import chosen
from langquant.state import AGENT, Settings, Shelved, State
from langquant.statefile import Document
from langquant.text import storable
from langquant.tokens import Counter
from langquant.turn import warm_request
from langquant_store.store import Store

if TYPE_CHECKING:
    from langquant.models.encoder import Encoder

#: In characters. Far beyond any model's window; it bounds what `observe` and the transcript must take.
LONGEST_MESSAGE = 16 * 2**20


class Editor:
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
    def tokens(self) -> int:
        """The size of the scaffold."""
        return scaffold.measure(self.state, self.counter)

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

    def switch(self, model: str) -> None:
        """Take another chat model with its tokenizer and window, all in one version, once it has answered."""
        self.timeline.sync()
        self._meet_model(self.try_model(model=model))
        self._first_choices["model"] = model

    def try_model(self, **choices: Any) -> Settings:
        """The settings with these choices, if their model answers. Some servers describe one that they will not run."""
        settings = chosen(self.state.settings, choices)
        list(self.equipment.chat_model(settings).stream(warm_request(State(settings=settings))))
        return settings

    def _meet_model(self, settings: Settings | None = None) -> None:
        settings = settings or self.state.settings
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

    def rewrite(self, item_id: int, text: str) -> Version | None:
        return self._edit("edit", self.rewriting(item_id, text), item_id)

    def rewriting(self, item_id: int, text: str, *, by: str = "") -> Callable[[Draft], None]:
        """The change that gives an item new words. An item that was replaced is refused: both would then stand."""

        def change(draft: Draft) -> None:
            if item_id in draft.shelved and place_of(self.timeline.shelf, item_id) != "shelved":
                raise LangQuantError(f"Item {item_id} has been replaced.", "Change the item that took its place.")
            edits.rewrite(draft, item_id, admitted(text), self.counter, by=by)

        return change

    def as_agent(self, change: Callable[[Draft], None], target: int | None = None) -> Version | None:
        """An edit that shows that a program made it. It may take no pinned item away."""

        def sparing_pins(draft: Draft) -> None:
            pinned = {item.id for item in self.state.items if item.pinned}
            change(draft)
            if lost := pinned - draft.items.keys():
                raise LangQuantError(f"The user has pinned item {min(lost)}.", "Ask them to change or unpin it.")

        return self._edit(AGENT, sparing_pins, target)

    def drop(self, item_id: int) -> Version | None:
        return self._edit("drop", lambda draft: edits.drop(draft, item_id), item_id)

    def pin(self, item_id: int) -> Version | None:
        return self._edit("pin", lambda draft: edits.pin(draft, item_id), item_id)

    def unpin(self, item_id: int) -> Version | None:
        return self._edit("unpin", lambda draft: edits.unpin(draft, item_id), item_id)

    def restore(self, item_id: int) -> Version | None:
        missing = LangQuantError(f"This branch never had an item {item_id}.", "`search` and `blame` give the ids.")
        self.timeline.sync()
        if not self.timeline.started:
            raise missing
        with self._at_head():
            if not (past := lineage(self.timeline, _checked_id(item_id))):
                raise missing
            event = edits.restore(self.state, *past, self.counter)
            return self.commit("restore", event) if event else None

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
        if not admitted(text).strip():
            raise LangQuantError("There is nothing to search for.", "Give a few words.")
        if not isinstance(limit, int) or limit < 0:
            raise LangQuantError(f"Cannot list {limit!r} items.", "Give a number from 0 up.")
        return [found(*hit) for hit in self.recall.search(self.state, storable(text), limit)]

    def preview(self, message: str, rev: Rev = "HEAD") -> str:
        """The system text that `message` would be sent with at `rev`. It asks no server and commits nothing."""
        return scaffold.render(*self.would_recall(message, rev))

    def would_recall(self, message: str, rev: Rev) -> tuple[State, tuple[Shelved, ...]]:
        state, recall = self.state, self.recall
        if rev != "HEAD":
            row = self.timeline.resolve(rev)
            state = self.timeline.state_at(row)
            recall = Recall(lambda: shelf_at(self.timeline, row), self._encoder)
        message, counter = admitted(message), self.equipment.counter(state.settings)
        return state, recall.for_message(state, message, counter) if message.strip() else ()

    def commit(self, origin: str, event: Event) -> Version:
        ledger, meant = Ledger(self.state), self.timeline.head.branch
        self.timeline.commit(origin, event)
        head = self.timeline.head
        version = describe(head.row, event, ledger, lambda: self.timeline.shelf)
        return replace(version, branches=(head.branch,), forked_from=None if head.branch == meant else meant)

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

    @contextmanager
    def _at_head(self) -> Iterator[None]:
        """Nobody else writes during the block."""
        _ = self.counter  # Loading it may be slow.
        with self.store.atomic():
            self.begin()
            yield

    def _edit(self, origin: str, change: Callable[[Draft], None], target: int | None = None) -> Version | None:
        """The item `target` is in the draft even if it is on the shelf."""
        with self._at_head():
            elsewhere = target is not None and all(item.id != target for item in self.state.items)
            shelved = self.timeline.shelf.get([_checked_id(target)]) if elsewhere else ()
            draft = Draft(self.state, self.state.turn, [it.item for it in shelved])
            change(draft)
            if not draft.ops and draft.ledger.turn == self.state.turn:
                return None
            return self.commit(origin, edits.finish(draft, self.counter))

    def _start(self) -> None:
        if not self.timeline.started:
            self.timeline.start(edits.settle(State(), self.state.settings, self.counter))

    def _settle(self, settings: Settings) -> None:
        """Only what differs from the present settings is changed: another writer may be changing the rest."""
        changes = dict(asdict(settings).items() - asdict(self.state.settings).items())
        if not changes:
            return
        counter = self.equipment.counter(settings)
        if not self.timeline.started:
            edits.settle(self.state, settings, counter)
            self.timeline.state = State(settings=settings)
            return
        with self.store.atomic():
            self.timeline.sync()
            if (settings := replace(self.state.settings, **changes)) == self.state.settings:
                return
            version = self.commit("settings", edits.settle(self.state, settings, self.equipment.counter(settings)))
        if evicted := sum(change.op == "evict" for change in version.changes):
            self.notify(
                f"The new settings evicted {evicted} item(s), which are now on the shelf. "
                "`log(n=1)` shows them, `undo` brings them back."
            )


def _checked_id(item_id: object) -> int:
    if not isinstance(item_id, int):
        raise LangQuantError(f"{item_id!r} is not an item's id.", "Pass an int, as `search` and `blame` give them.")
    return item_id


def admitted(text: object) -> str:
    if not isinstance(text, str):
        raise LangQuantError(f"A message must be text, not {type(text).__name__}.", "Pass a str.")
    if len(text) > LONGEST_MESSAGE:
        raise LangQuantError(f"The message has {len(text)} characters; the limit is {LONGEST_MESSAGE}.", "Split it.")
    return storable(text)
