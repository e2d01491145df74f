"""The control that a user would build instead: the latest messages, and a search over the rest of the transcript.

It has recall's index, encoder and scores, and the same split of the budget. It has no threshold, so it fills its room.
"""

import re
from collections.abc import Callable, Collection

import numpy as np

from langquant.events import Add, Event, Stamp
from langquant.models.encoder import Encoder
from langquant.recall import Shelf, rank
from langquant.state import Exchange, Item, Settings, Source
from langquant.text import promptable
from langquant.tokens import Counter

#: The fewest and the most characters of a passage, but for a message's last.
_SIZES = 130, 400
#: A passage ends with its message, or else with a paragraph, a line, a sentence or a word.
_ENDS = (r"(?=\n\n)", r"(?=\n)", r"(?<=[.!?])(?=\s)", r"(?=\s)", "")
_PASSAGE = re.compile(
    "|".join((rf".{{1,{_SIZES[1]}}}\Z", *(f".{{{_SIZES[0]},{_SIZES[1]}}}{end}" for end in _ENDS))), re.S
)


class Retrieval:
    """A passage is known by its row. Neighbours are shown joined, as they were said."""

    def __init__(self, settings: Settings, counter: Counter, encoder: Callable[[], Encoder | None]) -> None:
        self._settings, self._counter, self._encoder = settings, counter, encoder
        self._shelf, self._turn = Shelf(), 0
        self._tokens: list[int] = []
        #: The rows that go on with the message of the row before.
        self._continuing: set[int] = set()
        self._label = counter.count("User:\n")

    def add(self, exchange: Exchange) -> None:
        self._turn += 1
        for speaker in ("user", "assistant"):
            for place, text in enumerate(_PASSAGE.findall(promptable(exchange.said_by(speaker)).strip())):
                item = Item(len(self._tokens), "facts", text, (Source(self._turn, speaker),))
                self._shelf.apply(Event(turn=self._turn, scaffold=Stamp("", 0, 0), ops=(Add(item),)))
                self._tokens.append(self._counter.count(text if place else f" {text}"))
                if place:
                    self._continuing.add(item.id)

    def latest(self) -> str:
        """What is shown while there is no message to search for."""
        return self._fitted(self._latest(self._settings.budget)[0])

    def sent_with(self, message: str) -> tuple[str, int]:
        """The text for `message`, and how many of its tokens the search brought."""
        budget, room = self._settings.budget, self._settings.recall_room
        if not room or len(self._latest(budget)[0]) == len(self._tokens):
            return self.latest(), 0
        rows, used = self._latest(budget - room)
        recent = self._counter.count(self._render(rows))
        scores = rank.relevance(self._shelf, message, self._encoder())
        for row in np.argsort(scores, kind="stable")[::-1].tolist():
            if row not in rows and used + (cost := self._cost(row, rows)) <= budget:
                rows[row], used = None, used + cost
        text = self._fitted(rows)
        return text, max(self._counter.count(text) - recent, 0)

    def _latest(self, room: int) -> tuple[dict[int, None], int]:
        """The last rows that fit, from the end, and their tokens."""
        rows: dict[int, None] = {}
        used = 0
        for row in reversed(range(len(self._tokens))):
            if used + (cost := self._cost(row, rows)) > room:
                break
            rows[row], used = None, used + cost
        return rows, used

    def _cost(self, row: int, rows: Collection[int]) -> int:
        joints = (row in self._continuing and row - 1 in rows) + (row + 1 in self._continuing and row + 1 in rows)
        return self._tokens[row] + self._label * (1 - joints)

    def _fitted(self, rows: dict[int, None]) -> str:
        """The parts may count for less than the whole. Then the rows that were taken last go."""
        while self._counter.count(text := self._render(rows)) > self._settings.budget:
            rows.popitem()
        return text

    def _render(self, rows: Collection[int]) -> str:
        parts = []
        for row in sorted(rows):
            item = self._shelf.item(row)
            label = "User: " if item.sources[0].speaker == "user" else "You: "
            parts.append(item.text if row in self._continuing and row - 1 in rows else label + item.text.lstrip())
            if not (row + 1 in self._continuing and row + 1 in rows):
                parts.append("\n")
        return "".join(parts)
