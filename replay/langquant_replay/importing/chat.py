"""What every format is read into: turns, instructions, and a count of all that was left out."""

import collections
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any, Literal

from msgspec import Struct

from langquant.state import Exchange

# The kinds of thing that are skipped, as the user is told them.
TOOL = "tool calls and results"
REASONING = "reasoning"
HIDDEN = "hidden messages"
EMPTY = "empty messages"
MEDIA = "images, audio and files"
OTHER = "content of other kinds"
BRANCHES = "messages on other branches"
CYCLES = "parent links that form a cycle"
TIMES = "unusable timestamps"

_ROLES = {
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "gpt", "chatgpt", "bing", "bard", "model", "ai", "bot"), "assistant"),
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("tool", "function", "function_call", "observation", "tool_call", "tool_response"), "tool"),
}
#: A time outside these years is a placeholder or a fault, and some systems cannot show it.
_YEARS = range(1971, 2200)
#: As seconds this is beyond the year 5000, and as milliseconds it is 1973.
_MILLISECONDS_FROM = 10**11
#: Reasoning models served without a parser put their thoughts at the head of the reply.
_THOUGHTS = re.compile(r"\s*<think>.*?(?:</think>|\Z)", re.DOTALL)


class Instruction(Struct, frozen=True):
    """A system prompt or custom instruction, given after `turn` turns, and the field that it is meant for."""

    turn: int
    field: Literal["role", "constraints", "facts"]
    text: str


class Turn(Struct):
    """A run of the user's messages and the run of replies to it. Either may be empty."""

    user: list[str] = []
    assistant: list[str] = []
    asked: datetime | None = None
    answered: datetime | None = None

    @property
    def exchange(self) -> Exchange:
        return Exchange("\n\n".join(self.user), "\n\n".join(self.assistant), _day(self.asked or self.answered))


class Chat:
    def __init__(self) -> None:
        self.turns: list[Turn] = []
        self.instructions: list[Instruction] = []
        self.skipped: collections.Counter[str] = collections.Counter()
        self._instructed: set[str] = set()

    def skip(self, kind: str, count: int = 1) -> None:
        if count:
            self.skipped[kind] += count

    def instruct(self, field: Literal["role", "constraints", "facts"], text: str | None) -> None:
        """Some clients repeat the system prompt with every message. It counts once."""
        if text and (text := text.strip()) and text not in self._instructed:
            self._instructed.add(text)
            self.instructions.append(Instruction(len(self.turns), field, text))

    def say(self, name: str, text: str, stamp: Any = None, *, had_more: bool = False) -> None:
        """Take the next message. With `had_more`, something of it is counted already, so it was not empty."""
        role = role_of(name)
        if role == "assistant" and (thoughts := _THOUGHTS.match(text)):
            self.skip(REASONING)
            text, had_more = text[thoughts.end() :].lstrip(), True
        if role == "tool":
            self.skip(TOOL)
        elif role is None:
            self.skip(f"messages of the unknown role {name[:40]!r}")
        elif not text.strip():
            self.skip(EMPTY, not had_more)
        elif role == "system":
            self.instruct("role", text)
        else:
            time = moment(stamp)
            self.skip(TIMES, time is None and stamp not in (None, ""))
            (self._ask if role == "user" else self._answer)(text, time)

    def active_branch(
        self, parents: Mapping[str, str | None], leaf: str | None, stamps: Mapping[str, Any]
    ) -> list[str]:
        """The ids from the root to `leaf`, or to the newest leaf if that is unknown. Messages are keys of `stamps`."""
        if leaf not in parents:
            inner = set(parents.values())
            leaves = [key for key in parents if key not in inner] or list(parents)
            leaf = max(reversed(leaves), key=lambda key: _age_order(stamps.get(key)), default=None)
        line: dict[str, None] = {}
        while leaf is not None and leaf in parents and leaf not in line:
            line[leaf] = None
            leaf = parents[leaf]
        self.skip(CYCLES, leaf in line)
        self.skip(BRANCHES, sum(key not in line for key in stamps))
        return [key for key in reversed(line) if key in stamps]

    def _ask(self, text: str, time: datetime | None) -> None:
        # A turn has one day, against which "tomorrow" is read, so messages of two days are never joined.
        if not self.turns or self.turns[-1].assistant or _day(self.turns[-1].asked) != _day(time):
            self.turns.append(Turn(asked=time))
        self.turns[-1].user.append(text)

    def _answer(self, text: str, time: datetime | None) -> None:
        if not self.turns:
            self.turns.append(Turn())
        self.turns[-1].assistant.append(text)
        self.turns[-1].answered = time or self.turns[-1].answered


def role_of(name: str) -> str | None:
    return _ROLES.get(name.strip().lower())


def moment(stamp: Any) -> datetime | None:
    """Seconds or milliseconds since 1970, or ISO 8601, in the speaker's zone: the one it names, or else this one."""
    try:
        if isinstance(stamp, str) and not stamp.replace(".", "", 1).isdigit():
            time = datetime.fromisoformat(stamp.strip())
        else:
            number = float(stamp)
            time = datetime.fromtimestamp(number / 1000 if number >= _MILLISECONDS_FROM else number, UTC)
        if time.year not in _YEARS:
            return None
        # UTC is where a server keeps time, and says nothing of where the speaker was.
        return time if time.utcoffset() else time.astimezone()
    except (TypeError, ValueError, OverflowError, OSError):
        return None


def _day(time: datetime | None) -> str:
    return time.date().isoformat() if time else ""


def _age_order(stamp: Any) -> float:
    return time.timestamp() if (time := moment(stamp)) else 0.0
