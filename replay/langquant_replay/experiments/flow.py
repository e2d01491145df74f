"""Applies the information measures to conversations, whether just played, stored or recorded elsewhere."""

import itertools
from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from msgspec import Struct
from msgspec.structs import replace

from langquant_replay.experiments import estimators, plots
from langquant_replay.experiments.dialogue import Turn
from langquant_replay.experiments.estimators import Measure, Tested
from langquant_replay.experiments.runner import Cell, Findings, Table
from langquant_replay.scoring.intervals import Estimate

ALPHA = 0.05
#: The measures compare every turn with every other, in memory.
MOST_TURNS = 1000

_MUTUAL, _TRANSFER, _BINNED = "mutual information", "transfer entropy", "binned transfer entropy"


class Size(Struct, frozen=True):
    words: int
    entropy: float


class Trace(Struct, frozen=True):
    """Traces of one `conversation` had the same messages, so their conditions can be compared."""

    condition: str
    conversation: str
    turns: Sequence[Turn]
    #: For each turn, what the program that made the record measured, if it says.
    recorded: Sequence[Size] = ()

    @property
    def name(self) -> str:
        return f"{self.condition} {self.conversation}".strip()

    def counted(self) -> list[Size]:
        return [Size(len(estimators.words(it.memory)), estimators.entropy(it.memory)) for it in self.turns]


def analyse(traces: Sequence[Trace], seed: int) -> Findings:
    notes = [f"Only the first {MOST_TURNS:,} turns of {it.name} are used." for it in traces if it.turns[MOST_TURNS:]]
    traces = [replace(it, turns=it.turns[:MOST_TURNS], recorded=it.recorded[:MOST_TURNS]) for it in traces]
    measures = {trace.name: _measures(trace, seed) for trace in traces}
    tests: list[dict[str, Cell]] = [
        {"measure": what, "of": name, "turns": own[what].turns, **_judged(own[what].tested)}
        for what in measures[traces[0].name]
        for name, own in measures.items()
    ]
    pairs: list[dict[str, Cell]] = [
        {"of": a.name, "from": b.name, **_judged(estimators.divergence(a.turns[-1].memory, b.turns[-1].memory, seed))}
        for a, b in itertools.combinations(traces, 2)
        if a.conversation == b.conversation
    ]

    def draw(figure: Figure) -> None:
        figure.set_figheight(4.6 + 0.3 * len(traces))
        rows: Any = [["size"] * 3 + ["entropy"] * 3, [what for what in (_MUTUAL, _TRANSFER, _BINNED) for _ in range(2)]]
        panels = figure.subplot_mosaic(rows, height_ratios=(2.4, 0.6 + 0.3 * len(traces)))
        _courses(panels["size"], panels["entropy"], traces)
        for what in (_MUTUAL, _TRANSFER, _BINNED):
            _nulls(panels[what], what, [own[what].tested for own in measures.values()])
        panels[_MUTUAL].set_yticks(range(len(traces)), [plots.label(name, 30) for name in measures])
        figure.supxlabel("Bits. Dot: measured. Bar: the middle 95% of the values with the replies shuffled.", size=9)

    tables = [
        _sizes(traces),
        Table("Against permutation nulls", tests),
        Table("KL between conditions' last scaffolds", pairs),
    ]
    return Findings(tables, draw, notes)


def _measures(trace: Trace, seed: int) -> dict[str, Measure]:
    turns, entropies = trace.turns, [it.entropy for it in trace.recorded or trace.counted()]
    scaffolds, replies = [it.memory for it in turns], [it.reply for it in turns]
    # A reply is made from the scaffold of the turn before.
    aligned = scaffolds[:-1], [it.user for it in turns[1:]], replies[1:]
    return {
        "entropy growth": estimators.entropy_growth(scaffolds, seed),
        "KL between turns": estimators.drift(scaffolds, seed),
        _MUTUAL: estimators.mutual_information(*aligned, seed),
        _TRANSFER: estimators.transfer_entropy(*aligned, seed),
        _BINNED: estimators.binned_transfer_entropy(entropies, replies, seed),
    }


def _judged(tested: Tested | None) -> dict[str, Cell]:
    if tested is None:
        return {"bits": None, "shuffled": None, "p": None, "verdict": "too few turns"}
    return {
        "bits": tested.bits,
        "shuffled": Estimate(tested.null, tested.null_low, tested.null_high),
        "p": tested.p,
        "verdict": "beyond chance" if tested.p < ALPHA else "indistinguishable from shuffled",
    }


def _sizes(traces: Sequence[Trace]) -> Table:
    longest = max(len(it.turns) for it in traces)
    marks = dict.fromkeys(max(1, longest * quarter // 4) for quarter in range(5))
    rows: list[dict[str, Cell]] = [
        {
            "of": name,
            **{f"turn {n}": sizes[n - 1].words if n <= len(sizes) else None for n in marks},
            "last entropy": sizes[-1].entropy,
        }
        for trace in traces
        for name, sizes in ((trace.name, trace.counted()), (f"{trace.name}, as recorded", trace.recorded))
        if sizes
    ]
    return Table("Scaffold size in words, and word entropy in bits", rows)


def _courses(size: Axes, entropy: Axes, traces: Sequence[Trace]) -> None:
    for number, condition in enumerate(dict.fromkeys(it.condition for it in traces)):
        for nth, trace in enumerate(it for it in traces if it.condition == condition):
            turns, sizes = range(1, len(trace.turns) + 1), trace.counted()
            name, colour = "" if nth else plots.label(condition), plots.colour(number)
            size.plot(turns, [it.words for it in sizes], color=colour, label=name)
            entropy.plot(turns, [it.entropy for it in sizes], color=colour)
    size.set(title="Scaffold size", xlabel="turn", ylabel="words")
    entropy.set(title="Word entropy of the scaffold", xlabel="turn", ylabel="bits")
    for axes in (size, entropy):
        axes.locator_params("x", integer=True)
    size.legend()


def _nulls(axes: Axes, what: str, results: Sequence[Tested | None]) -> None:
    for row, tested in enumerate(results):
        if tested:
            axes.plot([tested.null_low, tested.null_high], [row, row], color="0.75", lw=7, solid_capstyle="butt")
            axes.plot(tested.bits, row, "o", color="black", ms=5)
        else:
            axes.text(0.5, row, "too few turns", transform=axes.get_yaxis_transform(), ha="center", va="center")
    axes.set(title=what.capitalize(), ylim=(len(results) - 0.5, -0.5), yticks=[])
    axes.locator_params("x", nbins=4)
