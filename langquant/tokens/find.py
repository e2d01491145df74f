"""Finds a counter by name. The `tokenizers` library is imported only if a real tokenizer is wanted."""

from langquant.state import ESTIMATE
from langquant.tokens.counter import ESTIMATOR, Counter


def load_counter(name: str) -> Counter | None:
    """The counter once known by `name`, if this machine still has it. Asks no server."""
    if name == ESTIMATE:
        return ESTIMATOR
    from langquant.tokens import load

    return load.load(name)


def named_counter(tokenizer: str) -> Counter:
    """The counter for a Hugging Face name or the path of a `tokenizer.json`."""
    from langquant.tokens import load

    return load.from_name(tokenizer)
