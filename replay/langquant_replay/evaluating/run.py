"""Scores conditions against the answer keys of cases. No condition sees a key, and all get the same questions."""

import random
from collections.abc import Callable, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from langquant.decide.budget import require_room
from langquant.downloads import PathLike
from langquant.errors import LangQuantError
from langquant.models.base import Endpoints, ModelInfo
from langquant.models.equipment import window_wanted
from langquant.settings import chosen, default_recall
from langquant.state import Exchange, Item, Layout, Settings, State
from langquant.tokens import load_counter, named_counter
from langquant.updaters import load_updater
from langquant_replay.evaluating import conditions
from langquant_replay.running.controls import CONTROLS
from langquant_replay.running.executor import Bench, Executor, Tally
from langquant_replay.running.manifest import Manifest, manifest, meet_chat_model, meet_state_model
from langquant_replay.scoring import fidelity
from langquant_replay.scoring.cases import read_cases
from langquant_replay.scoring.duplicates import Cover
from langquant_replay.scoring.fidelity import Case, Key, Score
from langquant_replay.scoring.intervals import Estimate, pooled


class Trial(Struct, frozen=True):
    """One case under one condition, with the keys whose questions are to be asked."""

    case: Case
    settings: Settings
    asked: tuple[Key, ...] = ()


class Answer(Struct, frozen=True):
    question: str
    expected: tuple[str, ...]
    answer: str
    right: bool


class Served(Struct, frozen=True):
    """An ask, the system text that it would be sent with, and the strings that this lacks."""

    after: int
    message: str
    missing: tuple[str, ...]
    sent: str


class CaseResult(Struct, frozen=True, kw_only=True):
    case: str
    updater: str
    budget: int
    turns: int
    score: Score
    #: Empty if the case passes.
    faults: tuple[str, ...]
    tokens: int
    seconds: float
    #: The items of the final state, those that repeat another, and those that quote their source.
    items: int
    duplicates: int
    verbatim: int
    failures: int
    stand_ins: int
    answers: tuple[Answer, ...]
    scaffold: str
    recall_room: int
    asks: tuple[Served, ...]
    #: The tokens recalled for each ask, and then for each key's question.
    recalled_tokens: tuple[int, ...]


class Summary(Struct, frozen=True, kw_only=True):
    """One condition over all the cases. A figure is None where nothing bears on it."""

    updater: str
    #: None if each case had its own.
    budget: int | None
    cases: int
    turns: int
    keys: int
    fidelity: Estimate | None
    recall: Estimate | None
    stale: Estimate | None
    tokens: Estimate | None
    seconds_a_turn: Estimate | None
    duplicates: Estimate | None
    verbatim: Estimate | None
    questions: int
    answered: Estimate | None
    failures: int
    stand_ins: int
    passed: int
    #: The faults of each case that did not pass.
    failed: dict[str, tuple[str, ...]]
    asks: int
    served: Estimate | None
    #: The mean for an ask or a key's question.
    recalled_tokens: Estimate | None
    #: `answered`, less that of the first summary, paired by conversation. None for the first.
    answered_difference: Estimate | None


class Evaluation(Struct, frozen=True, kw_only=True):
    summaries: tuple[Summary, ...]
    #: The tokenizer that counted, or "estimate".
    counter: str
    layout: str
    manifest: Manifest
    results: tuple[CaseResult, ...]


def evaluate(
    cases: PathLike,
    updaters: Sequence[str] = ("rules",),
    budgets: Sequence[int] = (),
    *,
    recall: int | None = None,
    model: str | None = None,
    state_model: str | None = None,
    tokenizer: str | None = None,
    layout: Layout | None = None,
    seed: int = 0,
    hosts: Sequence[str] = (),
    jobs: int = 1,
) -> Evaluation:
    """Score each updater at each budget on the file `cases`, as `langquant eval` does."""
    choices = {"model": model, "state_model": state_model, "tokenizer": tokenizer, "layout": layout, "seed": seed}
    with Executor([Endpoints(ollama_url=host) for host in hosts], jobs) as executor:
        return evaluate_cases(executor, read_cases(cases), updaters, budgets, choices | {"recall": recall})


