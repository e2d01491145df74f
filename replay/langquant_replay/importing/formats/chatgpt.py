"""ChatGPT: a tree of nodes, of which the line from the root to `current_node` is the chat as its user saw it."""

import re
from typing import Any

import msgspec
from msgspec import Struct

from langquant_replay.importing.chat import HIDDEN, MEDIA, OTHER, REASONING, TOOL, Chat, role_of
from langquant_replay.importing.formats.artifacts import Artifacts
from langquant_replay.importing.formats.content import take_call
from langquant_replay.importing.lazy_json import Record

_SPOKEN = ("text", "multimodal_text")
_REASONING = ("thoughts", "reasoning_recap")
_TOOLS = ("execution_output", "system_error", "sonic_webpage", "tether_")
#: The tool behind the canvas. Its changes go to the document that was last made.
_CANVAS = "canmore"

#: The marks that the app shows as links. One of an entity stands for a word of the sentence: its name.
_ENTITY = re.compile('\ue200entity\ue202\\["[^"]{0,80}", ?"([^"]{1,200})"[^\ue200\ue201]*\ue201')
_CITATION = re.compile(" ?(?:【[^【】†]{0,40}†[^【】]*】|\ue200[^\ue200\ue201]*\ue201)|[\ue200-\ue206]")
#: The app fences custom instructions, after a lead-in of its own.
_LEAD_IN = re.compile(r"The user provided [^`]*```(.*)```\s*", re.DOTALL)


class _Author(Struct):
    role: str
    name: str | None = None


class _Part(Struct):
    #: Of the parts that are objects, only the transcription of speech has text.
    text: str | None = None


class _Content(Struct):
    content_type: str = "text"
    parts: list[str | _Part | None] | None = None
    user_profile: str | None = None
    user_instructions: str | None = None
    #: Where code, and the results of the several tools, stand in place of `parts`.
    title: Any = None
    url: Any = None
    text: Any = None
    result: Any = None


class _Update(Struct):
    pattern: str
    replacement: str
    multiple: bool = False


class _Canvas(Struct):
    name: str = ""
    type: str = ""
    content: str = ""
    updates: list[_Update] = []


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
    artifacts = Artifacts()
    for key in chat.active_branch(parents, leaf, stamps):
        _take(chat, messages[key], artifacts)


def _take(chat: Chat, message: _Message, artifacts: Artifacts) -> None:
    content, metadata = message.content or _Content(), message.metadata or _Metadata()
    role, kind = role_of(message.author.role), content.content_type
    if kind == "user_editable_context" or metadata.user_context_message_data:
        custom = metadata.user_context_message_data or _Custom()
        chat.instruct("constraints", custom.about_model_message or _unwrapped(content.user_instructions))
        chat.instruct("facts", custom.about_user_message or _unwrapped(content.user_profile))
    elif kind in _REASONING or message.channel == "analysis":
        chat.skip(REASONING)
    elif role == "assistant" and ((tool := message.recipient or "all") != "all" or kind == "code"):
        if not tool.startswith(_CANVAS):
            take_call(chat, tool, _text(chat, content), _family(tool))
        elif written := _written(_text(chat, content), artifacts):
            chat.say(role, written, message.create_time)
        else:
            chat.skip(TOOL)
    elif role == "tool" or kind.startswith(_TOOLS):
        if not (tool := message.author.name or "").startswith(_CANVAS):
            chat.result(_text(chat, content), _family(tool), tool)
    elif metadata.is_visually_hidden_from_conversation:
        chat.skip(HIDDEN)
    elif kind not in _SPOKEN:
        chat.skip(OTHER)
    else:
        text = _text(chat, content)
        if role == "assistant":
            text = _CITATION.sub("", _ENTITY.sub(r"\1", text))
        had_more = any(isinstance(part, _Part) for part in content.parts or ())
        chat.say(message.author.role, text, message.create_time, had_more=had_more)


def _text(chat: Chat, content: _Content) -> str:
    if not content.parts:
        return "\n".join(it for it in (content.title, content.url, content.text, content.result) if isinstance(it, str))
    texts = [part if isinstance(part, str) else part.text for part in content.parts if part is not None]
    chat.skip(MEDIA, texts.count(None))
    return "\n\n".join(filter(None, texts))


def _family(tool: str) -> str:
    """A call to "web" is answered by "web.run"."""
    return tool.partition(".")[0]


def _written(call: str, artifacts: Artifacts) -> str:
    """The document as the call leaves it. A pattern is never run: it means all, or is read as plain text."""
    try:
        canvas = msgspec.json.decode(call, type=_Canvas)
    except (msgspec.DecodeError, RecursionError):
        return ""
    whole, excerpts = "", []
    if canvas.content:
        whole = artifacts.write("Canvas", canvas.content, canvas.name, canvas.type.removeprefix("code/"))
    for update in canvas.updates:
        old = re.sub(r"\\(\W)", r"\1", update.pattern.replace(r"\n", "\n"))
        if update.pattern.removeprefix("(?s)").strip("^$") in (".*", ".+", r"[\s\S]*"):
            whole = artifacts.write("Canvas", update.replacement)
        elif edited := artifacts.edit("Canvas", old, update.replacement, -1 if update.multiple else 1):
            whole = edited
        else:
            excerpts.append(artifacts.excerpt("Canvas", update.replacement))
    return "\n\n".join(filter(None, (whole, *excerpts)))


def _unwrapped(text: str | None) -> str | None:
    return found[1] if (found := _LEAD_IN.fullmatch(text or "")) else text
