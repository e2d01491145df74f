"""Plays a script to a model under one condition. Each reply is made from that condition's memory and one message."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from langquant import scaffold, turn
from langquant.errors import ModelError
from langquant.models.base import Ending, Model, Request
from langquant.state import Exchange, Settings, State
from langquant.text import promptable
from langquant_replay.evaluating import conditions
from langquant_replay.experiments.scripts import Line
from langquant_replay.running.controls import CONTROLS
from langquant_replay.running.executor import Bench

#: The control that keeps everything, whatever the budget.
TRANSCRIPT = "transcript"
#: Ollama breaks off an answer that repeats one token more often than this.
_LONGEST_LOOP = 30


class Turn(Struct, frozen=True):
    user: str
    reply: str
    #: The memory after the turn, and its tokens.
    memory: str
    tokens: int = 0
    #: Whether the update failed, and whether `rules` stood in for the state model.
    failed: bool = False
    stood_in: bool = False


def transcript(exchanges: Sequence[Exchange]) -> str:
    return "".join(promptable(f"User: {it.user}\nYou: {it.assistant}\n") for it in exchanges)


def play(bench: Bench, settings: Settings, lines: Sequence[Line], reply_tokens: int) -> Iterator[Turn]:
    """The model replies wherever a line has no reply of its own."""
    said: list[Exchange] = []
    memory = "" if settings.updater in CONTROLS else scaffold.render(State(settings=settings))

    def exchanges() -> Iterator[Exchange]:
        # A condition takes one exchange at a time, so `memory` has caught up before the next reply is asked for.
        for line in lines:
            said.append(Exchange(line.user, line.reply or reply(bench, settings, memory, line.user, reply_tokens)))
            bench.tick()
            yield said[-1]

    if settings.updater == TRANSCRIPT:
        for exchange in exchanges():
            memory += transcript([exchange])
            yield Turn(exchange.user, exchange.assistant, memory, bench.counters[settings.counter].count(memory))
        return
    for made in conditions.memories(bench, settings, exchanges()):
        memory, event = made.text, made.event
        failed, stood_in = bool(event and event.failure), bool(event and event.stand_in)
        yield Turn(said[-1].user, said[-1].assistant, memory, made.tokens, failed, stood_in)


def reply(bench: Bench, settings: Settings, system: str, message: str, most: int) -> str:
    request = Request(
        system=system, prompt=promptable(message), max_tokens=most, temperature=settings.temperature, seed=settings.seed
    )
    return complete(bench.equipment.chat_model(settings), request)[0]


def complete(model: Model, request: Request) -> tuple[str, Ending]:
    """A seeded model that loops does so on every try, which must not end the run: its third answer is cut short."""
    for _ in range(2):
        with suppress(ModelError):
            return turn.complete(model, request)
    return turn.complete(model, replace(request, max_tokens=min(request.max_tokens, _LONGEST_LOOP)))
