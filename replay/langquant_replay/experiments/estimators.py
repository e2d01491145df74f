"""Information measures over the words of texts, in bits. Pure, and each comes with what chance alone would give.

Plug-in estimates of information are above zero on any finite sample, so a value means nothing without its null.
"""

import collections
import itertools
import re
from collections.abc import Callable, Sequence

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray
from scipy import special

#: Enough for a p-value down to 0.001.
PERMUTATIONS = 999
#: With fewer turns that bear on it, a test finds even a blatant second-order process too seldom to be believed.
FEWEST_TURNS = 10
#: The original's estimator sorts entropies into this many bins of equal width, over their range and this margin.
BINS, BIN_MARGIN = 3, 0.001

Floats = NDArray[np.float64]
Order = NDArray[np.int64]


class Tested(Struct, frozen=True):
    """A value, the mean and the middle 95% of its permutation null, and a one-sided p-value."""

    bits: float
    null: float
    null_low: float
    null_high: float
    p: float


class Measure(Struct, frozen=True):
    """`tested` is None if the `turns` that bear on the measure are too few."""

    turns: int
    tested: Tested | None = None


def words(text: str) -> list[str]:
    return re.findall(r"\w+", text.lower())


def entropy(text: str) -> float:
    return _bits(np.array(list(collections.Counter(words(text)).values())))


def entropy_growth(scaffolds: Sequence[str], seed: int) -> Measure:
    """The rise of the entropy over the conversation, by a straight line. Null: the turns in any order."""
    values = np.array([entropy(text) for text in scaffolds])
    turns = np.arange(len(values)) - (len(values) - 1) / 2
    return _permuted(lambda order: turns @ values[order] / (turns @ turns) * (len(turns) - 1), len(values), seed)


def drift(scaffolds: Sequence[str], seed: int) -> Measure:
    """The mean KL divergence of a scaffold from the one before. Null: any order; low is what counts as evidence."""
    shares = _smoothed(_counts(scaffolds))
    between = (shares * np.log2(shares)).sum(axis=1, keepdims=True) - shares @ np.log2(shares).T
    return _permuted(lambda order: between[order[1:], order[:-1]].mean(), len(scaffolds), seed, tail=-1)


def divergence(first: str, second: str, seed: int) -> Tested:
    """The KL divergence of one scaffold from another. Null: their lines dealt out again between the two."""
    own = first.splitlines()
    counts = _counts([*own, *second.splitlines()])

    def statistic(order: Order) -> float:
        piles = np.array([counts[order[: len(own)]].sum(axis=0), counts[order[len(own) :]].sum(axis=0)])
        return float(special.rel_entr(*_smoothed(piles)).sum() / np.log(2))

    return _test(statistic, len(counts), seed)


def mutual_information(shown: Sequence[str], messages: Sequence[str], replies: Sequence[str], seed: int) -> Measure:
    """What a word's being in the scaffold says of its being in the reply, in bits a word. Null: shuffled replies.

    The words of the message are left out, since a reply echoes them whatever the scaffold holds.
    """
    scaffold, message, reply = np.split(_counts([*shown, *messages, *replies]) > 0, 3)
    return _presence(scaffold, reply & ~message, ~message, seed)


def transfer_entropy(shown: Sequence[str], messages: Sequence[str], replies: Sequence[str], seed: int) -> Measure:
    """What the previous scaffold says of a reply's words, given that the current one and the message lack them.

    Words that the current scaffold has are left out. Of those the previous one tells only which are new, and the
    current one's order tells that too, so counting them would find a memory in a process that has none.
    """
    scaffold, message, reply = np.split(_counts([*shown, *messages, *replies]) > 0, 3)
    unseen = ~(scaffold | message)[1:]
    return _presence(scaffold[:-1], reply[1:] & unseen, unseen, seed)


def binned_transfer_entropy(scaffolds: Sequence[float], replies: Sequence[str], seed: int) -> Measure:
    """The original's estimator, which reduces each text to the bin of its entropy. Null: shuffled replies.

    `scaffolds` are their entropies. A reply is paired with the scaffold made after it, as the original did.
    """
    if len(scaffolds) <= FEWEST_TURNS:
        return Measure(len(scaffolds) - 1)
    previous, current, reply = _bins(scaffolds[:-1]), _bins(scaffolds[1:]), _bins([entropy(it) for it in replies[1:]])
    both = current * BINS + previous

    def unexplained(said: Order, given: Order) -> float:
        return float(_bits(np.bincount(given * BINS + said)) - _bits(np.bincount(given)))

    return _permuted(
        lambda order: unexplained(reply[order], current) - unexplained(reply[order], both), len(reply), seed
    )


def _presence(source: NDArray[np.bool], reply: NDArray[np.bool], counted: NDArray[np.bool], seed: int) -> Measure:
    """The mutual information of two turn-by-word tables of presence, over the `counted` cells.

    Whole replies are shuffled, because words come in sentences. Turns in which `source` has no word say nothing.
    """
    source = source & counted
    telling = source.any(axis=1)
    source, reply, counted = source[telling], reply[telling], counted[telling]
    in_both, in_reply = (table.astype(float) @ reply.T.astype(float) for table in (source, counted))
    in_source, cells, turns = source.sum(), counted.sum(), np.arange(len(source))

    def statistic(order: Order) -> float:
        both, said = in_both[turns, order].sum(), in_reply[turns, order].sum()
        table = np.array([[both, in_source - both], [said - both, cells - in_source - said + both]])
        return _bits(table.sum(axis=0)) + _bits(table.sum(axis=1)) - _bits(table)

    return _permuted(statistic, len(source), seed)


def _permuted(statistic: Callable[[Order], float], turns: int, seed: int, tail: int = 1) -> Measure:
    return Measure(turns, _test(statistic, turns, seed, tail) if turns >= FEWEST_TURNS else None)


def _test(statistic: Callable[[Order], float], size: int, seed: int, tail: int = 1) -> Tested:
    # Rounded, so that values which differ only by the order of a sum count as ties.
    draw, found = np.random.default_rng(seed), round(float(statistic(np.arange(size))), 10) + 0.0
    null = np.round([statistic(draw.permutation(size)) for _ in range(PERMUTATIONS)], 10) + 0.0
    low, high = np.quantile(null, (0.025, 0.975))
    as_far = int((tail * null >= tail * found).sum())
    return Tested(found, float(null.mean()), float(low), float(high), (as_far + 1) / (PERMUTATIONS + 1))


def _counts(texts: Sequence[str]) -> Floats:
    """A row for each text and a column for each word."""
    split = [words(text) for text in texts]
    columns = {word: column for column, word in enumerate(dict.fromkeys(itertools.chain(*split)))}
    counts = np.zeros((len(texts), max(len(columns), 1)))
    for row, own in enumerate(split):
        np.add.at(counts[row], [columns[word] for word in own], 1)
    return counts


def _smoothed(counts: Floats) -> Floats:
    """Half a count more for every word, or one word that a text lacks would make a divergence infinite."""
    shares: Floats = (counts + 0.5) / (counts + 0.5).sum(axis=1, keepdims=True)
    return shares


def _bins(values: Sequence[float]) -> Order:
    edges = np.histogram_bin_edges(values, BINS, (min(values) - BIN_MARGIN, max(values) + BIN_MARGIN))
    return np.digitize(values, edges[1:-1])


def _bits(counts: NDArray[np.float64 | np.int64]) -> float:
    # By hand, because scipy's checks of its arguments would take most of a permutation test's time.
    shares = counts[counts > 0] / counts.sum()
    return float(-(shares @ np.log2(shares))) + 0.0
