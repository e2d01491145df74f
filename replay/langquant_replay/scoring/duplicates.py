"""Whether one item says what another does. Items are compared by their words, since ids differ between branches."""

from collections.abc import Iterator, Sequence

from langquant.english import acts
from langquant.english.grammar import read
from langquant.english.words import content, marked, share
from langquant.text import canonical

#: A text says what another does when it has this share of the other's content words: one in five may differ.
COVERED = 0.8


class Cover:
    """Texts, indexed by their words."""

    def __init__(self, texts: Sequence[str]) -> None:
        self._texts = texts
        self._words = [content(text) for text in texts]
        self._copies: dict[str, list[int]] = {}
        self._by_word: dict[str, list[int]] = {}
        for at, text in enumerate(texts):
            self._copies.setdefault(canonical(text), []).append(at)
            for word in self._words[at]:
                self._by_word.setdefault(word, []).append(at)

    def holds(self, text: str) -> bool:
        return next(self._holders(text), None) is not None

    def repeats(self) -> list[int]:
        """The places of the texts that could go, because one that stays says the same. Of two alike, the later."""
        gone: set[int] = set()
        for at in reversed(range(len(self._texts))):
            if any(other != at and other not in gone for other in self._holders(self._texts[at])):
                gone.add(at)
        return sorted(gone)

    def _holders(self, text: str) -> Iterator[int]:
        """The copies of `text`, and the texts with most of its words, all its values, and its sense."""
        yield from self._copies.get(canonical(text), ())
        words, values, denies = content(text), marked(text), acts.negates(text)
        literals = [value.key for value in read(text).values if value.kind == "literal"]
        # A holder lacks few of the words, so it has one of any few more than that: take the rarest.
        lists = sorted((self._by_word.get(word, []) for word in words), key=len)
        for at in set().union(*lists[: round(len(words) * (1 - COVERED)) + 1]):
            its, other = self._words[at], self._texts[at]
            exact = values <= its and all(literal in other.lower() for literal in literals)
            if share(words, its) >= COVERED and exact and acts.negates(other) == denies:
                yield at
