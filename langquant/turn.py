"""The two halves of a turn, on plain values.

Every request is made here, from one state, the items recalled from its shelf, and at most one exchange.
"""

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from langquant import scaffold
from langquant.decide import decide, restored
from langquant.decide.draft import Draft
from langquant.decide.reader import Reader
from langquant.english.reader import ENGLISH
from langquant.errors import LangQuantError, ModelError
from langquant.events import Event
from langquant.models.base import Ending, Model, Request
from langquant.models.equipment import window_wanted
from langquant.proposal import Updater
from langquant.recall import Consulted
from langquant.state import ESTIMATE, Exchange, Shelved, State, with_items
from langquant.text import promptable, storable
from langquant.tokens import Counter

#: Changes whenever the same state and message would give another request.
PROMPT_VERSION = f"1.{scaffold.LAYOUT_VERSION}"

#: Covers the role markers that a chat template puts around the two texts.
TEMPLATE_TOKENS = 32
#: A small model that starts to loop must not run until its window is full.
LONGEST_REPLY = 4096

NOTHING = Consulted()


class Call(Struct, frozen=True):
    """What is remembered of a request. `answer` is the state model's, and none if the call failed."""

    request_hash: str
    answer: str | None
    ending: Ending
    seconds: float


class Update(Struct, frozen=True):
    event: Event
    calls: tuple[Call, ...] = ()
    #: A line for the user, which is not stored.
    advice: str = ""


def request_hash(system: str, prompt: str, schema: dict[str, Any] | None = None) -> str:
    return scaffold.fingerprint(msgspec.json.encode((system, prompt, schema)).decode())


def reply_texts(state: State, message: str, recalled: Sequence[Shelved] = ()) -> tuple[str, str]:
    """All that the chat model is shown."""
    return scaffold.render(state, recalled), promptable(message)


def reply_request(state: State, message: str, counter: Counter, recalled: Sequence[Shelved] = ()) -> Request:
    settings = state.settings
    system, prompt = reply_texts(state, message, recalled)
    held, asked = counter.count(system) if recalled else scaffold.measure(state, counter), counter.count(prompt)
    room = settings.window - held - asked - TEMPLATE_TOKENS
    least = min(256, settings.window // 8)
    if room < least:
        about = "about " if counter.name == ESTIMATE else ""
        raise LangQuantError(
            f"The message is too long: it has {about}{asked} tokens, and {max(0, asked + room - least)} fit. "
            f"The model's window is {settings.window} tokens, of which the state takes {held}.",
            "Send it in parts, or use a model with a longer window."
            if settings.window < window_wanted(settings)
            else "Send it in parts, or raise `num_ctx=`.",
        )
    return Request(
        system=system,
        prompt=prompt,
        max_tokens=min(room, LONGEST_REPLY),
        temperature=settings.temperature,
        seed=settings.seed,
    )


def warm_request(state: State) -> Request:
    """Has the server read the scaffold ahead of the next message. It holds no exchange at all."""
    system, prompt = reply_texts(state, ".")
    return Request(system=system, prompt=prompt, max_tokens=1, temperature=0.0)


def complete(model: Model, request: Request, stop: threading.Event | None = None) -> tuple[str, Ending]:
    pieces: list[str] = []
    with closing(model.stream(request)) as stream:
        while not (stop and stop.is_set()):
            if isinstance(piece := next(stream), Ending):
                return storable("".join(pieces)), piece
            pieces.append(piece)
    raise ModelError("The call was interrupted.")


class ModelTools:
    """An updater's tools, over a state model that is opened only if it is asked something."""

    def __init__(
        self, counter: Counter, model: Callable[[], Model], seed: int | None, stop: threading.Event | None = None
    ) -> None:
        self._counter, self._model, self._seed, self._stop = counter, model, seed, stop
        self.calls: list[Call] = []

    def count(self, text: str) -> int:
        return self._counter.count(text)

    def ask(self, system: str, prompt: str, *, schema: dict[str, Any] | None = None, max_tokens: int = 512) -> str:
        system, prompt = promptable(system), promptable(prompt)
        request = Request(system=system, prompt=prompt, schema=schema, max_tokens=max_tokens, temperature=0.0)
        request = replace(request, seed=self._seed, penalties=False)
        started, answer, ending = time.perf_counter(), None, Ending()
        try:
            model = self._model()
            text, ending = complete(model, request, self._stop)
            if ending.cut and ending.reasoned:
                # The allowance was for the answer alone. A model that cannot stop thinking gets the window's rest.
                room = model.info().window - self.count(system) - self.count(prompt) - TEMPLATE_TOKENS
                if (longer := min(room, max_tokens + LONGEST_REPLY)) > max_tokens:
                    text, ending = complete(model, replace(request, max_tokens=longer), self._stop)
            if ending.cut and ending.reasoned:
                raise ModelError(
                    "The state model ran out of room while it was reasoning.",
                    "Choose a `state_model=` that does not reason, or turn reasoning off on its server.",
                )
            if ending.cut:
                raise ModelError(f"The state model's answer was cut off at {max_tokens} tokens.")
            answer = text
            return answer
        finally:
            self.calls.append(Call(request_hash(system, prompt, schema), answer, ending, time.perf_counter() - started))


def update(
    state: State,
    exchange: Exchange,
    updater: Updater,
    counter: Counter,
    tools: ModelTools,
    consulted: Consulted = NOTHING,
    reader: Reader = ENGLISH,
) -> Update:
    """The event for an exchange. An updater that fails, however it fails, gives an event that says so."""
    started = time.perf_counter()
    try:
        proposal = updater.propose(with_items(state, consulted.related), exchange, tools)
        event = decide(state, exchange, proposal, counter, state.settings.updater, reader, consulted.related)
    except LangQuantError as error:
        event = failed(state, counter, str(error))
    except Exception as error:
        # Only the kind is recorded: the text of a plug-in's exception may quote the exchange.
        event = failed(state, counter, f"The updater raised {type(error).__name__}.")
    seconds = round(time.perf_counter() - started, 4)
    event = replace(event, updater=state.settings.updater, updater_version=str(updater.version), seconds=seconds)
    event = replace(event, recalled=consulted.recalled, related=tuple(item.id for item in consulted.related))
    return Update(event, tuple(tools.calls))


def failed(state: State, counter: Counter, reason: str) -> Event:
    """Advances the turn and nothing else, so that `retry` finds the state that the exchange was made on."""
    draft = Draft(state, state.turn + 1)
    restored.fit(draft, counter, batch=False)
    return replace(draft.event(counter), failure=storable(reason), updater=state.settings.updater)
