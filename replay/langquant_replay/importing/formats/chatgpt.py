"""ChatGPT: a tree of nodes, of which the line from the root to `current_node` is the chat as its user saw it."""

import re
from typing import Any

from msgspec import Struct

from langquant_replay.importing.chat import HIDDEN, MEDIA, OTHER, REASONING, TOOL, Chat, role_of
from langquant_replay.importing.lazy_json import Record

_SPOKEN = ("text", "multimodal_text")
_REASONING = ("thoughts", "reasoning_recap")
_TOOLS = ("code", "execution_output", "system_error", "sonic_webpage", "tether_")

#: The marks that the app shows as links. One of an entity stands for a word of the sentence: its name.
_ENTITY = re.compile('\ue200entity\ue202\\["[^"]{0,80}", ?"([^"]{1,200})"[^\ue200\ue201]*\ue201')
_CITATION = re.compile(" ?(?:【[^【】†]{0,40}†[^【】]*】|\ue200[^\ue200\ue201]*\ue201)|[\ue200-\ue206]")
#: The app fences custom instructions, after a lead-in of its own.
_LEAD_IN = re.compile(r"The user provided [^`]*```(.*)```\s*", re.DOTALL)


class _Author(Struct):
    role: str


class _Part(Struct):
    #: Of the parts that are objects, only the transcription of speech has text.
    text: str | None = None


class _Content(Struct):
    content_type: str = "text"
    parts: list[str | _Part | None] | None = None
    user_profile: str | None = None
    user_instructions: str | None = None


class _Custom(Struct):
    about_user_message: str | None = None
    about_model_message: str | None = None


class _Metadata(Struct):
    is_visually_hidden_from_conversation: bool | None = None
    user_context_message_data: _Custom | None = None


class _Message(Struct):
    author: _Author
    content: _Content | None = None
    metadata: _Metadata | None = None
    recipient: str | None = None
    channel: str | None = None
    create_time: Any = None


class _Node(Struct):
    parent: str | None = None
    message: _Message | None = None


def read(chat: Chat, fields: dict[str, Record]) -> None:
    nodes = {key: node.decode(_Node) for key, node in fields["mapping"].members()} if "mapping" in fields else {}
    messages = {key: node.message for key, node in nodes.items() if node.message}
    parents = {key: node.parent for key, node in nodes.items()}
    stamps = {key: message.create_time for key, message in messages.items()}
    leaf = fields["current_node"].scalar() if "current_node" in fields else None
    for key in chat.active_branch(parents, leaf, stamps):
        _take(chat, messages[key])


def _take(chat: Chat, message: _Message) -> None:
    content, metadata = message.content or _Content(), message.metadata or _Metadata()
    role, kind = role_of(message.author.role), content.content_type
    if kind == "user_editable_context" or metadata.user_context_message_data:
        custom = metadata.user_context_message_data or _Custom()
        chat.instruct("constraints", custom.about_model_message or _unwrapped(content.user_instructions))
        chat.instruct("facts", custom.about_user_message or _unwrapped(content.user_profile))
    elif kind in _REASONING or message.channel == "analysis":
        chat.skip(REASONING)
    elif role == "tool" or kind.startswith(_TOOLS) or (role == "assistant" and message.recipient not in ("all", None)):
        chat.skip(TOOL)
    elif metadata.is_visually_hidden_from_conversation:
        chat.skip(HIDDEN)
    elif kind not in _SPOKEN:
        chat.skip(OTHER)
    else:
        texts = [part if isinstance(part, str) else part.text for part in content.parts or () if part is not None]
        chat.skip(MEDIA, texts.count(None))
        text = "\n\n".join(filter(None, texts))
        if role == "assistant":
            text = _CITATION.sub("", _ENTITY.sub(r"\1", text))
        chat.say(message.author.role, text, message.create_time, had_more=None in texts)


def _unwrapped(text: str | None) -> str | None:
    return found[1] if (found := _LEAD_IN.fullmatch(text or "")) else text
