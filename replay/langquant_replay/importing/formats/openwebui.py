"""Open WebUI: a tree of messages under `history`, of which the line to `currentId` is the chat."""

import re
from typing import Any

from msgspec import Raw, Struct

from langquant_replay.importing.chat import MEDIA, REASONING, TOOL, Chat, role_of
from langquant_replay.importing.formats.content import Content, kind_of, text_of
from langquant_replay.importing.lazy_json import Record, scalar

#: A reply that was stopped may leave its block open.
_DETAILS = re.compile(r'<details\s+type="(reasoning|tool_calls|code_interpreter)".*?(?:</details>\s*|\Z)', re.DOTALL)


class _Output(Struct):
    type: str = "message"
    content: Content = None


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
    for kind in folded:
        chat.skip(REASONING if kind == "reasoning" else TOOL)
    if folded:
        text = _DETAILS.sub("", text).strip()
    # `output` is the same reply in parts, so it only adds what `content` lacks.
    outputs = message.output or []
    for output in outputs:
        if output.type != "message" and not folded:
            chat.skip(kind_of(output.type))
    return text or "\n\n".join(text_of(chat, output.content) for output in outputs if output.type == "message")
