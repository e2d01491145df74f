"""What the model updaters share: prompts that fit the window, however long the exchange or the state is.

Everything here is a pure function of its arguments, because `verify` makes the same requests again.
"""

import collections
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from langquant.english import sentences
from langquant.english.words import content
from langquant.errors import ModelError
from langquant.models.equipment import UPDATER_WINDOW
from langquant.state import HEADER_FIELDS, Exchange, Item, State
from langquant.text import promptable
from langquant.tokens import estimate

#: Room for the chat template's own tokens and a prompt's headings.
FRAME = 64
#: With less room than this for the exchange and the items, a call could not show one sentence and one item.
_LEAST_ROOM = 96
#: An item is shown up to this many characters, which is enough to recognise it by.
_SHOWN = 150


def window(state: State) -> int:
    return min(state.settings.window or UPDATER_WINDOW, UPDATER_WINDOW)


def size(text: str) -> int:
    """The tokens of `text` as it is sent, with the line break after it."""
    return estimate(promptable(text)) + 1


def room(state: State, system: str, max_tokens: int) -> int:
    """The tokens left for the exchange and the items."""
    left = window(state) - size(system) - max_tokens - FRAME
    if left < _LEAST_ROOM:
        raise ModelError(
            f"A window of {window(state)} tokens leaves this updater no room for the exchange.",
            "Raise `num_ctx=`, shorten the fields' descriptions, or use `updater='rules'`.",
        )
    return left


def one_line(text: str, limit: int = _SHOWN) -> str:
    """`text` without line breaks, so that it cannot pass for another line of the prompt, and clipped to `limit`."""
    line = " ".join(text.split())
    return line if len(line) <= limit else f"{line[:limit]}…"


def chunks(exchange: Exchange, limit: int) -> Iterator[str]:
    """The whole exchange as labelled lines, in parts of at most `limit` tokens."""
    lines = (
        f"{label}: {part}"
        for label, message in (("User", exchange.user), ("Assistant", exchange.assistant))
        for part in _parts(" ".join(message.split()), limit - size(f"{label}: "))
    )
    return ("\n".join(batch) for batch in batches(lines, limit))


def batches(lines: Iterable[str], limit: int) -> Iterator[list[str]]:
    batch: list[str] = []
    used = 0
    for line in lines:
        if batch and used + size(line) > limit:
            yield batch
            batch, used = [], 0
        batch.append(line)
        used += size(line)
    if batch:
        yield batch


def related(lines: dict[Item, str], text: str, limit: int) -> list[Item]:
    """The items whose `lines` fit in `limit` tokens: first the header, then those sharing rare words with `text`."""
    words = content(text)
    shared = {item: words & content(item.full_text) for item in lines}
    holders = collections.Counter(word for found in shared.values() for word in found)

    def rank(item: Item) -> tuple[bool, int, int]:
        # Whole numbers, since a sum of floats would depend on the order of a set.
        return item.field in HEADER_FIELDS, sum(10_000 // holders[word] for word in shared[item]), item.id

    chosen = set()
    for item in sorted(lines, key=rank, reverse=True):
        if (cost := size(lines[item])) <= limit:
            chosen.add(item.id)
            limit -= cost
    return [item for item in lines if item.id in chosen]


def decode(answer: str) -> dict[str, Any]:
    """The JSON object in `answer`. A server that applies no grammar may put a fence or a remark around it."""
    try:
        return msgspec.json.decode(answer[max(answer.find("{"), 0) : answer.rfind("}") + 1], type=dict[str, Any])
    except (msgspec.DecodeError, RecursionError, UnicodeError):
        raise unreadable() from None


def unreadable() -> ModelError:
    return ModelError(
        "The state model's answer was not the JSON that was asked for.",
        "Try `langquant retry`, another `state_model=`, or `updater='rules'`.",
    )


def uncut(text: str, limit: int) -> str:
    """`text` without a last sentence that the grammar cut at `limit` characters. A copy of "..." gives nothing."""
    if not text.strip(" .…"):
        return ""
    if len(text) != limit or text.endswith((".", "。")):
        return text
    whole = sentences.spans(text)[:-1]
    return text[: whole[-1][1]] if whole else ""


def closed(**properties: dict[str, Any]) -> dict[str, Any]:
    """The schema of an object with exactly these keys, in this order."""
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def _parts(line: str, limit: int) -> Iterator[str]:
    """`line` in parts of at most `limit` tokens, cut after a sentence where one ends near the limit."""
    start = 0
    while start < len(line):
        part = line[start : start + limit * 4]
        while size(part) > limit and len(part) > 1:
            part = part[: len(part) * 9 // 10]
        if start + len(part) < len(line):
            cuts = (part.rfind(stop, len(part) // 2) for stop in (". ", "。", " "))
            part = part[: next((at + 1 for at in cuts if at >= 0), len(part))]
        start += len(part)
        yield part.strip()