def evaluate_cases(
    executor: Executor,
    cases: Sequence[Case],
    updaters: Sequence[str],
    budgets: Sequence[int],
    choices: dict[str, Any],
    *,
    questions: int | None = None,
    keep: Callable[[CaseResult], None] = lambda result: None,
) -> Evaluation:
    """`choices` are by the names of `Settings`; with a `model` among them, it is asked up to `questions` a case.

    `keep` is given each result as soon as it is there.
    """
    asking, seed = choices.get("model") is not None, choices.get("seed") or 0
    if asking and not any(key.question for case in cases for key in case.keys):
        hint = "Leave out `model=`. The updater's model is `state_model=`, and `tokenizer=` counts tokens."
        raise LangQuantError("No key has a `question` for the model to answer.", hint)
    base, models = prepare(executor, updaters, budgets or [case.budget for case in cases], choices)
    grid = [(updater, budget) for updater in dict.fromkeys(updaters) for budget in dict.fromkeys(budgets) or (None,)]
    asked = [sampled_questions(case, questions, seed) if asking else () for case in cases]
    trials = [
        Trial(case, _settings(base, case, updater, budget or case.budget, choices.get("recall")), keys)
        for updater, budget in grid
        for case, keys in zip(cases, asked, strict=True)
    ]
    results = run_trials(executor, trials, keep)
    summaries = (
        summarize(
            results[row * len(cases) : (row + 1) * len(cases)], budget, seed, results[: len(cases)] if row else ()
        )
        for row, (_, budget) in enumerate(grid)
    )
    return Evaluation(
        summaries=tuple(summaries),
        counter=base.counter,
        layout=base.layout,
        manifest=manifest(seed, models),
        results=tuple(results),
    )


def _settings(base: Settings, case: Case, updater: str, budget: int, recall: int | None) -> Settings:
    if recall is None:
        # Where nothing is asked, room for recall would only be taken from the scaffold that is scored.
        recall = default_recall(budget) if case.asks or any(key.question for key in case.keys) else 0
    return replace(base, updater=updater, budget=budget, recall=recall)


def prepare(
    executor: Executor, updaters: Sequence[str], budgets: Sequence[int], choices: dict[str, Any]
) -> tuple[Settings, dict[str, ModelInfo]]:
    """The settings that all conditions share, and their models. Whatever would stop the run is raised here.

    They have no recall unless it is chosen.
    """
    base = chosen(None, choices | {"budget": max(budgets), "recall": choices.get("recall") or 0})
    # One window for every budget, or the server would reload its model between cases.
    base = replace(base, num_ctx=window_wanted(base))
    if base.tokenizer:
        executor.counters[base.counter] = load_counter(base.counter) or named_counter(base.tokenizer)
    for updater in updaters:
        if updater not in CONTROLS:
            load_updater(updater)
    models: dict[str, ModelInfo] = {}
    if choices.get("model") is not None:
        base, models = meet_chat_model(executor, base)
    if not set(updaters) <= CONTROLS:
        require_room(State(settings=replace(base, budget=min(budgets))), executor.counters[base.counter])
    for updater in updaters:
        models = meet_state_model(executor, replace(base, updater=updater)) | models
    return base, models


def sampled_questions(case: Case, most: int | None, seed: int) -> tuple[Key, ...]:
    """The keys that have a question, or a sample of them that depends on the case and the seed alone."""
    keys = [key for key in case.keys if key.question]
    if most is not None and most < len(keys):
        keys = random.Random(f"{seed} {case.id}").sample(keys, most)
    return tuple(keys)


def run_trials(executor: Executor, trials: Sequence[Trial], keep: Callable[[CaseResult], None]) -> list[CaseResult]:
    sizes = [len(trial.case.turns) + len(trial.asked) for trial in trials]
    tally = Tally(executor.progress, "Evaluating", sum(sizes))
    results: dict[int, CaseResult] = {}

    def finish(index: int, result: CaseResult) -> None:
        results[index] = result
        keep(result)
        tally.finish(index, sizes[index])

    executor.run(run_trial, trials, finish, tally.tick)
    return [results[index] for index in range(len(trials))]


