"""Pooled rates with 95% intervals. Whole conversations are resampled, because the keys of one are not independent."""

import random
import statistics
from collections.abc import Sequence

from msgspec import Struct

#: Enough that another seed moves the ends of an interval by about a twentieth of its standard error.
RESAMPLES = 2000


class Estimate(Struct, frozen=True):
    """`low` and `high` are missing where fewer than two conversations bear on the value."""

    value: float
    low: float | None = None
    high: float | None = None


def pooled(parts: Sequence[tuple[float, float]], seed: int = 0) -> Estimate | None:
    """The sum of the numerators over the sum of the denominators, given one pair for each conversation.

    The interval is a percentile bootstrap. None if every denominator is zero.
    """
    parts = [part for part in parts if part[1]]
    if len(parts) < 2:
        return Estimate(_ratio(parts)) if parts else None
    draw = random.Random(seed)
    cuts = statistics.quantiles((_ratio(draw.choices(parts, k=len(parts))) for _ in range(RESAMPLES)), n=40)
    return Estimate(_ratio(parts), cuts[0], cuts[-1])


def _ratio(parts: Sequence[tuple[float, float]]) -> float:
    above, below = map(sum, zip(*parts, strict=True))
    return float(above / below)
