"""Runs a condition, which is an updater or a control, over exchanges, and asks questions of what it remembers."""

import functools
import time
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING

from msgspec import Struct

from langquant import scaffold, turn
from langquant.errors import ModelError
from langquant.events import Event, evolve
from langquant.models.base import Model, Request
from langquant.recall import Recall, Shelf
from langquant.state import Exchange, Settings, State
from langquant.text import promptable
from langquant.updaters import load_updater
from langquant_replay.running.controls import CONTROLS, WINDOWS, windows
from langquant_replay.running.executor import Bench
from langquant_replay.running.update import patient_update

if TYPE_CHECKING:
    from langquant.models.encoder import Encoder

#: Room for a sentence or two, and too little to pass by reciting the memory.
ANSWER_TOKENS = 64


class Memory(Struct, frozen=True):
    """What a condition holds after a turn. `text` is the scaffold, with nothing recalled. A control has no items."""

    text: str
    tokens: int
    seconds: float
    state: State
    #: None for a control.
    event: Event | None = None
    search: Callable[[str], tuple[str, int]] | None = None

    def sent_with(self, message: str) -> tuple[str, int]:
        """The system text for `message`, and its recalled tokens. Call it before the next memory is taken."""
        return self.search(message) if self.search else (self.text, 0)


def memories(bench: Bench, settings: Settings, exchanges: Iterable[Exchange]) -> Iterator[Memory]:
    """The memory after each exchange, under the condition `settings.updater`."""
    if settings.updater not in CONTROLS:
        yield from _updated(bench, settings, exchanges)
        return
    state, counter = State(settings=settings), bench.counters[settings.counter]
    if settings.updater in WINDOWS:
        started = time.perf_counter()
        for text, tokens in windows(settings.updater, exchanges, settings.budget, counter):
            yield Memory(text, tokens, time.perf_counter() - started, state)
            started = time.perf_counter()
        return
    from langquant_replay.running.retrieval import Retrieval

    retrieval = Retrieval(settings, counter, functools.partial(_encoder, bench, settings))
    for exchange in exchanges:
        started = time.perf_counter()
        retrieval.add(exchange)
        text = retrieval.latest()
        yield Memory(text, counter.count(text), time.perf_counter() - started, state, None, retrieval.sent_with)


def _updated(bench: Bench, settings: Settings, exchanges: Iterable[Exchange]) -> Iterator[Memory]:
    state, shelf, counter = State(settings=settings), Shelf(), bench.counters[settings.counter]
    updater, recall = load_updater(settings.updater), Recall(lambda: shelf, functools.partial(_encoder, bench))

    def search(message: str) -> tuple[str, int]:
        recalled = recall.for_message(state, message, counter)
        text = scaffold.render(state, recalled)
        return text, counter.count(text[len(scaffold.render(state)) :])

    for exchange in exchanges:
        consulted = recall.for_update(state, exchange, counter)
        event = patient_update(state, exchange, updater, counter, bench.equipment, consulted).event
        state = evolve(state, event)
        shelf.apply(event)
        yield Memory(scaffold.render(state), event.scaffold.tokens, event.seconds, state, event, search)


def _encoder(bench: Bench, settings: Settings) -> "Encoder | None":
    """A chat goes on by words alone if the encoder cannot be had. A measurement would then be of something else."""
    encoder = bench.equipment.encoder(settings)
    if error := bench.equipment.no_encoder:
        hint = f"{error.hint} `updater='rules'` and `recall=0` need no encoder."
        raise ModelError(f"`{settings.updater}` recalls by meaning. {error.message}", hint.strip())
    return encoder


def addressed(question: str, user_name: str) -> str:
    return f"I am {user_name}, the user. {question}" if user_name else question


def question_request(memory: str, question: str, user_name: str = "", seed: int | None = None) -> Request:
    """The memory comes first, so that questions asked of it in a row share the server's prefix cache."""
    prompt = promptable(addressed(question, user_name))
    return Request(system=memory, prompt=prompt, max_tokens=ANSWER_TOKENS, temperature=0.0, seed=seed)


def ask(model: Model, memory: str, question: str, user_name: str = "", seed: int | None = None) -> str:
    return turn.complete(model, question_request(memory, question, user_name, seed))[0]