def run_trial(bench: Bench, trial: Trial) -> CaseResult:
    case, settings = trial.case, trial.settings
    seconds, failures, stand_ins = 0.0, 0, 0
    asks, recalled = {}, []
    for turn, memory in enumerate(conditions.memories(bench, settings, case.turns), 1):
        for number, ask in enumerate(case.asks, 1):
            if ask.after == turn:
                text, tokens = memory.sent_with(ask.message)
                asks[number] = Served(turn, ask.message, fidelity.missing(text, ask), text)
                recalled.append(tokens)
        seconds += memory.seconds
        failures += bool(memory.event and memory.event.failure)
        stand_ins += bool(memory.event and memory.event.stand_in)
        bench.tick()
    sent = {}
    for key in case.keys:
        if key.question:
            sent[key], tokens = memory.sent_with(conditions.addressed(key.question, case.user_name))
            recalled.append(tokens)
    asks = dict(sorted(asks.items()))
    faults = fidelity.faults(case, memory.state, memory.text, sent)
    if unserved := [str(number) for number, it in asks.items() if it.missing]:
        faults.append(f"asks not served: {', '.join(unserved)}")
    answers = []
    for key in trial.asked:
        model = bench.equipment.chat_model(settings)
        said = conditions.ask(model, sent[key], key.question, case.user_name, settings.seed)
        answers.append(Answer(key.question, key.live, said, fidelity.score(said, [key]).faithful == 1))
        bench.tick()
    items = memory.state.items
    return CaseResult(
        case=case.id,
        updater=settings.updater,
        budget=settings.budget,
        turns=len(case.turns),
        score=sum((fidelity.score(sent.get(key, memory.text), [key]) for key in case.keys), Score()),
        faults=tuple(faults),
        tokens=memory.tokens,
        seconds=seconds,
        items=len(items),
        duplicates=len(Cover([item.full_text for item in items]).repeats()),
        verbatim=sum(_is_verbatim(item, case.turns) for item in items),
        failures=failures,
        stand_ins=stand_ins,
        answers=tuple(answers),
        scaffold=memory.text,
        recall_room=settings.recall_room,
        asks=tuple(asks.values()),
        recalled_tokens=tuple(recalled),
    )


def summarize(
    results: Sequence[CaseResult], budget: int | None, seed: int, first: Sequence[CaseResult] = ()
) -> Summary:
    """`first` are the results of the same cases under the condition that this one is set against."""

    def rate(part: Callable[[CaseResult], tuple[float, float]]) -> Estimate | None:
        return pooled([part(result) for result in results], seed)

    gains = [(_right(it) - _right(other), len(it.answers)) for it, other in zip(results, first, strict=False)]
    failed = {result.case: result.faults for result in results if result.faults}
    return Summary(
        updater=results[0].updater,
        budget=budget,
        cases=len(results),
        turns=sum(result.turns for result in results),
        keys=sum(result.score.keys for result in results),
        fidelity=rate(lambda it: (it.score.faithful, it.score.keys)),
        recall=rate(lambda it: (it.score.recalled, it.score.keys)),
        stale=rate(lambda it: (it.score.outdated, it.score.revised)),
        tokens=rate(lambda it: (it.tokens, 1)),
        seconds_a_turn=rate(lambda it: (it.seconds, it.turns)),
        duplicates=rate(lambda it: (it.duplicates, it.items)),
        verbatim=rate(lambda it: (it.verbatim, it.items)),
        questions=sum(len(result.answers) for result in results),
        answered=rate(lambda it: (_right(it), len(it.answers))),
        failures=sum(result.failures for result in results),
        stand_ins=sum(result.stand_ins for result in results),
        passed=len(results) - len(failed),
        failed=failed,
        asks=sum(len(result.asks) for result in results),
        served=rate(lambda it: (sum(not ask.missing for ask in it.asks), len(it.asks))),
        recalled_tokens=rate(lambda it: (sum(it.recalled_tokens), len(it.recalled_tokens))),
        answered_difference=pooled(gains, seed),
    )


def _right(result: CaseResult) -> int:
    return sum(answer.right for answer in result.answers)


def _is_verbatim(item: Item, turns: Sequence[Exchange]) -> bool:
    """Whether the item's text stands, in one piece, in the message that it names as its source."""
    source = item.sources[0]
    return source.speaker != "hand" and item.text in turns[source.turn - 1].said_by(source.speaker)
