"""Makes a session from a conversation held elsewhere, handing in one exchange at a time as its user did.

The whole history is built in memory and written at the end, so an import that fails or is stopped stores nothing.
"""

import collections
import os
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from langquant import turn
from langquant.decide import edits
from langquant.decide.draft import Draft
from langquant.downloads import PathLike, Progress
from langquant.errors import LangQuantError, ModelError, StoreError
from langquant.events import Event, evolve
from langquant.models.base import Endpoints
from langquant.models.equipment import Equipment
from langquant.recall import Recall, Shelf
from langquant.session import transcript
from langquant.session.codec import Entry, batch
from langquant.session.conversation import LONGEST_MESSAGE
from langquant.session.timeline import checked_name
from langquant.settings import chosen, read_schema
from langquant.state import DEFAULT_UPDATER, Exchange, Layout, Settings, State
from langquant.updaters import load_updater
from langquant_replay.importing import export, instructions
from langquant_replay.importing.chat import Chat, Instruction, Turn
from langquant_replay.running.update import patient_update, words_alone
from langquant_store.log import new_id
from langquant_store.records import CallRow, MessageRow, now
from langquant_store.store import Store

#: It needs no model server, and takes in a long conversation in seconds.


class Imported(Struct, frozen=True, kw_only=True):
    """`skipped` counts what was left out, by kind. `warnings` tells of what did not reach the state as asked."""

    session: str
    format: str
    title: str
    turns: int
    items: int
    shelved: int
    instructions: int
    skipped: dict[str, int]
    warnings: list[str]


def import_chat(
    path: PathLike,
    *,
    store: PathLike,
    session: str | None = None,
    conversation: int | str | None = None,
    updater: str = DEFAULT_UPDATER,
    budget: int | None = None,
    recall: int | None = None,
    model: str | None = None,
    state_model: str | None = None,
    layout: Layout | None = None,
    tokenizer: PathLike | None = None,
    schema: PathLike | None = None,
    seed: int | None = None,
    ollama_url: str = Endpoints().ollama_url,
    base_url: str = "",
    api_key: str = "",
) -> Imported:
    """Make the new session `session` in the folder `store` from the chat export at `path`.

    `conversation` picks among several by number (from 1), id or title. A session without a name gets the day's.
    """
    choices = {
        "updater": updater,
        "budget": budget,
        "recall": recall,
        "model": model,
        "state_model": state_model,
        "layout": layout,
        "tokenizer": None if tokenizer is None else os.fspath(tokenizer),
        "fields": None if schema is None else read_schema(Path(schema)),
        "seed": seed,
    }
    equipment = Equipment(Endpoints(ollama_url=ollama_url, base_url=base_url, api_key=api_key))
    with closing(Store(Path(store), StoreError)) as opened, closing(equipment):
        return make_session(Path(path), conversation, opened, session, choices, equipment)


def make_session(
    path: Path,
    conversation: int | str | None,
    store: Store,
    name: str | None,
    choices: dict[str, Any],
    equipment: Equipment,
    progress: Progress | None = None,
) -> Imported:
    if name is not None and any(row.name == name for row in store.log.sessions()):
        raise _taken(name)
    name = name if name is None else checked_name(name)
    settings, found = settings_of(choices), export.pick(path, conversation)
    chat = read(path, found)
    kind, title = found.format, found.title
    del found  # It holds all of the export's bytes.
    history = History(settings, equipment)
    try:
        history.take(chat, progress or (lambda *_: None))
    except ModelError as error:
        raise ModelError(f"Nothing was imported. {error.message}", error.hint) from None
    if created := history.write(store, name):
        return history.result(created, kind, title, chat)
    raise _taken(name)


def _message(said: Turn) -> str:
    return said.exchange.user


def settings_of(choices: dict[str, Any]) -> Settings:
    return chosen(None, choices | {"updater": choices.get("updater") or DEFAULT_UPDATER})


def read(path: Path, found: export.Found) -> Chat:
    """A conversation without a message raises `PickError`."""
    chat = found.read()
    if not chat.turns:
        skipped = ", ".join(f"{kind} ({count:,})" for kind, count in chat.skipped.most_common(8))
        raise export.PickError(
            f"The conversation in {path} has no message of a user or an assistant."
            + (f" It has only: {skipped}." if skipped else ""),
            "Pick another with `conversation=`.",
        )
    for number, said in enumerate(chat.turns, 1):
        if (length := max(sum(map(len, run)) for run in (said.user, said.assistant, said.tool))) > LONGEST_MESSAGE:
            cause = f"Turn {number} in {path} has a message of {length:,} characters; the limit is {LONGEST_MESSAGE:,}."
            raise LangQuantError(cause, "Shorten or remove that message.")
    return chat


