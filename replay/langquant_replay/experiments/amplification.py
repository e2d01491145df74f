"""Scaffold amplification: does the framing of a single task make up for a smaller model?"""

import re
from collections.abc import Sequence

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from langquant.state import Settings
from langquant_replay.experiments import dialogue, variance
from langquant_replay.experiments.runner import Findings, Run
from langquant_replay.experiments.scripts import data
from langquant_replay.experiments.variance import Scored
from langquant_replay.running.executor import Bench
from langquant_replay.scoring.fidelity import says

#: Every framing starts with it, so that a server's own default system text never stands in for the bare one.
_SYSTEM = "You are a helpful assistant."
_ANSWER = re.compile(r"answer\W{0,2}:", re.IGNORECASE)


class Design(Struct, frozen=True, kw_only=True):
    models: Sequence[str]
    tasks: int | None
    runs: int
    temperature: float
    reply_tokens: int


class Task(Struct, frozen=True, forbid_unknown_fields=True):
    id: str
    group: str
    prompt: str
    right: tuple[str, ...]
    wrong: tuple[str, ...] = ()

    def is_met_by(self, reply: str) -> bool:
        answer = _ANSWER.split(reply)[-1]
        return any(says(answer, it) for it in self.right) and not any(says(answer, it) for it in self.wrong)


class Battery(Struct, frozen=True, forbid_unknown_fields=True):
    framings: dict[str, str]
    groups: dict[str, dict[str, str]]
    tasks: tuple[Task, ...]


class _Trial(Struct, frozen=True):
    settings: Settings
    framing: str
    system: str
    task: Task
    reply_tokens: int


def battery() -> Battery:
    return msgspec.toml.decode(data("tasks.toml"), type=Battery)


def run(run: Run, design: Design) -> Findings:
    given = battery()
    # No scaffold is made, so the budget asks nothing of the window.
    base = run.meet([], [1], design.models[0])
    models = [replace(run.meet_another(base, model), temperature=design.temperature) for model in design.models]
    run.begin(design, given)
    trials = {
        f"{settings.model} {name} {task.id} {number + 1}": _Trial(
            replace(settings, seed=run.seed + number),
            name,
            f"{_SYSTEM}\n{framing.format_map(given.groups[task.group])}".strip(),
            task,
            design.reply_tokens,
        )
        for settings in models
        for name, framing in given.framings.items()
        for task in given.tasks[: design.tasks]
        for number in range(design.runs)
    }
    return variance.analyse(run.do("Setting tasks", _attempt, trials, Scored), run.seed)


def _attempt(bench: Bench, trial: _Trial) -> Scored:
    reply = dialogue.reply(bench, trial.settings, trial.system, trial.task.prompt, trial.reply_tokens)
    return Scored(trial.settings.model, trial.framing, trial.task.id, float(trial.task.is_met_by(reply)), reply)
