"""Runs a condition, which is an updater or a control, over exchanges, and asks questions of what it remembers."""

import time
from collections.abc import Iterable, Iterator

from msgspec import Struct

from langquant import scaffold, turn
from langquant.events import Event, evolve
from langquant.models.base import Model, Request
from langquant.state import Exchange, Settings, State
from langquant.text import promptable
from langquant.updaters import load_updater
from langquant_replay.running.controls import CONTROLS, windows
from langquant_replay.running.executor import Bench
from langquant_replay.running.update import patient_update

#: Room for a sentence or two, and too little to pass by reciting the memory.
ANSWER_TOKENS = 64


class Memory(Struct, frozen=True):
    """What a condition holds after a turn. `text` is all that a model would be shown. A control has no items."""

    text: str
    tokens: int
    seconds: float
    state: State
    #: None for a control.
    event: Event | None = None


def memories(bench: Bench, settings: Settings, exchanges: Iterable[Exchange]) -> Iterator[Memory]:
    """The memory after each exchange, under the condition `settings.updater`."""
    state = State(settings=settings)
    if settings.updater in CONTROLS:
        started = time.perf_counter()
        for text, tokens in windows(settings.updater, exchanges, settings.budget, bench.counters[settings.counter]):
            yield Memory(text, tokens, time.perf_counter() - started, state)
            started = time.perf_counter()
        return
    updater = load_updater(settings.updater)
    for exchange in exchanges:
        event = patient_update(state, exchange, updater, bench.counters[settings.counter], bench.equipment).event
        state = evolve(state, event)
        yield Memory(scaffold.render(state), event.scaffold.tokens, event.seconds, state, event)


def question_request(memory: str, question: str, user_name: str = "", seed: int | None = None) -> Request:
    """The memory comes first and alone, so that questions asked of it in a row share the server's prefix cache."""
    prompt = f"I am {user_name}, the user. {question}" if user_name else question
    return Request(system=memory, prompt=promptable(prompt), max_tokens=ANSWER_TOKENS, temperature=0.0, seed=seed)


def ask(model: Model, memory: str, question: str, user_name: str = "", seed: int | None = None) -> str:
    return turn.complete(model, question_request(memory, question, user_name, seed))[0]
