"""Token counters. A count is never under the model's own."""

from langquant.tokens.counter import ESTIMATOR, Counter
from langquant.tokens.estimate import estimate
from langquant.tokens.find import load_counter, named_counter

__all__ = ["ESTIMATOR", "Counter", "estimate", "load_counter", "named_counter"]
