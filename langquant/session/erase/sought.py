"""The text to erase, and where other texts hold it. Case, accents, spacing and the form of a letter do not count."""

import itertools
import json
import re
from collections.abc import Iterable, Iterator, Set
from typing import NamedTuple

from langquant.english.words import STOP_WORDS, UNSPACED
from langquant.text import plain

#: Stands for the text in an item. In a message each character is starred instead, so that spans stay true.
MASK = "***"

#: A word, or in a script without spaces each pair of characters.
_WORD = re.compile(rf"(?=([{UNSPACED}]{{2}}))|((?:[^\W{UNSPACED}]|[\u0300-\u036f])+)")
_ESCAPES = re.compile(r'(?:\\u[0-9a-fA-F]{4}|\\[nrtbf"\\/])+')
#: Four characters with a digit among them are a value of their own: a PIN, a part of a key.
_CODE = re.compile(r"(?=.*\d).{4}")


class Marked(NamedTuple):
    """A text, and the positions of the characters that go."""

    text: str
    marks: Set[int] = frozenset()

    def starred(self) -> str:
        return "".join("*" if at in self.marks else it for at, it in enumerate(self.text)) if self.marks else self.text

    def masked(self) -> str:
        runs = itertools.groupby(enumerate(self.text), lambda it: it[0] in self.marks)
        text = "".join(MASK if marked else "".join(it for _, it in run) for marked, run in runs)
        return re.sub(r"\*{3}(?: \*{3})+", MASK, text) if self.marks else text

    def part(self, start: int, end: int, moved_to: int = 0) -> set[int]:
        """The marks from `start` to `end`, for a copy of that part which starts at `moved_to`."""
        return {at - start + moved_to for at in range(start, end) if at in self.marks} if self.marks else set()


class Sought:
    """An empty text is found nowhere."""

    def __init__(self, text: str) -> None:
        self._plain = " ".join(plain(text).split())
        # A message may quote it from JSON.
        spellings = {
            text,
            *(" ".join(json.dumps(it, ensure_ascii=a)[1:-1] for it in text.split()) for a in (True, False)),
        }
        patterns = (r"\s+".join(map(re.escape, plain(spelling).split())) for spelling in spellings)
        self._pattern = re.compile("|".join(sorted(patterns)) if self._plain else "(?!)")
        telling = [word for word, _, _ in _telling(text)]
        self._words, self._pairs = set(telling), set(itertools.pairwise(telling))

    def is_in(self, text: str) -> bool:
        return bool(self._pattern.search(plain(text)))

    def is_in_json(self, text: str) -> bool:
        return self.is_in(text) or (
            "\\" in text and self.is_in(_ESCAPES.sub(lambda it: json.loads(f'"{it[0]}"'), text))
        )

    def marked(self, text: str) -> Marked:
        spans = [match.span() for match in self._pattern.finditer(plain(text))]
        if spans and not text.isascii():
            origins = [*(at for at, character in enumerate(text) for _ in plain(character)), len(text)]
            spans = [(origins[start], max(origins[end], origins[end - 1] + 1)) for start, end in spans]
        return Marked(text, {at for span in spans for at in range(*span)})

    def contains(self, piece: str) -> bool:
        """Whether `piece` is two or more of its words, and says something."""
        piece = " ".join(plain(piece).split())
        if piece not in self._plain or len(_WORD.findall(piece)) < 2 or not any(_telling(piece)):
            return False
        return bool(re.search(rf"(?<![a-z0-9]){re.escape(piece)}(?![a-z0-9])", self._plain))

    def echoes(self, text: str, origins: Iterable[Marked]) -> set[int]:
        """In a text that was written from `origins`, its words that they have only where they are marked."""
        doomed = self._words.difference(word for it in origins for word, _, _ in _telling(it.starred()))
        return {at for word, start, end in _telling(text) if word in doomed for at in range(start, end)}

    def resembles(self, text: str) -> bool:
        """Whether `text` has two of its words in a row, or a code from it."""
        if not (self._pairs and any(map(plain(text).__contains__, self._words))):
            return False
        words = [word for word, _, _ in _telling(text)]
        return not self._pairs.isdisjoint(itertools.pairwise(words)) or any(map(_CODE.match, self._words & {*words}))


def _telling(text: str) -> Iterator[tuple[str, int, int]]:
    for match in _WORD.finditer(text):
        start, end = match.span(match.lastindex or 0)
        if (word := plain(text[start:end])) not in STOP_WORDS and (len(word) > 1 or word.isdigit()):
            yield word, start, end