class History:
    """The rows of a session that is not stored yet."""

    def __init__(self, settings: Settings, equipment: Equipment) -> None:
        self.id, self.state, self.shelf = new_id(), State(), Shelf()
        self._recall = Recall(lambda: self.shelf, equipment.encoder)
        self._counter, self._updater = equipment.counter(settings), load_updater(settings.updater)
        self._equipment = equipment
        self._events: list[Entry] = []
        self._messages: list[MessageRow] = []
        self._calls: list[CallRow] = []
        self._failed: list[Event] = []
        self._stood_in: list[Event] = []
        self._unpinned = 0
        self._time = now()
        self._add("create", edits.settle(self.state, settings, self._counter))

    def take(self, chat: Chat, progress: Progress) -> None:
        due = collections.defaultdict(list)
        for instruction in chat.instructions:
            due[instruction.turn].append(instruction)
        self._configure(due[0])
        for number, said in enumerate(self._equipment.read_ahead(self.state.settings, chat.turns, _message), 1):
            progress("Importing", number - 1, len(chat.turns))
            self._exchange(said)
            self._configure(due.get(number, []))
        progress("Importing", len(chat.turns), len(chat.turns))

    def write(self, store: Store, name: str | None) -> str | None:
        """The session's name, or None if `name` is taken."""
        return store.create(self.id, name, batch(State(), self._events), self._messages, self._calls)

    def result(self, session: str, kind: str, title: str, chat: Chat) -> Imported:
        return Imported(
            session=session,
            format=kind,
            title=title,
            turns=self.state.turn,
            items=len(self.state.items),
            shelved=sum(1 for _ in self.shelf),
            instructions=len(chat.instructions),
            skipped=dict(chat.skipped.most_common()),
            warnings=self._warnings(),
        )

    def _warnings(self) -> list[str]:
        found = []
        if self._unpinned:
            found.append(
                f"The instructions do not fit in a third of the budget, so {self._unpinned:,} characters of them are "
                "not in the state. `log()` shows them; import with a larger `budget=` to hold them."
            )
        if failed := self._failed:
            found.append(f"{len(failed):,} update(s) failed, first in turn {failed[0].turn}: {failed[0].failure}")
        if stood := self._stood_in:
            found.append(f"rules stood in for {len(stood):,} turn(s), first turn {stood[0].turn}: {stood[0].stand_in}")
        if error := self._equipment.no_encoder:
            found.append(words_alone(error))
        return found

    def _configure(self, given: list[Instruction]) -> None:
        if given:
            draft = Draft(self.state, self.state.turn)
            self._unpinned += sum(instructions.configure(draft, it, self._counter) for it in given)
            if draft.ops:
                self._add("configure", edits.finish(draft, self._counter))

    def _exchange(self, said: Turn) -> None:
        pending, made_on = transcript.Pending(new_id(), said.exchange), len(self._events) - 1
        self._time = _stored(said.asked or said.answered) or self._time
        *before, answered = transcript.exchange_rows(self.id, pending, made_on, self._time)
        self._messages += *before, replace(answered, time=_stored(said.answered) or self._time)
        update = self._update(pending.exchange)
        event = replace(update.event, exchange=pending.id)
        self._calls += transcript.update_rows(
            self.id, made_on + 1, self.state.settings.state_model, replace(update, event=event)
        )
        if event.failure or event.stand_in:
            (self._failed if event.failure else self._stood_in).append(event)
        self._add("import", event)

    def _update(self, exchange: Exchange) -> turn.Update:
        consulted = self._recall.for_update(self.state, exchange, self._counter)
        try:
            return patient_update(self.state, exchange, self._updater, self._counter, self._equipment, consulted)
        except ModelError as error:
            hint = f"{error.hint} With `updater='rules'`, no model is needed."
            raise ModelError(error.message, hint.strip()) from None

    def _add(self, origin: str, event: Event) -> None:
        self.state = evolve(self.state, event)
        self.shelf.apply(event)
        self._events.append(Entry(origin, event, self._time))


def _stored(time: datetime | None) -> datetime | None:
    return time.astimezone(UTC).replace(tzinfo=None) if time else None


def _taken(name: str | None) -> LangQuantError:
    return LangQuantError(
        f"There is a session named '{name}' already, and an import never overwrites one.",
        "Choose another name with `session=`.",
    )
