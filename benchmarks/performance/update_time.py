"""The time of one update. Each updater gets the same states and exchanges, and the model's cache to itself."""

import contextlib
import statistics
import time
from typing import Any

from bench import Bench, forget
from msgspec.structs import replace
from peers import same_items
from results import Result, faster
from script import Script, allowed

from langquant.recall import Consulted
from langquant.session.conversation import Conversation
from langquant.session.transcript import Pending
from langquant.state import Exchange, State
from langquant.turn import Update
from langquant_store.log import new_id

#: The original gives an update up after this many seconds. Here it is left to finish.
ORIGINAL_TIMEOUT = 30

Step = tuple[State, Exchange, Consulted]


def compare(bench: Bench) -> list[Result]:
    steps, rules = _rules(bench)
    learned = _learned(bench, steps)
    select, calls, stood_in = _select(bench, steps)
    runs = _original(bench, steps)
    theirs = [run["seconds"] for run in runs]
    about_original = (
        f"The original generated {statistics.fmean(run['generated'] for run in runs):.0f} tokens a turn, found no "
        f"delta in {sum(run['empty'] for run in runs)} of {len(runs)} updates, and ran past its own limit of "
        f"{ORIGINAL_TIMEOUT} s, lifted here, in {sum(seconds > ORIGINAL_TIMEOUT for seconds in theirs)}."
    )
    about_select = f"`select` asked the model in {calls} of {len(select)} updates; `rules` stood in for {stood_in}."
    return [
        faster("One update, `learned`", learned, "the original's", theirs),
        faster("One update, `select`", select, "the original's", theirs, f"{about_select} {about_original}"),
        faster("One update, `rules`", rules, "the original's", theirs),
    ]


def _rules(bench: Bench) -> tuple[list[Step], list[float]]:
    """Every step, the first of which only warms caches, and the seconds of the others."""
    script, steps, seconds = Script(bench), [], []
    with contextlib.closing(script.lead_in(bench.folder(), script.past[:-1])) as conversation:
        conversation.choose(updater="rules")
        for exchange in (script.past[-1], *script.measured):
            steps.append(
                (
                    conversation.state,
                    exchange,
                    conversation.recall.for_update(conversation.state, exchange, conversation.counter),
                )
            )
            update, took = _timed(conversation, *steps[-1])
            conversation.commit("observe", update.event)
            seconds.append(took)
    return steps, seconds[1:]


def _learned(bench: Bench, steps: list[Step]) -> list[float]:
    """The first update loads the judge and encodes the state's items, and is left out."""
    forget()
    with contextlib.closing(bench.new_chat(bench.folder())) as conversation:
        runs = [_timed(conversation, _under("learned", state), *rest) for state, *rest in steps]
    if stood_in := next((it.event.stand_in for it, _ in runs if it.event.stand_in), ""):
        raise RuntimeError(stood_in)
    return [seconds for _, seconds in runs[1:]]


def _under(updater: str, state: State) -> State:
    return replace(state, settings=replace(state.settings, updater=updater))


def _select(bench: Bench, steps: list[Step]) -> tuple[list[float], int, int]:
    """The seconds of each update, how many of them asked the model, and for how many `rules` stood in."""
    forget()
    bench.server.empty_cache()
    with contextlib.closing(bench.new_chat(bench.folder())) as conversation:

        def run(step: Step) -> tuple[Update, float]:
            state, exchange, consulted = step
            return _timed(conversation, _under("select", state), exchange, consulted)

        run(steps[0])
        runs = list(map(run, allowed(steps[1:], bench.sizes.allowance / 2)))
    bench.server.require_loaded()
    asked, stood_in = sum(bool(it.calls) for it, _ in runs), sum(bool(it.event.stand_in) for it, _ in runs)
    return [seconds for _, seconds in runs], asked, stood_in


def _original(bench: Bench, steps: list[Step]) -> list[dict[str, Any]]:
    server = bench.server

    def run(step: Step, **options: int) -> Any:
        state, exchange, _ = step
        return bench.peers.ask(
            "update",
            state=same_items(state),
            user=exchange.user,
            assistant=exchange.assistant,
            model=bench.model,
            url=server.url,
            options={"num_ctx": server.info.window, **options},
        )

    server.empty_cache()
    run(steps[0], num_predict=1)
    cut = {"num_predict": tokens} if (tokens := bench.sizes.original_tokens) else {}
    runs = [run(step, **cut) for step in allowed(steps[1:], bench.sizes.allowance)]
    server.require_loaded()
    return runs


def _timed(conversation: Conversation, state: State, exchange: Exchange, consulted: Consulted) -> tuple[Update, float]:
    """The updater and `decide`. Like the original's update, this stores and searches nothing."""
    pending, started = Pending(new_id(), exchange), time.perf_counter()
    update = conversation.propose(pending, state, consulted)
    seconds = time.perf_counter() - started
    if update.event.failure:
        raise RuntimeError(f"An update failed: {update.event.failure}")
    return update, seconds
