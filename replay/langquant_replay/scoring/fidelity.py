"""Scores a scaffold against an answer key. Pure: no model, no store and no clock.

Matching is by string, so it favours verbatim items and cannot see negation. Read recall, stale and tokens together.
"""

import re
from collections.abc import Iterable, Mapping

from msgspec import Struct

from langquant.state import SETTLED_FIELDS, Exchange, State

_SENTENCE_END = re.compile(r"[\r\n]+|(?<=[a-z][.!?])\s+")


class Key(Struct, frozen=True):
    """One value to remember: the accepted spellings of what holds at the end, and of what it replaced."""

    turn: int
    live: tuple[str, ...]
    superseded: tuple[str, ...] = ()
    question: str = ""


class Ask(Struct, frozen=True):
    """A message that could follow turn `after`, and the strings that a model needs to answer it. It is no turn."""

    after: int
    message: str
    needs: tuple[str, ...]


class Case(Struct, frozen=True):
    """A conversation and its answer key. `settled`, `unsettled` and `max_items` are checked by `faults`."""

    id: str
    budget: int
    turns: tuple[Exchange, ...]
    keys: tuple[Key, ...] = ()
    #: What the keys' questions call the user.
    user_name: str = ""
    settled: tuple[str, ...] = ()
    unsettled: tuple[str, ...] = ()
    max_items: int | None = None
    asks: tuple[Ask, ...] = ()


class Score(Struct, frozen=True):
    """Counts of keys. Scores add up, so that a file's rates are pooled over all its keys."""

    keys: int = 0
    recalled: int = 0
    #: The keys that have superseded values, and those of them for which the scaffold still gives one.
    revised: int = 0
    outdated: int = 0
    #: The keys that are recalled and not outdated.
    faithful: int = 0

    def __add__(self, other: "Score") -> "Score":
        return Score(
            self.keys + other.keys,
            self.recalled + other.recalled,
            self.revised + other.revised,
            self.outdated + other.outdated,
            self.faithful + other.faithful,
        )

    @property
    def recall(self) -> float | None:
        return self.recalled / self.keys if self.keys else None

    @property
    def stale(self) -> float | None:
        return self.outdated / self.revised if self.revised else None

    @property
    def fidelity(self) -> float | None:
        return self.faithful / self.keys if self.keys else None


def says(text: str, value: str) -> bool:
    """Whether `text` holds `value`, ignoring case, with no ASCII letter, digit or underscore on either side."""
    return re.search(rf"(?<!(?a:\w)){re.escape(value)}(?!(?a:\w))", text, re.IGNORECASE) is not None


def is_recalled(scaffold: str, key: Key) -> bool:
    return any(says(scaffold, value) for value in key.live)


def is_stale(scaffold: str, key: Key) -> bool:
    """Whether some sentence says a superseded value and no live one."""
    return any(
        says(sentence, value) and not is_recalled(sentence, key)
        for value in key.superseded
        for sentence in _SENTENCE_END.split(scaffold)
    )


def score(scaffold: str, keys: Iterable[Key]) -> Score:
    total = Score()
    for key in keys:
        recalled, stale = is_recalled(scaffold, key), is_stale(scaffold, key)
        total += Score(1, int(recalled), int(bool(key.superseded)), int(stale), int(recalled and not stale))
    return total


def missing(text: str, ask: Ask) -> tuple[str, ...]:
    """The ask is served if there is none."""
    return tuple(need for need in ask.needs if need.casefold() not in text.casefold())


def faults(case: Case, state: State, scaffold: str, sent: Mapping[Key, str] | None = None) -> list[str]:
    """Every way in which the final `state` and its `scaffold` fail `case`. A probe passes if there is none.

    A key that is in `sent` is looked for in that text instead.
    """
    texts = [(key, (sent or {}).get(key, scaffold)) for key in case.keys]
    settled = "\n".join(item.full_text for item in state.items if item.field in SETTLED_FIELDS)
    found = [f"{key.live[0]!r} is not recalled" for key, text in texts if not is_recalled(text, key)]
    found += [f"what {key.live[0]!r} replaced is still there" for key, text in texts if is_stale(text, key)]
    found += [f"no decision or constraint says {value!r}" for value in case.settled if not says(settled, value)]
    found += [f"a decision or constraint says {value!r}" for value in case.unsettled if says(settled, value)]
    lasting = sum(item.expires is None for item in state.items)
    if case.max_items is not None and lasting > case.max_items:
        found.append(f"the state has {lasting} items, not at most {case.max_items}")
    return found
