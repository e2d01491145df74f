"""What most formats share: content that is a string or a list of typed blocks, and tools' calls and results."""

import json
import re
from typing import Any

from msgspec import Struct

from langquant.text import storable
from langquant_replay.importing.chat import MEDIA, OTHER, REASONING, TOOL, Chat

_TEXT = ("text", "input_text", "output_text", "refusal")
#: Block types are many and keep growing, so they are sorted by a word in their name.
_KINDS = {
    TOOL: ("tool", "function"),
    REASONING: ("thinking", "reasoning"),
    MEDIA: ("image", "audio", "video", "file", "document"),
}
#: In a result, only these types are blocks. Any other object with a `type` is the tool's data.
_RESULT_TEXT = (*_TEXT, "knowledge", "web_search_result")
_RESULT_MEDIA = ("image", "image_url", "input_image", "audio", "input_audio")
#: JSON writers escape all but ASCII, and no search would find "Troms\u00f8".
_ESCAPED = re.compile(r"(?<!\\)(?:\\u(?!00[0-7])[0-9a-fA-F]{4})+")


class Block(Struct):
    type: str = "text"
    text: str | None = None
    refusal: str | None = None
    #: Where LLaMA-Factory puts the text.
    value: Any = None
    id: Any = None
    name: Any = None
    input: Any = None
    tool_use_id: Any = None
    content: Any = None
    is_error: Any = None


Content = str | list[Block | str] | None


def text_of(chat: Chat, content: Content) -> str:
    """The blocks of text, joined. Those of tools go to `chat`, whoever's message holds them. The rest are skipped."""
    if not isinstance(content, list):
        return content or ""
    texts = []
    for block in content:
        if isinstance(block, str):
            texts.append(block)
        elif (kind := block.type.lower()) in _TEXT:
            texts.append(block.text or block.refusal or (block.value if isinstance(block.value, str) else ""))
        elif kind.endswith("tool_use"):
            take_call(chat, block.name, block.input, block.id)
        elif kind.endswith("tool_result"):
            take_result(chat, block.content, block.tool_use_id, block.name)
        else:
            chat.skip(kind_of(kind))
    return "\n\n".join(text for text in texts if text.strip())


def kind_of(block_type: str) -> str:
    return next((kind for kind, words in _KINDS.items() if any(word in block_type.lower() for word in words)), OTHER)


def take_call(chat: Chat, name: Any, arguments: Any, key: Any = None) -> None:
    chat.call(f"{name or 'tool'}({_words(arguments)})", key)


def take_result(chat: Chat, value: Any, key: Any = None, name: Any = None) -> None:
    """`value` is text, a list of blocks, or any JSON at all."""
    texts: list[str] = []
    for part in value if isinstance(value, list) else [value]:
        kind = part.get("type") if isinstance(part, dict) else None
        if kind in _RESULT_MEDIA:
            chat.skip(MEDIA)
        elif kind in _RESULT_TEXT and (said := [part[it] for it in ("title", "url", "text", "value") if part.get(it)]):
            texts += map(_words, said)
        else:
            texts.append(_words(part))
    chat.result("\n".join(texts), key, str(name or ""))


def _words(value: Any) -> str:
    if not isinstance(value, str):
        return "" if value is None else json.dumps(value, ensure_ascii=False)
    if value.lstrip().startswith(("{", "[")):
        return _ESCAPED.sub(lambda found: storable(json.loads(f'"{found[0]}"')), value)
    return value
