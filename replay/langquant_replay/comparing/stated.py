"""The values that a user stated, and which items say them. Pure: no store and no model.

Values are found as the `rules` updater finds them, so a score that is built on them leans towards that updater.
"""

import functools
import re
from collections.abc import Iterable, Sequence

from msgspec import Struct

from langquant.english import sentences, values
from langquant_replay.scoring.fidelity import says

#: What makes two spellings one value: the kind, the key, and for a date the month.
Identity = tuple[str, str, str]

#: The kinds of `language.values` that count, by the names under which they are shown.
_KINDS = {"name": "name", "amount": "number", "date": "date", "time": "time", "literal": "literal"}
#: A message is searched this far. Beyond it lies a pasted file, whose every number is hardly a statement.
_LONGEST_MESSAGE = 20_000
#: The runs that `says` never cuts through, so a text that says a value has each run of the value.
_RUN = re.compile(r"[a-z0-9_]+")


class Stated(Struct, frozen=True):
    """A value in the spelling, the sentence and the turn in which it was last stated."""

    kind: str
    text: str
    sentence: str
    turn: int


def stated(messages: Iterable[tuple[int, str]]) -> dict[Identity, Stated]:
    """Each value once, from the user's messages and their turns."""
    return {
        identity: Stated(_KINDS[identity[0]], text, sentence, turn)
        for turn, message in messages
        for identity, text, sentence in _values(message)
    }


class Holders:
    """Finds the texts that say a value, as it was spelled or in another spelling ("two", "2")."""

    def __init__(self, texts: Sequence[str]) -> None:
        self._texts = texts
        self._by_run: dict[str, list[int]] = {}
        self._by_identity: dict[Identity, list[int]] = {}
        for at, text in enumerate(texts):
            for run in set(_RUN.findall(text.lower())):
                self._by_run.setdefault(run, []).append(at)
            for identity, _, _ in _values(text):
                self._by_identity.setdefault(identity, []).append(at)

    def of(self, identity: Identity, spelling: str) -> set[int]:
        """Their places among the texts."""
        lists = [self._by_run.get(run, []) for run in _RUN.findall(spelling.lower())]
        found = set(self._by_identity.get(identity, ()))
        candidates = min(lists, key=len) if lists else range(len(self._texts))
        return found | {at for at in candidates if at not in found and says(self._texts[at], spelling)}


@functools.lru_cache(maxsize=16384)
def _values(text: str) -> tuple[tuple[Identity, str, str], ...]:
    """Cached, because the branches of a comparison share their messages and most of their items."""
    said = (text[start:end].strip() for start, end in sentences.spans(text[:_LONGEST_MESSAGE]))
    return tuple(
        ((value.kind, value.key, value.unit if value.kind == "date" else ""), spelling, sentence)
        for sentence in said
        for value in values.find(sentence)
        if value.kind in _KINDS and (spelling := sentence[value.start : value.end].strip("`'\"‘’“” "))
    )
