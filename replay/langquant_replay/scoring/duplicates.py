"""Whether one text says what another does. Items are compared by their words, since ids differ between branches.

A long text has the words of many a short one by chance, so a text is looked for within one line of another.
"""

import functools
import re
from collections.abc import Iterator, Sequence

from langquant.english import acts, sentences, values
from langquant.english.words import content, marked, share, stem, words
from langquant.text import canonical

#: A line says what a text does when it has this share of the text's content words: one in five may differ.
COVERED = 0.8
#: Unless it quotes the text, the line may have up to this many times as many words. More are about something else.
_LONGER = 2
#: Fewer content words than this say too little to be compared, except with a copy.
_FEWEST = 2
#: Words and signs that `content` leaves out, though they tell two statements apart.
_SENSE = re.compile(
    r"\b(?:before|after|until|from|up|off|out|over|more|most|only|if|or|must|might|he|his|him|she|her|they|their)\b"
    r"|[?+<%$€£]|(?<!\w)-(?=\d)"
)


@functools.lru_cache(maxsize=65536)
def _said_in(text: str) -> dict[str, str]:
    """The text and its lines, by their canonical form. Cached, because branches share most of their items."""
    return {canonical(it): it for it in (text, *(line.text for line in lines(text)))}


def lines(text: str) -> Iterator[sentences.Piece]:
    """The sentences, list items, headings, table rows and lines of code in `text`."""
    for piece in sentences.split(text):
        if piece.kind != "code":
            yield from sentences.sentences(piece)
            continue
        for line in re.finditer(r"\S.*", piece.text):
            if not sentences.FENCE.match(line[0]) and words(line[0]):
                yield piece.part(*line.span())


class Cover:
    """Texts and their lines, indexed by their words."""

    def __init__(self, texts: Sequence[str]) -> None:
        self._texts = texts

    def holds(self, text: str) -> bool:
        """Whether some line says `text`, or for each of its lines there is one."""
        own = [line.text for line in lines(text)]
        return self.holds_line(text) or (len(own) > 1 and all(map(self.holds_line, own)))

    def holds_line(self, text: str) -> bool:
        """Whether some line is a copy of `text`, or has most of its words, all its values and its negation."""
        if canonical(text) in self._copies:
            return True
        own, named = content(text), marked(text)
        # A holder lacks few of the words, so it has one of any few more than that: take the rarest.
        lists = sorted((self._by_word.get(word, ()) for word in own), key=len)[: round(len(own) * (1 - COVERED)) + 1]
        if named:
            lists = [min((self._by_word.get(word, ()) for word in named), key=len)]
        near = (line for found in lists for line, its in found if named <= its and share(own, its) >= COVERED)
        return len(own) >= _FEWEST and any(_says(line, text) for line in near)

    def repeats(self) -> list[int]:
        """The places of the texts that could go, because one that stays is the same statement. Of two, the later."""
        texts, gone = self._texts, set[int]()
        said = [content(text) for text in texts]
        for at in reversed(range(len(texts))):
            others = (it for it in range(len(texts)) if said[at] <= said[it] and it != at and it not in gone)
            if any(_repeats(texts[at], texts[it]) for it in others):
                gone.add(at)
        return sorted(gone)

    @functools.cached_property
    def _copies(self) -> dict[str, str]:
        return {key: it for text in self._texts for key, it in _said_in(text).items()}

    @functools.cached_property
    def _by_word(self) -> dict[str, list[tuple[str, frozenset[str]]]]:
        found: dict[str, list[tuple[str, frozenset[str]]]] = {}
        for line in self._copies.values():
            entry = line, content(line)
            for word in entry[1]:
                found.setdefault(word, []).append(entry)
        return found


def _says(line: str, text: str) -> bool:
    quoted = f" {' '.join(words(text))} " in f" {' '.join(words(line))} "
    return (
        (quoted or len(content(line)) <= _LONGER * len(content(text)))
        and acts.negates(line) == acts.negates(text)
        and all(value.key in line.lower() for value in values.find(text) if value.kind == "literal")
    )


def _repeats(text: str, other: str) -> bool:
    """`other` has all the content words of `text`."""
    own = content(text)
    if len(own) < _FEWEST or share(content(other), own) < COVERED:
        return canonical(text) == canonical(other)
    # "On Monday we fly" only starts elsewhere than "We fly on Monday", but "Ann owes Bo" is not "Bo owes Ann".
    first, second = (
        " ".join(dict.fromkeys(it for it in map(stem, words(each)) if it in own)) for each in (text, other)
    )
    return (
        f" {first} " in f" {second} {second} "
        and set(_SENSE.findall(text.lower())) == set(_SENSE.findall(other.lower()))
        and marked(other) <= own
        and _says(other, text)
    )
