"""The workers' half of a replay: from a state and some steps to events. It is handed values, and has no store.

Each step is given the state and its own exchange alone, as the human gave it, so the boundary holds as in a chat.
"""

import time
from collections.abc import Sequence
from datetime import datetime

from msgspec import Struct
from msgspec.structs import replace

from langquant import turn
from langquant.errors import LangQuantError
from langquant.events import evolve
from langquant.state import Exchange, State
from langquant.updaters import load_updater
from langquant_replay.replaying import edits
from langquant_replay.replaying.plan import Edit, Setting, Step, Turn
from langquant_replay.running.executor import Bench
from langquant_replay.running.update import patient_update

#: A batch ends after this many steps or seconds. A commit costs about as much as ten turns of `rules`, and a crash
#: loses at most one batch.
BATCH_STEPS = 500
BATCH_SECONDS = 2.0


class Batch(Struct, frozen=True):
    state: State
    steps: Sequence[Step]
    regenerate: bool


class Reply(Struct, frozen=True):
    """An exchange whose reply was made anew."""

    exchange: Exchange
    model: str
    call: turn.Call


class Made(Struct, frozen=True):
    """The event for the original's version `of`."""

    of: int
    origin: str
    time: datetime
    update: turn.Update
    state_model: str = ""
    reply: Reply | None = None


class Outcome(Struct, frozen=True):
    """The first steps of a batch, and the state after them unless the work was `stopped`."""

    made: Sequence[Made]
    state: State
    stopped: BaseException | None = None


def run_batch(bench: Bench, batch: Batch) -> Outcome:
    """What is done comes back even after an error or Ctrl-C, so that the caller can commit it."""
    state, made, deadline = batch.state, [], time.monotonic() + BATCH_SECONDS
    try:
        for step in batch.steps:
            made.append(_step(bench, state, step, batch.regenerate))
            state = evolve(state, made[-1].update.event)
            bench.tick()
            if time.monotonic() > deadline:
                break
    except (LangQuantError, KeyboardInterrupt) as stop:
        return Outcome(made, state, stop)
    return Outcome(made, state)


def _step(bench: Bench, state: State, step: Step, regenerate: bool) -> Made:
    match step:
        case Turn():
            return _turn(bench, state, step, regenerate)
        case Edit():
            event = edits.edited(state, step, bench.counters, regenerated=regenerate)
            return Made(step.version, step.origin, step.time, turn.Update(event))
        case Setting(settings=settings):
            event = edits.settled(state, settings, bench.counters)
            return Made(step.version, "settings", step.time, turn.Update(event))


def _turn(bench: Bench, state: State, step: Turn, regenerate: bool) -> Made:
    settings = state.settings
    # An imported chat may open with the assistant. There is no message to answer, so that reply stays.
    reply = _reply(bench, state, step) if regenerate and step.exchange.user.strip() else None
    exchange = reply.exchange if reply else step.exchange
    before, updater = replace(state, turn=step.turn - 1), load_updater(settings.updater)
    update = patient_update(before, exchange, updater, bench.counters[settings.counter], bench.equipment)
    update = replace(update, event=replace(update.event, exchange=step.exchange_id))
    return Made(step.version, "replay", step.time, update, settings.state_model, reply)


def _reply(bench: Bench, state: State, step: Turn) -> Reply:
    settings, started = state.settings, time.perf_counter()
    try:
        request = turn.reply_request(state, step.exchange.user, bench.counters[settings.counter])
        text, ending = turn.complete(bench.equipment.chat_model(settings), request)
    except LangQuantError as error:
        raise type(error)(f"No reply could be made in turn {step.turn}. {error.message}", error.hint) from error
    call = turn.Call(turn.request_hash(request.system, request.prompt), None, ending, time.perf_counter() - started)
    return Reply(replace(step.exchange, assistant=text), settings.model, call)
