"""Claude: a list of messages, which in newer exports holds every branch, linked by parent."""

import re
from typing import Any

from msgspec import Raw, Struct

from langquant_replay.importing.chat import MEDIA, OTHER, Chat
from langquant_replay.importing.formats.content import Content, text_of
from langquant_replay.importing.lazy_json import Record

#: What stands in `text` for a block that the exporter could not show.
_PLACEHOLDER = re.compile(r"(?:```\n)?This block is not supported on your current device yet\.(?:\n```)?")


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
    for message in messages:
        chat.say(message.sender, _text(chat, message), message.created_at, had_more=bool(message.content))


def _text(chat: Chat, message: _Message) -> str:
    # Beside blocks, `text` repeats them with the thinking mixed in.
    if message.content:
        text = text_of(chat, message.content)
    else:
        text, placeholders = _PLACEHOLDER.subn("", message.text or "")
        chat.skip(OTHER, placeholders)
        text = text.strip() if placeholders else text
    attachments = message.attachments or []
    quoted = [_quoted(it.file_name, it.extracted_content) for it in attachments if it.extracted_content]
    chat.skip(MEDIA, len(message.files or ()) + len(attachments) - len(quoted))
    return "\n\n".join(filter(None, [text, *quoted]))


def _quoted(name: str | None, content: str) -> str:
    """Fenced, so that an updater takes it for something the user handed over, not for the user's own word."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", content))])
    return f"{name or 'Attachment'}:\n{fence}\n{content}\n{fence}"
