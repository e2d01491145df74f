"""The share of a scaffold, in characters, with which the next one begins. It needs no model and no clock."""

import collections
import itertools
import statistics
from collections.abc import Iterable

from bench import Bench, is_full, played
from rapidfuzz.distance import Prefix
from results import Result

from langquant import scaffold
from langquant.errors import LangQuantError
from langquant.recall import Shelf


def compare(bench: Bench) -> list[Result]:
    ours: list[float] = []
    theirs: list[float] = []
    by_case = []
    fields: collections.Counter[str] = collections.Counter()
    for case in bench.cases[: bench.sizes.cases]:
        steps = played(bench.empty_state(case.budget), Shelf(), iter(case.turns), bench.counter)
        filling = [(is_full(event.scaffold.tokens, case.budget), state) for event, state in steps]
        full = [state for _, state in itertools.dropwhile(lambda step: not step[0], filling)]
        if shares := _shares(map(scaffold.render, full)):
            ours += shares
            theirs += _shares(map(bench.peers.original_scaffold, full))
            fields.update(item.field for item in full[-1].items)
            by_case.append(statistics.fmean(shares))
    if not ours:
        raise LangQuantError("No case fills its budget.", "Give longer cases.")
    mean, other = statistics.fmean(ours), statistics.fmean(theirs)
    # The original groups items by field, so its share is high when most of them are in one.
    ((field, count),) = fields.most_common(1)
    result = Result(
        work="Share of a full scaffold that is a prefix of the next",
        ours=f"mean {mean:.1%} (n={len(ours):,})",
        against=f"the original's scaffold: mean {other:.1%}",
        outcome=f"{mean:.1%}",
        note=f"Medians: {statistics.median(ours):.1%} against {statistics.median(theirs):.1%}. "
        f"The means of the {len(by_case)} cases run from {min(by_case):.1%} to {max(by_case):.1%}. "
        f"In the last states, {count / fields.total():.0%} of the items are {field}.",
        samples={"ours": ours, "against": theirs},
    )
    return [result]


def _shares(scaffolds: Iterable[str]) -> list[float]:
    return [Prefix.similarity(old, new) / len(old) for old, new in itertools.pairwise(scaffolds)]
