"""The controls, which show a model the transcript. They are no updaters, and no session can reach them."""

import collections
from collections.abc import Iterable, Iterator

from langquant.state import Exchange, Speaker
from langquant.text import promptable
from langquant.tokens import Counter

#: Whose messages each window keeps.
WINDOWS: dict[str, tuple[Speaker, ...]] = {"window": ("user", "assistant"), "window-user": ("user",)}
RETRIEVAL = "retrieval"
CONTROLS = frozenset((*WINDOWS, RETRIEVAL))


def windows(control: str, exchanges: Iterable[Exchange], budget: int, counter: Counter) -> Iterator[tuple[str, int]]:
    """After each exchange, the last whole messages that fit in `budget`, and their tokens. None goes on a label."""
    lines: collections.deque[str] = collections.deque()
    tokens = 0
    for exchange in exchanges:
        for speaker in WINDOWS[control]:
            if said := exchange.said_by(speaker):
                lines.append(f"{promptable(said)}\n")
                tokens += counter.count_line(lines[-1])
        while lines and (tokens if counter.additive else counter.count("".join(lines))) > budget:
            tokens -= counter.count_line(lines.popleft())
        text = "".join(lines)
        yield text, tokens if counter.additive else counter.count(text)
