"""The minimum viable scaffold: `eval` over a ladder of budgets, and the rung at which each measure gives way."""

from collections.abc import Mapping, Sequence

from matplotlib.figure import Figure
from msgspec import Struct
from msgspec.structs import replace

from langquant_replay.evaluating.run import CaseResult, Summary, Trial, run_trial, sampled_questions, summarize
from langquant_replay.experiments import plots
from langquant_replay.experiments.runner import Cell, Findings, Run, Table
from langquant_replay.experiments.transfer import Reading, read
from langquant_replay.running.executor import Bench
from langquant_replay.scoring.fidelity import Case
from langquant_replay.scoring.intervals import Estimate

#: A budget is viable while a measure keeps this share of its best value at any budget.
VIABLE = 0.9
_MEASURES = {"fidelity": "Fidelity of the memory", "answered": "Questions answered rightly"}


class Design(Struct, frozen=True, kw_only=True):
    model: str
    state_model: str | None
    conditions: Sequence[str]
    budgets: Sequence[int]
    questions: int | None


def run(run: Run, design: Design, cases: Sequence[Case]) -> Findings:
    base = run.meet(design.conditions, design.budgets, design.model, design.state_model)
    run.begin(design, cases)
    budgets = sorted(design.budgets)
    trials = {
        f"{name} {budget} {case.id}": Trial(
            case, replace(base, updater=name, budget=budget), sampled_questions(case, design.questions, run.seed)
        )
        for case in cases
        for name in design.conditions
        for budget in budgets
    }
    results = run.do("Shrinking the budget", _trial, trials, CaseResult, lambda it: len(it.case.turns + it.asked))
    ladders = {
        name: [
            summarize([it for it in results if (it.updater, it.budget) == (name, budget)], budget, run.seed)
            for budget in budgets
        ]
        for name in design.conditions
    }
    return _findings(ladders, budgets)


def _trial(bench: Bench, trial: Trial) -> CaseResult:
    result = run_trial(bench, replace(trial, asked=()))
    answers = read(bench, Reading(trial.settings, result.scaffold, trial.asked, trial.case.user_name))
    return replace(result, answers=tuple(answers))


def smallest_viable(ladder: Mapping[int, Estimate | None]) -> int | None:
    """None if the measure is zero throughout, so that there is nothing to break."""
    values = {budget: estimate.value for budget, estimate in ladder.items() if estimate}
    best = max(values.values(), default=0)
    return min(budget for budget, value in values.items() if value >= VIABLE * best) if best else None


def _findings(ladders: dict[str, list[Summary]], budgets: list[int]) -> Findings:
    def rungs(name: str, measure: str) -> dict[int, Estimate | None]:
        return {budget: getattr(it, measure) for budget, it in zip(budgets, ladders[name], strict=True)}

    def draw(figure: Figure) -> None:
        for axes, (measure, title) in zip(figure.subplots(1, 2), _MEASURES.items(), strict=True):
            for number, name in enumerate(ladders):
                plots.curve(axes, number, name, budgets, list(rungs(name, measure).values()))
            plots.logarithmic(axes, "x")
            axes.set(title=f"{title}, with 95% intervals", xlabel="budget, in tokens", xticks=budgets)
            axes.legend()

    rows: list[dict[str, Cell]] = [
        {
            "condition": name,
            "budget": it.budget,
            "tokens": it.tokens and round(it.tokens.value),
            "keys": it.keys,
            "fidelity": it.fidelity,
            "questions": it.questions,
            "answered": it.answered,
            "failed updates": it.failures,
        }
        for name, ladder in ladders.items()
        for it in ladder
    ]
    breaks: list[dict[str, Cell]] = [
        {"condition": name, **{measure: smallest_viable(rungs(name, measure)) for measure in _MEASURES}}
        for name in ladders
    ]
    smallest = Table(f"The smallest budget that keeps {VIABLE:.0%} of the best", breaks)
    return Findings([Table("Minimum viable scaffold", rows), smallest], draw)
