"""Claude: a list of messages, which in newer exports holds every branch, linked by parent."""

import re
from pathlib import PurePosixPath
from typing import Any

from msgspec import Raw, Struct

from langquant_replay.importing.chat import MEDIA, OTHER, REASONING, TOOL, Chat, role_of
from langquant_replay.importing.formats.artifacts import Artifacts, fenced
from langquant_replay.importing.formats.content import Block, Content, text_of
from langquant_replay.importing.lazy_json import Record

#: What stands in `text` for a block that the exporter could not show.
_PLACEHOLDER = re.compile(r"(?:```\n)?This block is not supported on your current device yet\.(?:\n```)?")
#: The tools that write and change artifacts. Their results say only whether that worked.
_WRITERS = ("artifacts", "create_file", "str_replace")
#: Before there were such tools, an artifact and the thought before it were tags in the text.
_TAGGED = re.compile(r"<antArtifact\b([^<>]*)>(.*?)(?:</antArtifact>|\Z)", re.DOTALL)
_THOUGHT = re.compile(r"<antThinking>.*?(?:</antThinking>\s*|\Z)", re.DOTALL)
_ATTRIBUTE = re.compile(r'\b(identifier|title|language|type)="([^"]*)"')


class _Attachment(Struct):
    file_name: str | None = None
    extracted_content: str | None = None


class _Message(Struct):
    sender: str
    uuid: str | None = None
    parent_message_uuid: str | None = None
    text: str | None = None
    content: Content = None
    created_at: Any = None
    attachments: list[_Attachment] | None = None
    files: list[Raw] | None = None


class _Conversation(Struct):
    chat_messages: list[_Message] | None = None
    current_leaf_message_uuid: str | None = None


def read(chat: Chat, record: Record) -> None:
    conversation = record.decode(_Conversation)
    messages = conversation.chat_messages or []
    if any(message.parent_message_uuid for message in messages):
        by_id = {message.uuid or str(index): message for index, message in enumerate(messages)}
        # In a chat begun before messages had parents, each of the old ones follows the one before it.
        before = dict(zip(by_id, [None, *by_id], strict=False))
        parents = {key: message.parent_message_uuid or before[key] for key, message in by_id.items()}
        stamps = {key: message.created_at for key, message in by_id.items()}
        messages = [by_id[key] for key in chat.active_branch(parents, conversation.current_leaf_message_uuid, stamps)]
    artifacts = Artifacts()
    for message in messages:
        chat.say(message.sender, _text(chat, message, artifacts), message.created_at, had_more=bool(message.content))


def _text(chat: Chat, message: _Message, artifacts: Artifacts) -> str:
    # Beside blocks, `text` repeats them with the thinking mixed in.
    if content := message.content:
        text = content if isinstance(content, str) else text_of(chat, _with_artifacts(chat, content, artifacts))
    else:
        text, placeholders = _PLACEHOLDER.subn("", message.text or "")
        chat.skip(OTHER, placeholders)
        text = text.strip() if placeholders else text
    if role_of(message.sender) == "assistant":
        text, thoughts = _THOUGHT.subn("", text)
        chat.skip(REASONING, thoughts)
        text = _TAGGED.sub(lambda tag: _untagged(tag, artifacts), text)
    attachments = message.attachments or []
    quoted = [fenced(it.file_name or "Attachment", it.extracted_content) for it in attachments if it.extracted_content]
    chat.skip(MEDIA, len(message.files or ()) + len(attachments) - len(quoted))
    return "\n\n".join(filter(None, [text, *quoted]))


def _with_artifacts(chat: Chat, blocks: list[Block | str], artifacts: Artifacts) -> list[Block | str]:
    """Each artifact stands once in a reply, as and where its last change left it."""
    shown: dict[int | str, Block | str] = {}
    for at, block in enumerate(blocks):
        if not (isinstance(block, Block) and block.name in _WRITERS):
            shown[at] = block
        elif block.type == "tool_use" and isinstance(block.input, dict):
            given = {name: value for name, value in block.input.items() if isinstance(value, str)}
            key, new = given.get("id") or given.get("path") or "Artifact", given.get("new_str", "")
            if any(isinstance(it, Block) and it.is_error for it in blocks[at + 1 : at + 2]):
                chat.skip(TOOL)
            elif whole := _changed(key, given, artifacts):
                shown.pop(key, None)
                shown[key] = whole
            else:
                shown[at] = artifacts.excerpt(key, new)
    return list(shown.values())


def _untagged(tag: re.Match[str], artifacts: Artifacts) -> str:
    given = dict(_ATTRIBUTE.findall(tag[1]))
    block = _changed(given.get("identifier", "Artifact"), given | {"content": tag[2]}, artifacts) or ""
    return block if tag.string[tag.start() - 1 : tag.start()] in ("", "\n") else f"\n\n{block}"


def _changed(key: str, given: dict[str, str], artifacts: Artifacts) -> str | None:
    if text := given.get("content") or given.get("file_text"):
        path = PurePosixPath(given.get("path", ""))
        # A type is "text/markdown", "application/vnd.ant.react" or the like.
        language = given.get("language") or path.suffix[1:] or re.split("[/.]", given.get("type", ""))[-1]
        return artifacts.write(key, text, given.get("title") or path.name, language)
    return artifacts.edit(key, given.get("old_str", ""), given.get("new_str", ""))
