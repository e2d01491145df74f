"""OpenAI messages: a list of `{role, content}`, in the order in which they were said."""

from collections.abc import Iterable
from typing import Any

from msgspec import Struct

from langquant_replay.importing.chat import REASONING, Chat, role_of
from langquant_replay.importing.formats.content import Content, take_call, take_result, text_of
from langquant_replay.importing.lazy_json import Record


class _Envelope(Struct):
    role: str
    #: A tool's may be any JSON at all.
    content: Any = None
    name: str | None = None
    tool_calls: list[Any] | None = None
    function_call: Any = None
    tool_call_id: Any = None
    reasoning_content: Any = None
    timestamp: Any = None
    created_at: Any = None


class _Body(Struct):
    content: Content = None


def read(chat: Chat, messages: Iterable[Record]) -> None:
    for record in messages:
        message = record.decode(_Envelope)
        if role_of(message.role) == "call":
            _call(chat, message.content)
        elif role_of(message.role) == "tool":
            take_result(chat, message.content, message.tool_call_id, message.name)
        else:
            calls = [call for call in (*(message.tool_calls or ()), message.function_call) if call]
            chat.skip(REASONING, bool(message.reasoning_content))
            stamp = message.created_at if message.timestamp is None else message.timestamp
            text = text_of(chat, record.decode(_Body).content)
            chat.say(message.role, text, stamp, name=message.name, had_more=bool(calls or message.content))
            for call in calls:
                _call(chat, call)


def _call(chat: Chat, call: Any) -> None:
    function = call.get("function", call) if isinstance(call, dict) else None
    if isinstance(function, dict):
        take_call(chat, function.get("name"), function.get("arguments"), call.get("id"))
    else:
        take_call(chat, None, call)
