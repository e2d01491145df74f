"""Information flow in conversations that a model really has, and the direct test of whether the state is enough."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from langquant.state import Exchange, Settings
from langquant_replay.evaluating.run import Answer, sampled_questions
from langquant_replay.experiments import dialogue, flow
from langquant_replay.experiments.dialogue import Turn
from langquant_replay.experiments.planting import planted
from langquant_replay.experiments.runner import Cell, Findings, Run, Table
from langquant_replay.experiments.scripts import Line
from langquant_replay.experiments.transfer import Reading, read
from langquant_replay.running.executor import Bench
from langquant_replay.scoring.fidelity import Case
from langquant_replay.scoring.intervals import pooled


class Design(Struct, frozen=True, kw_only=True):
    model: str
    state_model: str | None
    conditions: Sequence[str]
    budget: int
    turns: int
    conversations: int
    questions: int | None
    temperature: float
    reply_tokens: int


def run(run: Run, design: Design) -> Findings:
    base = run.meet(design.conditions, [design.budget], design.model, design.state_model)
    cases = [planted(design.turns, run.seed, number + 1) for number in range(design.conversations)]
    run.begin(design, cases)
    base = replace(base, temperature=design.temperature)
    tasks = {
        f"{name} {number + 1}": (case, replace(base, updater=name, seed=run.seed + number), design.reply_tokens)
        for name in design.conditions
        for number, case in enumerate(cases)
    }
    played = run.do("Talking", _talk, tasks, list[Turn], lambda task: design.turns)
    traces, readings = [], {}
    for (name, (case, settings, _)), turns in zip(tasks.items(), played, strict=True):
        traces.append(flow.Trace(settings.updater, name.rpartition(" ")[2], turns))
        keys, state = sampled_questions(case, design.questions, run.seed), turns[-1].memory
        said = dialogue.transcript([Exchange(it.user, it.reply) for it in turns])
        readings[f"{name}: state"] = Reading(settings, state, keys)
        readings[f"{name}: state and transcript"] = Reading(settings, f"{state}\nThe whole chat:\n{said}", keys)
    answers = run.do("Asking", read, readings, list[Answer], lambda reading: len(reading.keys))
    pairs = list(zip(traces, answers[::2], answers[1::2], strict=True))
    rows = [
        _direct(name, [(alone, both) for trace, alone, both in pairs if trace.condition == name], run.seed)
        for name in design.conditions
    ]
    found = flow.analyse(traces, run.seed)
    return Findings([*found.tables, Table("The direct test: questions answered rightly", rows)], found.draw)


def _talk(bench: Bench, task: tuple[Case, Settings, int]) -> list[Turn]:
    case, settings, reply_tokens = task
    return list(dialogue.play(bench, settings, [Line(it.user) for it in case.turns], reply_tokens))


def _direct(name: str, pairs: Sequence[tuple[list[Answer], list[Answer]]], seed: int) -> dict[str, Cell]:
    counts = [(sum(it.right for it in alone), sum(it.right for it in both), len(alone)) for alone, both in pairs]
    return {
        "condition": name,
        "questions": sum(asked for _, _, asked in counts),
        "state alone": pooled([(alone, asked) for alone, _, asked in counts], seed),
        "with the transcript": pooled([(both, asked) for _, both, asked in counts], seed),
        "gain": pooled([(both - alone, asked) for alone, both, asked in counts], seed),
    }
