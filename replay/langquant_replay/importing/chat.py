"""What every format is read into: turns, instructions, and a count of all that was left out."""

import collections
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any, Literal

from msgspec import Struct

from langquant.state import Exchange

# The kinds of thing that are skipped, as the user is told them.
TOOL = "tool calls without a result"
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
    **dict.fromkeys(("tool", "function", "observation", "tool_response", "ipython"), "tool"),
    **dict.fromkeys(("function_call", "tool_call"), "call"),
}
#: A time outside these years is a placeholder or a fault, and some systems cannot show it.
_YEARS = range(1971, 2200)
#: As seconds this is beyond the year 5000, and as milliseconds it is 1973.
_MILLISECONDS_FROM = 10**11
#: Reasoning models served without a parser put their thoughts at the head of the reply.
_THOUGHTS = re.compile(r"\s*<think>.*?(?:</think>|\Z)", re.DOTALL)
#: The chat templates of Qwen and others send a tool's result as a message of the user's, and data sets keep it so.
_RESPONSE = re.compile(r"\s*<tool_response>(.*?)(?:</tool_response>\s*|\Z)", re.DOTALL)
#: Markdown that means something only at the start of a line.
_BLOCK = re.compile(r"\s*(?:```|~~~|[|>]|(?:#{1,6}|[-*+]|\d{1,3}[.)]) )")
#: Names that say no more than the role does.
_NO_NAMES = frozenset(("", "you", "user", "human", "assistant", "ai", "bot", "system"))
#: In characters. A call is kept only to say what its result is about.
_LONGEST_NAME, _LONGEST_CALL = 80, 200


class Instruction(Struct, frozen=True):
    """A system prompt or custom instruction, given after `turn` turns, and the field that it is meant for."""

    turn: int
    field: Literal["role", "constraints", "facts"]
    text: str


class Turn(Struct):
    """A run of the user's messages with the replies to it and the results of their tools. Either side may be empty."""

    user: list[str] = []
    assistant: list[str] = []
    tool: list[str] = []
    asked: datetime | None = None
    answered: datetime | None = None

    @property
    def exchange(self) -> Exchange:
        user, assistant, tool = ("\n\n".join(run) for run in (self.user, self.assistant, self.tool))
        return Exchange(user, assistant, _day(self.asked or self.answered), tool)


class Chat:
    def __init__(self) -> None:
        self.turns: list[Turn] = []
        self.instructions: list[Instruction] = []
        self.skipped: collections.Counter[str] = collections.Counter()
        self._instructed: set[str] = set()
        #: The calls of this turn that wait for a result, by id, or under "" in their order.
        self._calls: dict[str, collections.deque[str]] = collections.defaultdict(collections.deque)

    def skip(self, kind: str, count: int = 1) -> None:
        self.skipped[kind] += count
        if not self.skipped[kind]:
            del self.skipped[kind]

    def instruct(self, field: Literal["role", "constraints", "facts"], text: str | None) -> None:
        """Some clients repeat the system prompt with every message. It counts once."""
        if text and (text := text.strip()) and text not in self._instructed:
            self._instructed.add(text)
            self.instructions.append(Instruction(len(self.turns), field, text))

    def say(
        self, sender: str, text: str, stamp: Any = None, *, name: str | None = None, had_more: bool = False
    ) -> None:
        """Take the next message. With `had_more`, something of it is counted already, so it was not empty."""
        role, start = role_of(sender), 0
        if role == "assistant" and (thoughts := _THOUGHTS.match(text)):
            self.skip(REASONING)
            text, had_more = text[thoughts.end() :].lstrip(), True
        while role == "user" and (response := _RESPONSE.match(text, start)):
            self.result(response[1])
            start, had_more = response.end(), True
        if role == "tool":
            self.result(text, name=name or "")
        elif role not in ("user", "assistant", "system"):
            self.skip(f"messages of the unknown role {sender[:40]!r}")
        elif not (text := text[start:]).strip():
            self.skip(EMPTY, not had_more)
        elif role == "system":
            self.instruct("role", text)
        else:
            time = moment(stamp)
            self.skip(TIMES, time is None and stamp not in (None, ""))
            (self._ask if role == "user" else self._answer)(_named(name or "", text), time)

    def call(self, text: str, key: Any = None) -> None:
        """It counts as skipped until its result comes."""
        self.skip(TOOL)
        text = " ".join(text.split())
        self._calls[str(key or "")].append(text if len(text) <= _LONGEST_CALL else f"{text[:_LONGEST_CALL]}…)")

    def result(self, text: str, key: Any = None, name: str = "") -> None:
        """Take what a tool returned. It is headed by the call that `key` names, or else by the tool's name."""
        text = text.strip()
        if calls := self._calls.get(str(key or "")):
            self.skip(TOOL, -bool(text))
            name = calls.popleft()
        if text:
            self._last().tool.append(f"{name}: {text}" if name else text)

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
        last = self.turns[-1] if self.turns else None
        if not last or last.assistant or last.tool or _day(last.asked) != _day(time):
            self._calls.clear()
            self.turns.append(Turn(asked=time))
        self.turns[-1].user.append(text)

    def _answer(self, text: str, time: datetime | None) -> None:
        turn = self._last()
        turn.assistant.append(text)
        turn.answered = time or turn.answered

    def _last(self) -> Turn:
        if not self.turns:
            self.turns.append(Turn())
        return self.turns[-1]


def _named(name: str, text: str) -> str:
    name = " ".join(name.split())[:_LONGEST_NAME]
    if name.casefold() in _NO_NAMES or text.startswith(f"{name}:"):
        return text
    return f"{name}:\n{text}" if _BLOCK.match(text) else f"{name}: {text}"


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
