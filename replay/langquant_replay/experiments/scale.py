"""Compression and scale: what a hard budget costs as a conversation grows, by the age of the fact.

After the last turn, each fact is asked for through recall, in other words than its own.
"""

import bisect
import statistics
from collections.abc import Sequence

from matplotlib.figure import Figure
from msgspec import Struct
from msgspec.structs import replace

from langquant.errors import LangQuantError
from langquant.settings import default_recall
from langquant.state import Settings
from langquant_replay.evaluating import conditions
from langquant_replay.experiments import planting, plots
from langquant_replay.experiments.runner import Cell, Findings, Run, Table
from langquant_replay.running.executor import Bench
from langquant_replay.scoring import fidelity
from langquant_replay.scoring.fidelity import Case, Score
from langquant_replay.scoring.intervals import Estimate, pooled

#: The ages in turns below which facts are grouped, about evenly spaced on a logarithmic axis.
AGES = (30, 100, 300, 1000, 3000, 10_000, planting.MOST_TURNS)
#: Sizes are recorded at turns that are this many times apart.
_STRIDE = 1.1


class Design(Struct, frozen=True, kw_only=True):
    conditions: Sequence[str]
    state_model: str | None
    budget: int
    turns: Sequence[int]
    conversations: int


class Size(Struct, frozen=True, array_like=True):
    turn: int
    conversation: int
    scaffold: int


class Grown(Struct, frozen=True):
    condition: str
    sizes: tuple[Size, ...]
    #: The largest scaffold of any turn or question.
    peak: int
    #: The score on the facts of each group of `AGES`, and on those that were revised late.
    by_age: tuple[Score, ...]
    late: Score
    #: The tokens that all the questions recalled.
    recalled: int
    failures: int
    scaffold: str


def run(run: Run, design: Design) -> Findings:
    if max(design.turns) > planting.MOST_TURNS:
        raise LangQuantError("The generator runs out of names.", f"Give `turns=` at most {planting.MOST_TURNS}.")
    base = run.meet(design.conditions, [design.budget], None, design.state_model, default_recall(design.budget))
    numbers = range(1, design.conversations + 1)
    cases = [planting.planted(turns, run.seed, number) for turns in design.turns for number in numbers]
    run.begin(design, cases)
    tasks = {f"{name} {it.id}": (it, replace(base, updater=name)) for it in cases for name in design.conditions}
    groups: dict[tuple[int, str], list[Grown]] = {}
    for grown in run.do(
        "Growing conversations", _grow, tasks, Grown, lambda task: len(task[0].turns) + len(task[0].keys)
    ):
        groups.setdefault((grown.sizes[-1].turn, grown.condition), []).append(grown)
    return _findings(groups, design, run.seed)


def _grow(bench: Bench, task: tuple[Case, Settings]) -> Grown:
    case, settings = task
    counter, last = bench.counters[settings.counter], len(case.turns)
    sizes: list[Size] = []
    total = peak = failures = 0
    for turn, memory in enumerate(conditions.memories(bench, settings, case.turns), 1):
        exchange = case.turns[turn - 1]
        total += counter.count(exchange.user) + counter.count(exchange.assistant)
        peak = max(peak, memory.tokens)
        failures += bool(memory.event and memory.event.failure)
        if not sizes or turn >= sizes[-1].turn * _STRIDE or turn == last:
            sizes.append(Size(turn, total, memory.tokens))
        bench.tick()
    by_age, late, recalled, revised_late = [Score()] * len(AGES), Score(), 0, planting.revised_late(case)
    for key in case.keys:
        text, tokens = memory.sent_with(key.question)
        score = fidelity.score(text, [key])
        by_age[bisect.bisect_right(AGES, last - key.turn)] += score
        if key in revised_late:
            late += score
        peak, recalled = max(peak, counter.count(text)), recalled + tokens
        bench.tick()
    return Grown(settings.updater, tuple(sizes), peak, tuple(by_age), late, recalled, failures, memory.text)


def _row(turns: int, name: str, group: list[Grown], seed: int) -> dict[str, Cell]:
    scores = [sum(it.by_age, Score()) for it in group]
    said = statistics.mean(it.sizes[-1].conversation for it in group)
    return {
        "turns": turns,
        "condition": name,
        "facts": sum(score.keys for score in scores),
        "conversation tokens": round(said),
        "peak tokens": max(it.peak for it in group),
        "tokens recalled": round(sum(it.recalled for it in group) / sum(score.keys for score in scores)),
        "compression": pooled([(it.sizes[-1].conversation, it.sizes[-1].scaffold) for it in group], seed),
        "facts kept": round(statistics.mean(score.faithful for score in scores)),
        "fidelity": pooled([(score.faithful, score.keys) for score in scores], seed),
        "stale": pooled([(score.outdated, score.revised) for score in scores], seed),
        "stale if revised late": pooled([(it.late.outdated, it.late.revised) for it in group], seed),
        "failed updates": sum(it.failures for it in group),
    }


def _findings(groups: dict[tuple[int, str], list[Grown]], design: Design, seed: int) -> Findings:
    longest = max(design.turns)
    bands = [f"<{age:,}" for age in AGES[: bisect.bisect_right(AGES, longest - 1) + 1]]
    ages: dict[tuple[int, str], list[Estimate | None]] = {
        which: [pooled([(it.by_age[n].faithful, it.by_age[n].keys) for it in group], seed) for n in range(len(bands))]
        for which, group in groups.items()
    }

    def draw(figure: Figure) -> None:
        figure.set_figheight(6.2)
        panels = figure.subplot_mosaic([["size"] * len(design.turns), [str(turns) for turns in design.turns]])
        size = panels["size"]
        for number, name in enumerate(design.conditions):
            sizes = groups[longest, name][0].sizes
            at = [it.turn for it in sizes]
            if number == 0:
                size.plot(at, [it.conversation for it in sizes], color="grey", label="the conversation")
            size.plot(at, [it.scaffold for it in sizes], color=plots.colour(number), label=plots.label(name))
            for turns in design.turns:
                plots.curve(panels[str(turns)], number, name, range(len(bands)), ages[turns, name])
        size.axhline(design.budget, color="black", ls=":", lw=1, label="the budget")
        plots.logarithmic(size, "xy")
        size.set(title="Size by turn, in the first conversation", xlabel="turn", ylabel="tokens")
        size.legend()
        for turns in design.turns:
            panel = panels[str(turns)]
            panel.set_xticks(range(len(bands)), bands, rotation=45, ha="right", rotation_mode="anchor")
            panel.set_xlim(-0.4, len(bands) - 0.6)
            panel.set(title=f"Fidelity after {turns:,} turns", xlabel="age of the fact, in turns")

    rows = [_row(turns, name, group, seed) for (turns, name), group in groups.items()]
    by_age: list[dict[str, Cell]] = [
        {"turns": turns, "condition": name, **dict(zip(bands, row, strict=True))} for (turns, name), row in ages.items()
    ]
    return Findings([Table("Compression and scale", rows), Table("Fidelity by the fact's age in turns", by_age)], draw)
