"""The state as the rules look things up in it: each live item with its reading, newest first."""

import functools
import itertools
import re
from collections.abc import Iterator

from msgspec import Struct

from langquant.english import acts
from langquant.english.grammar import Reading, read
from langquant.english.values import Value
from langquant.english.words import stem
from langquant.proposal import Keep
from langquant.state import Item, State

#: About how many characters a token holds. The rules only size things with it: `budget.fit` does the counting.
CHARACTERS_A_TOKEN = 3.5
#: The same for code and figures, with the marks that the scaffold adds to each line.
_DENSEST = 2.8
#: Without recall, one item may take this share of the budget.
_LARGEST_SHARE = 0.4
#: However small the room, nothing shorter than this is cut.
_LEAST_CUT = 400
#: Items are indexed in runs of this many. Most turns only add to the end of the state, and find the rest indexed.
_RUN = 16

_ASKS_FOR_DETAIL = re.compile(r"\b(?:(?:what|how)(?! about| does| do that)|where|when|which|who)\b", re.IGNORECASE)

Entry = tuple[Item, Reading]


class Candidate(Struct, frozen=True):
    """A piece of the exchange as the rules would file it, and whether they would keep it."""

    keep: Keep
    kept: bool


class _Run(Struct, frozen=True):
    entries: tuple[Entry, ...]
    #: The entries of the lasting items, by each term that they say.
    index: dict[str, list[Entry]]


class Index:
    def __init__(self, state: State) -> None:
        self.state = state
        self._runs = [_index(state.items[at : at + _RUN]) for at in reversed(range(0, len(state.items), _RUN))]
        #: About how many characters the whole budget holds.
        self.capacity = int(state.settings.budget * CHARACTERS_A_TOKEN)
        #: Anything longer is cut into several items, so that each fits the room for recalled ones.
        room = state.settings.recall_room or state.settings.budget * _LARGEST_SHARE
        self.largest_item = max(int(room * _DENSEST), _LEAST_CUT)

    @functools.cached_property
    def was_asked(self) -> bool:
        """Whether the last reply asked for a detail, so that a value in the message is news and no change."""
        asked = (item.text for item, _ in self.recent(1) if not is_users(item) and acts.is_question(item.text))
        return any(map(_ASKS_FOR_DETAIL.search, asked))

    def age(self, item: Item) -> int:
        """0 for an item of the last exchange."""
        return self.state.turn - item.sources[-1].turn

    def entries(self) -> Iterator[Entry]:
        return itertools.chain.from_iterable(run.entries for run in self._runs)

    def recent(self, turns: int) -> Iterator[Entry]:
        """The entries of the last `turns` exchanges."""
        return itertools.takewhile(lambda entry: self.age(entry[0]) < turns, self.entries())

    def known(self, terms: frozenset[str]) -> frozenset[str]:
        """Those of `terms` that a lasting item says."""
        return frozenset().union(*[run.index.keys() & terms for run in self._runs])

    def sharing(self, terms: frozenset[str]) -> list[Entry]:
        """The entries of the lasting items that say any of `terms`."""
        found = {e[0].id: e for run in self._runs for term in run.index.keys() & terms for e in run.index[term]}
        return [found[key] for key in sorted(found, reverse=True)]

    def holding(self, terms: frozenset[str]) -> list[Entry]:
        """The entries of the lasting items that say all of `terms`; none if there are no terms."""
        any_one = max(terms, key=len, default="")
        return [entry for run in self._runs for entry in run.index.get(any_one, ()) if terms <= entry[1].terms]

    def holder(self, field: str) -> Item | None:
        return next((item for item in self.state.items if item.field == field), None)


def is_users(item: Item) -> bool:
    """Whether the user said, accepted or wrote in `item`."""
    return item.sources[-1].speaker != "assistant"


def says(reading: Reading, value: Value) -> bool:
    if value.kind == "word":
        return bool(value.key) and reading.terms.issuperset(value.key.split())
    alike = value.key in reading.terms or not reading.name_words.isdisjoint(value.key.split())
    return (alike and any(map(value.same, reading.values))) or stem(value.key) in reading.words


@functools.lru_cache(maxsize=512)
def _index(items: tuple[Item, ...]) -> _Run:
    entries = tuple((item, read(item.full_text)) for item in reversed(items))
    index: dict[str, list[Entry]] = {}
    for entry in entries:
        for term in entry[1].terms if entry[0].expires is None else ():
            index.setdefault(term, []).append(entry)
    return _Run(entries, index)
