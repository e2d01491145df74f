"""A counter, and the one that only estimates."""

import functools
from collections.abc import Callable
from typing import Any

from langquant.state import ESTIMATE
from langquant.tokens.estimate import estimate


class Counter:
    """Counts tokens, and remembers the counts of a scaffold's lines so that each item is counted once.

    `name` is stored with a session, and `load_counter` finds the counter again by it. `additive` says that the
    counts of whole lines add up to no less than the count of their concatenation.
    """

    def __init__(self, name: str, count: Callable[[str], int], *, additive: bool = True) -> None:
        self.name = name
        self.additive = additive
        self.count = count
        self.count_line: Callable[[str], int] = functools.lru_cache(maxsize=8192)(self._count_line)

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(Counter, additive=self.additive), (self.name, self.count)

    def _count_line(self, line: str) -> int:
        alone = self.count(line)
        if not line[-2:].isspace():
            return alone
        # Blanks that end a text are one token, but the last of them is split off when another line follows.
        return max(alone, self.count(f"{line}A") - self.count("A"))


ESTIMATOR = Counter(ESTIMATE, estimate)
