"""The workers' half of a replay: from a state, its shelf and some steps to events. It has no store.

Each step is given those and its own exchange alone, as the human gave it, so the boundary holds as in a chat.
"""

import time
from collections.abc import Sequence
from datetime import datetime

from msgspec import Struct
from msgspec.structs import replace

from langquant import turn
from langquant.errors import LangQuantError, ModelError
from langquant.events import evolve
from langquant.recall import Recall, Shelf
from langquant.state import Exchange, Shelved, State
from langquant.updaters import load_updater
from langquant_replay.replaying import edits
from langquant_replay.replaying.plan import Edit, Setting, Step, Turn
from langquant_replay.running.executor import Bench
from langquant_replay.running.update import patient_update
from langquant_store import interrupts

#: A batch ends after this many steps or seconds. A commit costs about as much as ten turns of `rules`, and a crash
#: loses at most one batch.
BATCH_STEPS = 500
BATCH_SECONDS = 2.0


class Batch(Struct, frozen=True):
    state: State
    #: The work changes it in place. It travels with its index, so that no worker encodes an item again.
    shelf: Shelf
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
    """The first steps of a batch, and the state and the shelf after them unless the work was `stopped`."""

    made: Sequence[Made]
    state: State
    shelf: Shelf
    no_encoder: ModelError | None
    stopped: BaseException | None = None


def run_batch(bench: Bench, batch: Batch) -> Outcome:
    """What is done comes back even after an error or Ctrl-C, so that the caller can commit it."""
    state, made, deadline = batch.state, [], time.monotonic() + BATCH_SECONDS
    try:
        for step in bench.equipment.read_ahead(state.settings, batch.steps, _message):
            with interrupts.allowed():
                one = run_step(bench, state, batch.shelf, step, batch.regenerate)
            made.append(one)
            state = evolve(state, made[-1].update.event)
            batch.shelf.apply(made[-1].update.event)
            bench.tick()
            if time.monotonic() > deadline:
                break
    except (LangQuantError, KeyboardInterrupt) as stop:
        return Outcome(made, state, batch.shelf, bench.equipment.no_encoder, stop)
    return Outcome(made, state, batch.shelf, bench.equipment.no_encoder)


def _message(step: Step) -> str:
    return step.exchange.user if isinstance(step, Turn) else ""


def run_step(bench: Bench, state: State, shelf: Shelf, step: Step, regenerate: bool) -> Made:
    match step:
        case Turn():
            return _turn(bench, state, shelf, step, regenerate)
        case Edit():
            event = edits.edited(state, shelf, step, bench.counters, regenerated=regenerate)
            return Made(step.version, step.origin, step.time, turn.Update(event))
        case Setting(settings=settings):
            event = edits.settled(state, settings, bench.counters)
            return Made(step.version, "settings", step.time, turn.Update(event))


def _turn(bench: Bench, state: State, shelf: Shelf, step: Turn, regenerate: bool) -> Made:
    settings, recall = state.settings, Recall(lambda: shelf, bench.equipment.encoder)
    counter = bench.counters[settings.counter]
    recalled = recall.for_message(state, step.exchange.user, counter)
    # An imported chat may open with the assistant. There is no message to answer, so that reply stays.
    reply = _reply(bench, state, step, recalled) if regenerate and step.exchange.user.strip() else None
    exchange = reply.exchange if reply else step.exchange
    before, updater = replace(state, turn=step.turn - 1), load_updater(settings.updater)
    consulted = recall.for_update(before, exchange, counter, tuple(it.item.id for it in recalled))
    update = patient_update(before, exchange, updater, counter, bench.equipment, consulted)
    update = replace(update, event=replace(update.event, exchange=step.exchange_id))
    return Made(step.version, "replay", step.time, update, settings.state_model, reply)


def _reply(bench: Bench, state: State, step: Turn, recalled: Sequence[Shelved]) -> Reply:
    settings, started = state.settings, time.perf_counter()
    try:
        request = turn.reply_request(state, step.exchange.user, bench.counters[settings.counter], recalled)
        text, ending = turn.complete(bench.equipment.chat_model(settings), request)
    except LangQuantError as error:
        raise type(error)(f"No reply could be made in turn {step.turn}. {error.message}", error.hint) from error
    call = turn.Call(turn.request_hash(request.system, request.prompt), None, ending, time.perf_counter() - started)
    return Reply(replace(step.exchange, assistant=text), settings.model, call)
