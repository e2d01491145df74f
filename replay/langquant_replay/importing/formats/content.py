"""The text of a message whose content is a string or a list of typed blocks, as in most formats."""

from typing import Any

from msgspec import Struct

from langquant_replay.importing.chat import MEDIA, OTHER, REASONING, TOOL, Chat

_TEXT = ("text", "input_text", "output_text", "refusal")
#: Block types are many and keep growing, so they are sorted by a word in their name.
_KINDS = {
    TOOL: ("tool", "function"),
    REASONING: ("thinking", "reasoning"),
    MEDIA: ("image", "audio", "video", "file", "document"),
}


class Block(Struct):
    type: str = "text"
    text: str | None = None
    refusal: str | None = None
    #: Where LLaMA-Factory puts the text.
    value: Any = None


Content = str | list[Block | str] | None


def text_of(chat: Chat, content: Content) -> str:
    """The blocks of text, joined. The others are counted as skipped."""
    if not isinstance(content, list):
        return content or ""
    texts = []
    for block in content:
        if isinstance(block, str):
            texts.append(block)
        elif block.type.lower() in _TEXT:
            texts.append(block.text or block.refusal or (block.value if isinstance(block.value, str) else ""))
        else:
            chat.skip(kind_of(block.type))
    return "\n\n".join(text for text in texts if text.strip())


def kind_of(block_type: str) -> str:
    return next((kind for kind, words in _KINDS.items() if any(word in block_type.lower() for word in words)), OTHER)
