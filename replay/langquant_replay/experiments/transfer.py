"""Cross-model transfer: states built with each model, answered from by each. `rules` builds the baseline."""

from collections.abc import Sequence

from matplotlib.figure import Figure
from msgspec import Struct
from msgspec.structs import replace

from langquant.errors import LangQuantError
from langquant.state import Settings
from langquant.updaters import needs_model
from langquant_replay.evaluating import conditions
from langquant_replay.evaluating.run import Answer, CaseResult, Trial, run_trial, sampled_questions
from langquant_replay.experiments import dialogue, plots
from langquant_replay.experiments.runner import Cell, Findings, Run, Table
from langquant_replay.running.controls import CONTROLS
from langquant_replay.running.executor import Bench
from langquant_replay.scoring import fidelity
from langquant_replay.scoring.fidelity import Case, Key
from langquant_replay.scoring.intervals import Estimate, pooled

_BASELINE = "rules (no model)"


class Design(Struct, frozen=True, kw_only=True):
    models: Sequence[str]
    updater: str
    budget: int
    questions: int | None


class Reading(Struct, frozen=True):
    """Questions to be asked of one memory."""

    settings: Settings
    memory: str
    keys: tuple[Key, ...]
    user_name: str = ""


def read(bench: Bench, reading: Reading) -> list[Answer]:
    model, answers = bench.equipment.chat_model(reading.settings), []
    for key in reading.keys:
        request = conditions.question_request(reading.memory, key.question, reading.user_name, reading.settings.seed)
        said, _ = dialogue.complete(model, request)
        answers.append(Answer(key.question, key.live, said, fidelity.score(said, [key]).faithful == 1))
        bench.tick()
    return answers


def run(run: Run, design: Design, cases: Sequence[Case]) -> Findings:
    if design.updater in CONTROLS or not needs_model(design.updater):
        message = f"`{design.updater}` asks no model, so every model would build the same state."
        raise LangQuantError(message, "Give `updater=` one of generate, generate-contrastive, select or summary.")
    base = run.meet([design.updater, "rules"], [design.budget], design.models[0], design.models[0])
    readers = {model: run.meet_another(base, model) for model in design.models}
    builders = {model: replace(settings, updater=design.updater) for model, settings in readers.items()}
    builders[_BASELINE] = replace(base, updater="rules")
    run.begin(design, cases)

    trials = {f"{name} builds {it.id}": Trial(it, settings) for name, settings in builders.items() for it in cases}
    results = iter(run.do("Building states", run_trial, trials, CaseResult, lambda trial: len(trial.case.turns)))
    built = {name: [next(results) for _ in cases] for name in builders}
    readings = {
        f"{reader} reads {case.id} by {name}": Reading(
            settings, state.scaffold, sampled_questions(case, design.questions, run.seed), case.user_name
        )
        for reader, settings in readers.items()
        for name in builders
        for case, state in zip(cases, built[name], strict=True)
    }
    answers = iter(run.do("Asking", read, readings, list[Answer], lambda reading: len(reading.keys)))
    matrix: dict[str, dict[str, Estimate | None]] = {
        name: {"fidelity": pooled([(it.score.faithful, it.score.keys) for it in states], run.seed)}
        for name, states in built.items()
    }
    for reader in readers:
        for name in builders:
            groups = [next(answers) for _ in cases]
            parts = [(sum(answer.right for answer in group), len(group)) for group in groups]
            matrix[name][f"read by {reader}"] = pooled(parts, run.seed)
    return _findings(matrix, built, sum(map(len, groups)))


def _findings(
    matrix: dict[str, dict[str, Estimate | None]], built: dict[str, list[CaseResult]], questions: int
) -> Findings:
    def draw(figure: Figure) -> None:
        figure.set_size_inches(3 + 1.6 * len(matrix), 1 + 0.7 * len(matrix))
        axes = figure.subplots()
        readers = [plots.label(name, 36).replace("read by ", "read by\n") for name in list(matrix[_BASELINE])[1:]]
        plots.heat(axes, list(matrix), ["held in\nthe state", *readers], [list(it.values()) for it in matrix.values()])
        axes.axvline(0.5, color="white", lw=6)
        axes.set(title="Share of keys, with 95% intervals", ylabel="state built by")

    rows: list[dict[str, Cell]] = [
        {
            "built by": name,
            "keys": sum(it.score.keys for it in built[name]),
            "questions": questions,
            **row,
            "failed updates": sum(it.failures for it in built[name]),
            "stand-ins": sum(it.stand_ins for it in built[name]),
        }
        for name, row in matrix.items()
    ]
    return Findings([Table("Cross-model transfer", rows)], draw)
