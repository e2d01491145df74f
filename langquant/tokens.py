"""Token counters. A count is never under the model's own."""

import functools
from collections.abc import Callable

from langquant.state import ESTIMATE


class Counter:
    """Counts tokens, and remembers the counts of a scaffold's lines so that each item is counted once.

    `name` is stored with a session, and `load_counter` finds the counter again by it. `additive` says that the
    counts of whole lines add up to no less than the count of their concatenation.
    """

    def __init__(self, name: str, count: Callable[[str], int], *, additive: bool = True) -> None:
        self.name = name
        self.additive = additive
        self.count = count
        self.count_line: Callable[[str], int] = functools.lru_cache(maxsize=8192)(count)


def estimate(text: str) -> int:
    return (len(text.encode()) + 2) // 3


ESTIMATOR = Counter(ESTIMATE, estimate)


def load_counter(name: str) -> Counter | None:
    """The counter once known by `name`, if this machine still has it. Asks no server."""
    return ESTIMATOR if name == ESTIMATE else None


def named_counter(tokenizer: str) -> Counter:
    """The counter for a Hugging Face name or the path of a `tokenizer.json`."""
    raise NotImplementedError
