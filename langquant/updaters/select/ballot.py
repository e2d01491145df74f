"""One question of `select` to the state model: numbered lines in, numbers and field names out.

Four made-up lines, whose right answer is known, open every ballot. An answer that gets them wrong counts for nothing.
"""

from typing import Any

from msgspec import Struct

from langquant.errors import ModelError
from langquant.proposal import Keep, Tools
from langquant.state import HEADER_FIELDS, LIST_FIELDS, SETTLED_FIELDS, Item, State
from langquant.updaters import prompting

OUTDATED = "outdated"

_TASK = """Keep a chat's notes. Answer {"a":["NUMBER WORD",...]}. For each Old note that a new line replaces, the word \
is outdated. For each new line worth keeping, or Offer the user took, it is one of: """
_CHECK = (
    "Old: Zorb's bike is red.",
    "Old: Zorb's locker is 12.",
    "Old: Zorb is 40.",
    "User: Note that Zorb's locker is now 31.",
)
#: The numbers of the check lines that a right answer names, one of them first. Weak models name every line.
_RIGHT = [2, 4]
#: Only the first line's number starts with 1, so that the grammar can tell at once an answer that names it.
_NUMBERS = (*range(1, 10), *range(20, 100))
#: A note is only recognised, but a line is judged, so more of it is shown. Longer ones are blocks of code.
_NOTE_SHOWN = 120
_LINE_SHOWN = 400
#: The tokens of one vote with its JSON and the most white space that a grammar allows, and of the answer around them.
_VOTE_TOKENS = 16
_ANSWER_TOKENS = 16


class Votes(Struct):
    """What the model said: a field for each line to keep and each offer taken, and the ids of outdated notes."""

    lines: dict[Keep, str]
    offers: dict[Item, str]
    outdated: list[int]


class Ballot(Struct, frozen=True):
    state: State
    notes: tuple[Item, ...]
    offers: tuple[Item, ...]
    lines: tuple[Keep, ...]

    def fits(self) -> bool:
        used = prompting.size(self._system()) + prompting.size(self._prompt()) + self._max_tokens()
        return used + prompting.FRAME <= prompting.window(self.state)

    def ask(self, tools: Tools) -> Votes:
        """The model's votes. Raises `ModelError` if there are none to go by."""
        choices = self._choices()
        # An answer that opens with the first, wrong choice is lost already, so the grammar ends it there.
        schema = prompting.closed(a={"anyOf": [_array(choices[1:], self._most()), _array(choices[:1], 1)]})
        answer = tools.ask(self._system(), self._prompt(), schema=schema, max_tokens=self._max_tokens())
        words = _words(prompting.decode(answer).get("a"), choices)
        checks = sorted(number for number in words if number <= len(_CHECK))
        if checks != _RIGHT or next(iter(words)) not in _RIGHT:
            raise ModelError("The state model got the check lines wrong, so its answer was set aside.")
        found = Votes({}, {}, [])
        entries: list[Item | Keep] = [*self.notes, *self.offers, *self.lines]
        for number, entry in zip(_NUMBERS[len(_CHECK) :], entries, strict=False):
            if word := words.get(number):
                if isinstance(entry, Keep):
                    found.lines[entry] = word
                elif word == OUTDATED:
                    found.outdated.append(entry.id)
                else:
                    found.offers[entry] = word
        return found

    def _system(self) -> str:
        own = (f"{field.name} ({prompting.one_line(field.description, 200)})" for field in self.state.settings.fields)
        return _TASK + ", ".join((*LIST_FIELDS, *HEADER_FIELDS, *own))

    def _prompt(self) -> str:
        entries = (
            *_CHECK,
            *(f"Old: {prompting.one_line(item.full_text, _NOTE_SHOWN)}" for item in self.notes),
            *(f"Offer: {prompting.one_line(item.full_text, _NOTE_SHOWN)}" for item in self.offers),
            *(f"{keep.speaker.title()}: {prompting.one_line(keep.text, _LINE_SHOWN)}" for keep in self.lines),
        )
        return "\n".join(f"{number} {entry}" for number, entry in zip(_NUMBERS, entries, strict=False))

    def _choices(self) -> list[str]:
        lists = [*LIST_FIELDS, *(field.name for field in self.state.settings.fields)]
        words = (
            *([OUTDATED], [OUTDATED], [OUTDATED], lists),
            *([OUTDATED] for _ in self.notes),
            *(lists for _ in self.offers),
            *(self._fields(keep, lists) for keep in self.lines),
        )
        return [f"{number} {word}" for number, options in zip(_NUMBERS, words, strict=False) for word in options]

    def _fields(self, keep: Keep, lists: list[str]) -> list[str]:
        """The fields open to a line. One word from the model cannot overwrite a role, a style or a goal."""
        if keep.speaker == "assistant":
            return [field for field in lists if field not in SETTLED_FIELDS]
        taken = {item.field for item in self.state.items} - {keep.field}
        return [*lists, *(field for field in HEADER_FIELDS if field not in taken)]

    def _most(self) -> int:
        return len(_RIGHT) + len(self.notes) + len(self.offers) + len(self.lines)

    def _max_tokens(self) -> int:
        return _ANSWER_TOKENS + _VOTE_TOKENS * self._most()


def _array(choices: list[str], most: int) -> dict[str, Any]:
    return {"type": "array", "items": {"type": "string", "enum": choices}, "minItems": 1, "maxItems": most}


def _words(votes: Any, choices: list[str]) -> dict[int, str]:
    """The word given to each number."""
    if not isinstance(votes, list) or not all(vote in choices for vote in votes):
        raise prompting.unreadable()
    words = {int(number): word for number, word in map(str.split, votes)}
    if len(words) < len(votes):
        raise ModelError("The state model answered twice for one line, so its answer was set aside.")
    return words
