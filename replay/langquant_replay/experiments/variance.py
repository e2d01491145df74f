"""Tests whether scores differ by framing, and how much of their variance each factor explains. Pure."""

import collections
from collections.abc import Iterable, Sequence

import numpy as np
from matplotlib.figure import Figure
from msgspec import Struct
from scipy import stats

from langquant_replay.experiments import plots
from langquant_replay.experiments.runner import Cell, Findings, Table
from langquant_replay.scoring.intervals import RESAMPLES, Estimate, pooled

_FACTORS = ("framing", "model", "task")


class Scored(Struct, frozen=True):
    model: str
    framing: str
    task: str
    score: float
    reply: str = ""


def analyse(trials: Sequence[Scored], seed: int) -> Findings:
    models, framings = _by(trials, "model"), _by(trials, "framing")
    means = {
        model: {name: _mean([it for it in own if it.framing == name], seed) for name in framings}
        for model, own in models.items()
    }
    subsets = {"all": trials, **models}
    subsets |= {f"without {name}": [it for it in trials if it.framing != name] for name in framings}
    tests = [_tests(name, subset) for name, subset in subsets.items()]
    shares = {factor: explained(trials, factor, seed) for factor in _FACTORS}

    def draw(figure: Figure) -> None:
        left, right = figure.subplots(1, 2, width_ratios=(2, 1))
        plots.dots(left, list(framings), {model: list(row.values()) for model, row in means.items()})
        left.set_title("Mean score, with 95% intervals over tasks")
        plots.dots(right, _FACTORS, {"share of the variance": list(shares.values())})
        right.set_title("Variance explained")

    scores: list[dict[str, Cell]] = [
        {"framing": name, **{model: row[name] for model, row in means.items()}} for name in framings
    ]
    tables = [
        Table("Mean score", scores),
        Table("Does the framing matter? Kruskal-Wallis over trials, and Friedman over tasks", tests),
        Table("Variance explained", [{"by": factor, "share": share} for factor, share in shares.items()]),
    ]
    return Findings(tables, draw)


def explained(trials: Sequence[Scored], factor: str, seed: int) -> Estimate | None:
    """Eta squared, with an interval that resamples tasks. None if the scores do not vary."""
    tasks, levels = ({name: n for n, name in enumerate(_by(trials, by))} for by in ("task", factor))
    moments = np.zeros((len(tasks), 3, len(levels)))
    for it in trials:
        moments[tasks[it.task], :, levels[getattr(it, factor)]] += (1, it.score, it.score**2)
    even = np.ones(len(tasks))
    weights = np.vstack([even, np.random.default_rng(seed).multinomial(len(tasks), even / len(tasks), RESAMPLES)])
    counts, sums, squares = np.einsum("rt,tml->mrl", weights, moments)
    centre = sums.sum(axis=1) ** 2 / counts.sum(axis=1)
    between, total = (sums**2 / np.maximum(counts, 1)).sum(axis=1) - centre, squares.sum(axis=1) - centre
    varies = ~np.isclose(total, 0)
    if not varies[0]:
        return None
    shares = np.clip(between[varies] / total[varies], 0, 1)
    if len(tasks) < 2:
        return Estimate(float(shares[0]))
    return Estimate(float(shares[0]), *map(float, np.quantile(shares[1:], (0.025, 0.975))))


def _tests(name: str, trials: Sequence[Scored]) -> dict[str, Cell]:
    """Kruskal-Wallis takes the runs of one task for independent, which they are not. Friedman's test does not."""
    row: dict[str, Cell] = {"trials of": name, "n": len(trials), "H": None, "p": None, "p over tasks": None}
    groups = _by(trials, "framing")
    if len(groups) > 1 and len({it.score for it in trials}) > 1:
        found = stats.kruskal(*([it.score for it in group] for group in groups.values()))
        row |= {"H": float(found.statistic), "p": float(found.pvalue)}
    tasks = [_by(own, "framing") for own in _by(trials, "task").values()]
    blocks = [[np.mean([it.score for it in own[name]]) for name in groups] for own in tasks if len(own) == len(groups)]
    if len(groups) > 2 and len(blocks) > 1 and np.ptp(np.round(blocks, 10), axis=1).any():
        row["p over tasks"] = float(stats.friedmanchisquare(*np.round(blocks, 10).T).pvalue)
    return row


def _mean(trials: Sequence[Scored], seed: int) -> Estimate | None:
    return pooled([(sum(it.score for it in own), len(own)) for own in _by(trials, "task").values()], seed)


def _by(trials: Iterable[Scored], factor: str) -> dict[str, list[Scored]]:
    groups = collections.defaultdict(list)
    for trial in trials:
        groups[getattr(trial, factor)].append(trial)
    return dict(groups)
