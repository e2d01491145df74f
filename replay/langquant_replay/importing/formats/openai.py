"""OpenAI messages: a list of `{role, content}`, in the order in which they were said."""

from collections.abc import Iterable
from typing import Any

from msgspec import Raw, Struct

from langquant_replay.importing.chat import REASONING, TOOL, Chat, role_of
from langquant_replay.importing.formats.content import Content, text_of
from langquant_replay.importing.lazy_json import Record


class _Envelope(Struct):
    role: str
    tool_calls: list[Raw] | None = None
    function_call: Any = None
    reasoning_content: Any = None
    timestamp: Any = None
    created_at: Any = None


class _Body(Struct):
    content: Content = None


def read(chat: Chat, messages: Iterable[Record]) -> None:
    for record in messages:
        message = record.decode(_Envelope)
        # A tool's result may be any JSON at all.
        if role_of(message.role) == "tool":
            chat.skip(TOOL)
            continue
        content = record.decode(_Body).content
        calls = len(message.tool_calls or ()) + bool(message.function_call)
        chat.skip(TOOL, calls)
        chat.skip(REASONING, bool(message.reasoning_content))
        stamp = message.created_at if message.timestamp is None else message.timestamp
        chat.say(message.role, text_of(chat, content), stamp, had_more=bool(calls or content))
