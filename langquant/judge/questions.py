"""What the judge can be asked, and how a question is written in tokens. Training writes its cases in the same way."""

import functools
import itertools
import re
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct
from tokenizers import Tokenizer

from langquant.judge.network import MAX_TOKENS
from langquant.state import Span
from langquant.text import storable

LABELS = {
    "change": ("stands", "replaces", "finishes", "withdraws"),
    "outdated": ("holds", "outdated"),
    "kind": (
        *("rule", "one-off", "role", "goal", "task", "decision"),
        *("undecided", "fact", "not-own", "forget", "speaker", "small-talk"),
    ),
    "offer": ("neither", "accepts", "rejects"),
    "refusal": ("complies", "refuses"),
    "support": ("unsupported", "supported"),
}
_STARTS = (0, *itertools.accumulate(map(len, LABELS.values())))
#: Each question's columns of the network's output.
COLUMNS = {name: slice(*ends) for name, ends in zip(LABELS, itertools.pairwise(_STARTS), strict=True)}

_OPEN, _SEPARATE = 1, 2
#: In a script without spaces, a clause is taken for a word.
_WORD = re.compile(r"[^\s，。、；：！？]+[，。、；：！？]*")
#: No word of a language with spaces has more characters. Of a run without them, this much is read.
_LONGEST_WORD = 200


class Part(Struct, frozen=True):
    """One answer: to `question`, from the mean of the tokens `start` to `end`. It is about the characters `span`."""

    question: str
    start: int
    end: int
    span: Span = (0, 0)


class Input(Struct, frozen=True):
    ids: tuple[int, ...]
    parts: tuple[Part, ...]


class Writer:
    def __init__(self, vocabulary: Path) -> None:
        self._tokenizer = Tokenizer.from_file(str(vocabulary)).compile()
        self._ids = functools.lru_cache(maxsize=16384)(self._word_ids)

    def length(self, text: str) -> int:
        return sum(len(self._ids(word)) for word in text.split())

    def pair(self, question: str, first: str, second: str) -> Input:
        """Both texts, each cut at its end if they are too long. A change also asks of each word of the second."""
        before, after = self._words(first), self._words(second)
        room = MAX_TOKENS - 3
        needs = min(sum(len(ids) for _, ids in after), room // 2)
        ids = [_OPEN, *[it for _, ids in before for it in ids][: room - needs], _SEPARATE]
        parts = [Part(question, 0, 1)]
        for span, word in after:
            if (kept := word[: MAX_TOKENS - 1 - len(ids)]) and question == "change":
                parts.append(Part("outdated", len(ids), len(ids) + len(kept), span))
            ids += kept
        return Input((*ids, _SEPARATE), tuple(parts))

    def kinds(self, message: str, sentences: Sequence[Span]) -> Input:
        """A message, with a part for each of its `sentences` that starts within the limit."""
        ids, places = [_OPEN], []
        for span, word in self._words(message):
            kept = word[: MAX_TOKENS - 1 - len(ids)]
            ids += kept
            places += [span] * len(kept)
        parts = []
        for start, end in sentences:
            if inside := [n for n, (opens, closes) in enumerate(places, 1) if opens < end and closes > start]:
                parts.append(Part("kind", inside[0], inside[-1] + 1, (start, end)))
        return Input((*ids, _SEPARATE), tuple(parts))

    def _words(self, text: str) -> list[tuple[Span, tuple[int, ...]]]:
        return [(word.span(), self._ids(word[0])) for word in itertools.islice(_WORD.finditer(text), MAX_TOKENS)]

    def _word_ids(self, word: str) -> tuple[int, ...]:
        """Text that spells a separator stays text."""
        found = self._tokenizer.encode(storable(word[:_LONGEST_WORD]), add_special_tokens=False, truncation=None)
        return tuple(it for it in found.ids if it > _SEPARATE)


def offered(text: str, place: str) -> str:
    """An option as the judge is shown it. `place` is like "2 of 3"."""
    return f"Offer: {text}" if place == "1 of 1" else f"Option {place}: {text}"
