"""The state as the rules look things up in it: each live item with its reading, newest first."""

import functools
import re
from collections.abc import Iterator

from msgspec import Struct

from langquant.language import acts
from langquant.language.grammar import Reading, read
from langquant.language.values import Value
from langquant.proposal import Keep
from langquant.state import Item, State

#: About how many characters a token holds. The rules only size things with it: `budget.fit` does the counting.
CHARACTERS_A_TOKEN = 3.5

_ASKS_FOR_DETAIL = re.compile(r"\b(?:(?:what|how)(?! about| does| do(?:es)? that)|where|when|which|who)\b", re.IGNORECASE)


class Candidate(Struct, frozen=True):
    """A piece of the exchange as the rules would file it, and whether they would keep it."""

    keep: Keep
    kept: bool


class Memory:
    def __init__(self, state: State) -> None:
        self.state = state
        self.entries: list[tuple[Item, Reading]] = [(item, read(item.full_text)) for item in reversed(state.items)]
        self.lasting = [entry for entry in self.entries if entry[0].expires is None]
        #: About how many characters the whole budget holds.
        self.capacity = int(state.settings.budget * CHARACTERS_A_TOKEN)

    @functools.cached_property
    def terms(self) -> frozenset[str]:
        """Every word and value that a lasting item says."""
        return frozenset().union(*[reading.terms for _, reading in self.lasting])

    @functools.cached_property
    def was_asked(self) -> bool:
        """Whether the last reply asked for a detail, so that a value in the message is news and no change."""
        asked = (item.text for item, _ in self.recent(1) if not is_users(item) and acts.is_question(item.text))
        return any(map(_ASKS_FOR_DETAIL.search, asked))

    def age(self, item: Item) -> int:
        """0 for an item of the last exchange."""
        return self.state.turn - item.sources[-1].turn

    def recent(self, turns: int) -> Iterator[tuple[Item, Reading]]:
        """The entries of the last `turns` exchanges."""
        for item, reading in self.entries:
            if self.age(item) >= turns:
                return
            yield item, reading

    def sharing(self, terms: frozenset[str]) -> list[tuple[Item, Reading]]:
        return [entry for entry in self.entries if not terms.isdisjoint(entry[1].terms)]

    def holder(self, field: str) -> Item | None:
        return next((item for item in self.state.items if item.field == field), None)


def is_users(item: Item) -> bool:
    """Whether the user said, accepted or wrote in `item`."""
    return item.sources[-1].speaker != "assistant"


def says(reading: Reading, value: Value) -> bool:
    return any(value.same(other) for other in reading.values) or value.key in reading.words
