"""The `rules` updater: no model, deterministic, and every item is one verbatim piece of its source.

Other updaters build on three things:
- `langquant.language.spans.split(text)`: the pieces of a message, with their offsets.
- `candidates(state, exchange)`: every `Keep` that the exchange offers, each with the verdict of the rules.
- `rivals(state, keep)`: the live items that a `Keep` might supersede, likeliest first.
"""

from langquant.updaters.rules.index import Candidate
from langquant.updaters.rules.updater import Rules, candidates, rivals

__all__ = ["Candidate", "Rules", "candidates", "rivals"]
