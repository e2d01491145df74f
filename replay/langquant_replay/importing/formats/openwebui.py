"""Open WebUI: a tree of messages under `history`, of which the line to `currentId` is the chat."""

import html
import json
import re
from contextlib import suppress
from typing import Any

from msgspec import Raw, Struct

from langquant_replay.importing.chat import MEDIA, REASONING, Chat, role_of
from langquant_replay.importing.formats.content import Content, kind_of, take_call, take_result, text_of
from langquant_replay.importing.lazy_json import Record, scalar

#: A reply that was stopped may leave its block open.
_DETAILS = re.compile(
    r'<details\s+type="(reasoning|tool_calls|code_interpreter)"([^>]*)>?(.*?)(?:</details>\s*|\Z)', re.DOTALL
)
_ATTRIBUTE = re.compile(r'\b(name|arguments|result|output)="([^"]*)"')
_SUMMARY = re.compile(r"\A\s*<summary>[^<]*</summary>")


class _Output(Struct):
    type: str = "message"
    content: Content = None
    call_id: Any = None
    name: Any = None
    arguments: Any = None
    output: Any = None


class _Message(Struct, rename="camel"):
    role: str
    parent_id: str | None = None
    content: Content = None
    output: list[_Output] | None = None
    files: list[Raw] | None = None
    timestamp: Any = None


def read(chat: Chat, fields: dict[str, Record]) -> None:
    chat.instruct("role", _system_prompt(fields))
    history = fields["history"].fields() if "history" in fields else {}
    tree = {key: it.decode(_Message) for key, it in history["messages"].members()} if "messages" in history else {}
    if tree:
        parents = {key: message.parent_id for key, message in tree.items()}
        stamps = {key: message.timestamp for key, message in tree.items()}
        messages = [tree[key] for key in chat.active_branch(parents, scalar(history, "currentId"), stamps)]
    else:
        messages = fields["messages"].decode(list[_Message]) if "messages" in fields else []
    for message in messages:
        chat.skip(MEDIA, len(message.files or ()))
        had_more = bool(message.content or message.output or message.files)
        chat.say(message.role, _text(chat, message), message.timestamp, had_more=had_more)


def _system_prompt(fields: dict[str, Record]) -> str:
    parameters = fields["params"].fields() if "params" in fields else {}
    return str(scalar(parameters, "system") or scalar(fields, "system") or "")


def _text(chat: Chat, message: _Message) -> str:
    text = text_of(chat, message.content)
    folded = _DETAILS.findall(text) if role_of(message.role) == "assistant" else []
    for kind, attributes, body in folded:
        if kind == "reasoning":
            chat.skip(REASONING)
        else:
            _take_tool(chat, kind, dict(_ATTRIBUTE.findall(attributes)), _SUMMARY.sub("", body))
    if folded:
        text = _DETAILS.sub("", text).strip()
    # `output` is the same reply in parts, so it only adds what `content` lacks.
    outputs = message.output or []
    for output in () if folded else outputs:
        if output.type == "function_call":
            take_call(chat, output.name, output.arguments, output.call_id)
        elif output.type == "function_call_output":
            take_result(chat, output.output, output.call_id)
        elif output.type != "message":
            chat.skip(kind_of(output.type))
    return text or "\n\n".join(text_of(chat, output.content) for output in outputs if output.type == "message")


def _take_tool(chat: Chat, kind: str, given: dict[str, str], body: str) -> None:
    """The body is the code that was run, or in newer versions a function's result."""
    name, ran = html.unescape(given.get("name", kind)), kind == "code_interpreter"
    take_call(chat, name, _unescaped(body if ran else given.get("arguments", "")), name)
    take_result(chat, _unescaped(given.get("output", "") if ran else given.get("result", body)), name)


def _unescaped(value: str) -> str:
    """It is escaped for HTML, and a string is quoted as JSON before that."""
    text = html.unescape(value).strip()
    with suppress(ValueError):
        return str(json.loads(text)) if text.startswith('"') else text
    return text
