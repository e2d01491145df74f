"""Fits the weights with which `rules` judges whether a statement replaces an item, and writes them as a module.

    python benchmarks/fidelity/fit_weights.py benchmarks/cases/training.jsonl

It is a logistic regression. A pair is a change if a key says so, and every other pair that `rules` looks at is none.
"""

import argparse
import collections
import random
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

import numpy as np
from msgspec.structs import replace
from scipy import optimize, sparse, special

from langquant.decide import decide
from langquant.english.reader import ENGLISH
from langquant.events import evolve
from langquant.state import Exchange, Settings, State
from langquant.tokens import ESTIMATOR
from langquant.updaters.rules import Rules
from langquant.updaters.rules.index import Index
from langquant.updaters.rules.supersede import score, weights
from langquant.updaters.rules.supersede.context import HINTS, OUTRIGHT, Context
from langquant.updaters.rules.supersede.features import Pair
from langquant_replay.scoring.cases import read_cases
from langquant_replay.scoring.fidelity import Case, says

#: A case of up to `SHORT` turns has few items to mistake for the right one, so a copy gets the openings of others.
DISTRACTORS, SHORT = 3, 6
#: The strength of the penalty on squared weights, and the fewest pairs that a sign has to be seen in.
RIDGE, SEEN = 2.0, 12
#: The traps among the cases are made to look like changes, so a free fit would learn that "actually", or naming the
#: same thing, speaks against one. In a chat it does not.
BOUNDS = (
    dict.fromkeys((*OUTRIGHT, *HINTS, "same word before", "same subject"), (0.2, None))
    | dict.fromkeys(("other subject", "one more", "wavers", "looks back", "a second difference"), (None, -1.0))
    | dict.fromkeys(("refused", "same things", "outright", "bare correction", "named correction"), (1.0, None))
    | dict.fromkeys(("a thing shared", "assigns", "last turn"), (0.5, None))
)
HEADER = '''"""What each sign adds to the log-odds of a change. The benchmark `fit_weights.py` writes this module."""

WEIGHTS: dict[str, float] = {
'''

#: The signs of a pair, and whether it is a change.
Example = tuple[set[str], bool]


def examples(case: Case, before: list[Exchange]) -> list[Example]:
    """Plays the case with the keys deciding each replacement, and notes the signs of every pair on the way."""
    found: list[Example] = []

    def by_the_keys(index: Index, context: Context) -> list[Pair]:
        right = []
        for pair, signs in score.options(index, context) if index.state.turn >= len(before) else ():
            text, old = pair.item.text, pair.item.text[pair.before.start : pair.before.end]
            key = next((key for key in case.keys if any(says(text, value) for value in key.superseded)), None)
            if key is None or key.turn != index.state.turn + 1 - len(before):
                found.append((signs, False))
            elif _overlaps(old, key.superseded) and any(says(context.statement, value) for value in key.live):
                after = pair.after
                if after is None or _overlaps(context.statement[after.start : after.end], key.live):
                    found.append((signs, True))
                    right.append(pair)
        return right[:1]

    state = State(settings=Settings(budget=4000, updater="rules"))
    with mock.patch.object(score, "predecessors", by_the_keys):
        for exchange in (*before, *case.turns):
            proposal = Rules().propose(state, exchange, mock.Mock())
            state = evolve(state, decide(state, exchange, proposal, ESTIMATOR, "rules", ENGLISH))
    return found


def _overlaps(said: str, spellings: tuple[str, ...]) -> bool:
    return any(says(said, value) or says(value, said) for value in spellings)


def varied(case: Case, others: list[Exchange], chance: random.Random) -> tuple[Case, list[Exchange]]:
    """The case with its last turn at another distance, so that the distance does not give the answer away."""
    first, *between, last = case.turns if 1 < len(case.turns) <= SHORT else (None, None)
    if not (first and last):
        return case, others
    changes = [key for key in case.keys if key.superseded]
    if not changes:
        return replace(case, turns=(first, *between, *others[: chance.randint(1, DISTRACTORS)], last)), []
    if changes[0].turn == len(case.turns) and any(says(first.user, value) for value in changes[0].superseded):
        return replace(case, turns=(first, last), keys=(replace(changes[0], turn=2),)), others
    return case, others


def with_distractors(cases: list[Case]) -> Iterator[Example]:
    chance = random.Random(0)
    for case in cases:
        others = [other.turns[0] for other in chance.sample(cases, DISTRACTORS) if other is not case]
        yield from examples(case, [])
        yield from examples(*varied(case, others, chance))


def fit(seen: list[Example]) -> dict[str, float]:
    counts = collections.Counter(sign for signs, _ in seen for sign in signs)
    column = {sign: n for n, sign in enumerate(sorted(sign for sign in counts if counts[sign] >= SEEN))}
    cells = [(row, column[sign]) for row, (signs, _) in enumerate(seen) for sign in signs if sign in column]
    x = sparse.csr_array((np.ones(len(cells)), tuple(zip(*cells, strict=True))), shape=(len(seen), len(column)))
    y = np.array([changed for _, changed in seen], dtype=float)

    def loss(w: np.ndarray) -> tuple[float, np.ndarray]:
        z = x @ w
        return (np.logaddexp(0, z) - y * z).sum() + RIDGE * w @ w / 2, x.T @ (special.expit(z) - y) + RIDGE * w

    bounds = [BOUNDS.get(sign, (None, None)) for sign in column]
    best = optimize.minimize(loss, np.zeros(len(column)), jac=True, method="L-BFGS-B", bounds=bounds).x
    return {sign: weight for sign, n in column.items() if (weight := round(float(best[n]), 1))}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", type=Path, nargs="+")
    seen = list(with_distractors([case for path in parser.parse_args().cases for case in read_cases(path)]))
    found = sorted(fit(seen).items(), key=lambda pair: -pair[1])
    Path(weights.__file__).write_text(HEADER + "".join(f'    "{sign}": {w},\n' for sign, w in found) + "}\n", "utf-8")
    print(f"{len(found)} weights from {len(seen)} pairs, {sum(changed for _, changed in seen)} of them changes")


if __name__ == "__main__":
    main()
