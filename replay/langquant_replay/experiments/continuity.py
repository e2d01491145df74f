"""Continuity: does a model keep the thread of a conversation? Every condition is scored against the same key."""

from collections.abc import Sequence

from matplotlib.figure import Figure
from msgspec import Struct
from msgspec.structs import replace

from langquant.state import Settings
from langquant_replay.experiments import dialogue, plots
from langquant_replay.experiments.runner import Cell, Findings, Run, Table
from langquant_replay.experiments.scripts import Script, scripts
from langquant_replay.running.executor import Bench
from langquant_replay.scoring import fidelity
from langquant_replay.scoring.intervals import Estimate, pooled

_CONTROLS = ("none", "window", "summary", dialogue.TRANSCRIPT)
CONDITIONS = (*_CONTROLS, "generate", "generate-contrastive", "select", "rules", "learned")


class Design(Struct, frozen=True, kw_only=True):
    model: str
    state_model: str | None
    conditions: Sequence[str]
    budget: int
    conversations: int
    temperature: float
    reply_tokens: int
    scripted_replies: bool


class Probe(Struct, frozen=True):
    """Of its keys, how many the memory held when it was asked, and how many the answer gave."""

    kind: str
    keys: int
    held: int
    answered: int


class Played(Struct, frozen=True):
    condition: str
    probes: tuple[Probe, ...]
    turns: tuple[dialogue.Turn, ...]


def run(run: Run, design: Design) -> Findings:
    updaters = [name for name in design.conditions if name != dialogue.TRANSCRIPT]
    base = run.meet(updaters, [design.budget], design.model, design.state_model)
    chosen = scripts(design.conversations, run.seed)
    run.begin(design, chosen)
    if not design.scripted_replies:
        chosen = [replace(it, lines=tuple(replace(line, reply="") for line in it.lines)) for it in chosen]
    base = replace(base, temperature=design.temperature)
    tasks = {
        f"{name} {script.id}": (script, replace(base, updater=name, seed=run.seed + number), design.reply_tokens)
        for number, script in enumerate(chosen)
        for name in design.conditions
    }
    played = run.do("Playing the scripts", _play, tasks, Played, lambda task: len(task[0].lines))
    return _findings({name: [it for it in played if it.condition == name] for name in design.conditions}, run.seed)


def _play(bench: Bench, task: tuple[Script, Settings, int]) -> Played:
    script, settings, reply_tokens = task
    turns = tuple(dialogue.play(bench, settings, script.lines, reply_tokens))
    probes = (
        Probe(kind, len(keys), fidelity.score(before.memory, keys).recalled, fidelity.score(turn.reply, keys).faithful)
        for line, before, turn in zip(script.lines[1:], turns, turns[1:], strict=False)
        for kind, keys in line.probes.items()
    )
    return Played(settings.updater, tuple(probes), turns)


def _share(played: Sequence[Played], count: str, seed: int, kind: str | None = None) -> Estimate | None:
    groups = [[probe for probe in it.probes if kind in (None, probe.kind)] for it in played]
    return pooled([(sum(getattr(it, count) for it in group), sum(it.keys for it in group)) for group in groups], seed)


def _findings(played: dict[str, list[Played]], seed: int) -> Findings:
    kinds = [probe.kind for probe in next(iter(played.values()))[0].probes]
    answered = {name: _share(group, "answered", seed) for name, group in played.items()}
    held = {name: _share(group, "held", seed) for name, group in played.items()}
    by_kind = {name: {kind: _share(group, "answered", seed, kind) for kind in kinds} for name, group in played.items()}
    rows: list[dict[str, Cell]] = [
        {
            "condition": name,
            "conversations": len(group),
            "keys": sum(probe.keys for it in group for probe in it.probes),
            "answered": answered[name],
            "held": held[name],
            "tokens at the end": round(sum(it.turns[-1].tokens for it in group) / len(group)),
            "failed updates": sum(turn.failed for it in group for turn in it.turns),
            "stand-ins": sum(turn.stood_in for it in group for turn in it.turns),
        }
        for name, group in played.items()
    ]

    def draw(figure: Figure) -> None:
        left, right = figure.subplots(1, 2, width_ratios=(2, 3))
        series = {"given in the answer": list(answered.values()), "held in the memory": list(held.values())}
        plots.dots(left, list(played), series)
        left.set_title("Share of keys, with 95% intervals")
        cells = [[it and Estimate(it.value) for it in row.values()] for row in by_kind.values()]
        plots.heat(right, [""] * len(played), [kind.replace(" ", "\n") for kind in kinds], cells)
        right.tick_params(labelsize=8)
        right.set_title("Given in the answer, by probe")

    probes = Table("Answered, by probe", [{"condition": name, **row} for name, row in by_kind.items()])
    return Findings([Table("Continuity", rows), probes], draw)
