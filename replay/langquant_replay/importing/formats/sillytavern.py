"""SillyTavern: a header and then a line for each message, whose `mes` is the swipe that was chosen."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from typing import Any

from msgspec import Raw, Struct

from langquant_replay.importing.chat import BRANCHES, HIDDEN, MEDIA, REASONING, Chat
from langquant_replay.importing.formats.content import take_call, take_result
from langquant_replay.importing.lazy_json import Record, scalar

#: Beside ISO 8601 and milliseconds, it has written "2025-3-10 @12h 00m 05s 120ms" and "March 10, 2025 12:00pm".
_NUMERIC = re.compile(r"(\d{4})-(\d\d?)-(\d\d?) ?@(\d\d?)h ?(\d\d?)m ?(\d\d?)s")
_WORDED = "%B %d, %Y %I:%M%p"


class _Invocation(Struct):
    name: str = ""
    parameters: Any = None
    result: Any = None


class _Extra(Struct):
    reasoning: Any = None
    tool_invocations: list[_Invocation] | None = None
    image: Any = None
    file: Any = None
    media: list[Raw] | None = None
    files: list[Raw] | None = None


class _Message(Struct):
    mes: str | None
    name: str | None = None
    is_user: bool | None = None
    #: Set on whatever is kept from the model: the app's notices, comments, and messages that the user has hidden.
    is_system: bool | None = None
    send_date: Any = None
    swipes: list[Raw] | None = None
    extra: _Extra | None = None


def opens(record: Record) -> bool:
    """Whether a chat starts with this line. The group chats of older versions have no header."""
    keys = record.fields().keys()
    return "chat_metadata" in keys or keys >= {"user_name", "character_name"} or keys >= {"mes", "is_user"}


def read(chat: Chat, lines: Iterable[Record]) -> None:
    for number, line in enumerate(lines):
        if number or "mes" in (header := line.fields()):
            _take(chat, line.decode(_Message))
        elif metadata := header.get("chat_metadata"):
            chat.instruct("constraints", str(scalar(metadata.fields(), "note_prompt") or ""))


def _take(chat: Chat, message: _Message) -> None:
    extra = message.extra or _Extra()
    if extra.tool_invocations:
        for it in extra.tool_invocations:
            take_call(chat, it.name, it.parameters)
            take_result(chat, it.result)
    elif message.is_system:
        chat.skip(HIDDEN)
    else:
        media = len(extra.media or ()) + len(extra.files or ()) or bool(extra.image) + bool(extra.file)
        chat.skip(MEDIA, media)
        chat.skip(REASONING, bool(extra.reasoning))
        chat.skip(BRANCHES, len((message.swipes or [])[1:]))
        role = "user" if message.is_user else "assistant"
        chat.say(role, message.mes or "", _stamp(message.send_date), name=message.name, had_more=bool(media))


def _stamp(sent: Any) -> Any:
    if isinstance(sent, str):
        if found := _NUMERIC.match(sent):
            return "{}-{:0>2}-{:0>2}T{:0>2}:{:0>2}:{:0>2}".format(*found.groups())
        with suppress(ValueError):
            return datetime.strptime(sent, _WORDED).isoformat()
    return sent
