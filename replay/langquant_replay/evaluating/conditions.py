"""Runs a condition, which is an updater or a control, over exchanges, and asks questions of what it remembers.

An update is made as a chat makes it, with one difference: a server that has stopped working ends the run, where a
chat would record a failure and go on. A measurement must not mistake a dead server for a poor updater.
"""

import functools
import time
from collections.abc import Iterable, Iterator

from msgspec import Struct

from langquant import scaffold, turn
from langquant.errors import ModelError
from langquant.events import Event, evolve
from langquant.models.base import Model, Request
from langquant.proposal import Updater
from langquant.state import Exchange, Settings, State
from langquant.text import promptable
from langquant.updaters import load_updater
from langquant_replay.running.controls import CONTROLS, windows
from langquant_replay.running.executor import Bench

#: Room for a sentence or two, and too little to pass by reciting the memory.
ANSWER_TOKENS = 64

#: Tells a server that is down from one that refused a single request. It holds nothing of any conversation.
_PULSE = Request(system="Answer in JSON.", prompt="{}", max_tokens=1, temperature=0.0, schema={"type": "object"})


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
        event = update(bench, state, exchange, updater).event
        state = evolve(state, event)
        yield Memory(scaffold.render(state), event.scaffold.tokens, event.seconds, state, event)


def update(bench: Bench, state: State, exchange: Exchange, updater: Updater) -> turn.Update:
    """If a call fails on a server that still answers, the turn is tried once more, and then stands as it comes."""
    settings = state.settings
    counter, model = bench.counters[settings.counter], functools.partial(bench.equipment.state_model, settings)
    for _ in range(2):
        made = turn.update(state, exchange, updater, counter, turn.ModelTools(counter, model, settings.seed))
        if all(call.answer is not None or call.ending.cut for call in made.calls):
            break
        try:
            turn.complete(model(), _PULSE)
        except ModelError as error:
            raise ModelError(f"The state model failed at turn {state.turn + 1}. {error.message}", error.hint) from error
    return made


def question_request(memory: str, question: str, user_name: str = "", seed: int | None = None) -> Request:
    """The memory comes first and alone, so that questions asked of it in a row share the server's prefix cache."""
    prompt = f"I am {user_name}, the user. {question}" if user_name else question
    return Request(system=memory, prompt=promptable(prompt), max_tokens=ANSWER_TOKENS, temperature=0.0, seed=seed)


def ask(model: Model, memory: str, question: str, user_name: str = "", seed: int | None = None) -> str:
    return turn.complete(model, question_request(memory, question, user_name, seed))[0]
