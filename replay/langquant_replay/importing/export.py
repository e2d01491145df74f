"""Finds the conversations in an export and picks one. Only the one that is asked for is decoded in full."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from pathlib import Path

from msgspec import Struct

from langquant.errors import LangQuantError
from langquant_replay.importing import files, lazy_json
from langquant_replay.importing.chat import Chat, moment
from langquant_replay.importing.formats import chatgpt, claude, openai, openwebui, sharegpt, sillytavern
from langquant_replay.importing.formats.content import Content, text_of
from langquant_replay.importing.lazy_json import Record, scalar

_FORMATS = "`import` reads OpenAI messages, ShareGPT, and the exports of ChatGPT, Claude, Open WebUI and SillyTavern."
_PICK = "Pick one with `conversation=` and its number, id or title."
#: How many of the conversations that match a pick equally well are named.
_NAMED = 8


class PickError(LangQuantError):
    """The list of the file's conversations would help to pick one."""


class Listed(Struct, frozen=True, kw_only=True):
    number: int
    id: str
    title: str
    format: str
    created: datetime | None
    turns: int
    #: The start of the first message, which is all that tells untitled conversations apart.
    opening: str
    #: Why the conversation cannot be read.
    problem: str


class Found(Struct, frozen=True):
    format: str
    fill: Callable[[Chat], None]
    fields: dict[str, Record] = {}
    #: The title of a chat that is known by its file's name.
    file: str = ""

    @property
    def id(self) -> str:
        found = scalar(self.fields, "id", "conversation_id", "uuid")
        return "" if found is None else str(found)

    @property
    def title(self) -> str:
        return str(scalar(self.fields, "title", "name") or self.file)

    def read(self) -> Chat:
        chat = Chat()
        self.fill(chat)
        if not any(turn.user or turn.assistant for turn in chat.turns):
            chat.skip("tool results", sum(len(turn.tool) for turn in chat.turns))
            chat.turns.clear()
        return chat


def listed(path: Path) -> list[Listed]:
    """A conversation that is damaged is listed with its fault: it does not keep the others from being imported."""
    rows = []
    for number, found in enumerate(conversations(path), 1):
        try:
            turns, problem = found.read().turns, ""
        except LangQuantError as error:
            turns, problem = [], error.message
        created = moment(scalar(found.fields, "create_time", "created_at", "timestamp"))
        rows.append(
            Listed(
                number=number,
                id=found.id,
                title=found.title,
                format=found.format,
                created=created or (turns[0].asked or turns[0].answered if turns else None),
                turns=len(turns),
                opening=next((text for turn in turns for text in (*turn.user, *turn.assistant)), "")[:80],
                problem=problem,
            )
        )
    return rows


def pick(path: Path, wanted: int | str | None) -> Found:
    """By number, id, title or part of a title, in that order. With nothing `wanted`, there must be only one."""
    word = "" if wanted is None else str(wanted).strip()
    best: Found | None = None
    rivals: list[int] = []
    best_rank = number = 0
    for number, found in enumerate(conversations(path), 1):
        if word == str(number):
            return found
        rank = _rank(word, found) if word else 1
        if rank > best_rank:
            best, best_rank, rivals = found, rank, []
        if rank == best_rank:
            rivals.append(number)
    if best and len(rivals) == 1:
        return best
    if not word:
        raise PickError(f"{path} holds {number:,} conversations, and a session is made from one.", _PICK)
    if not best:
        raise PickError(f"No conversation in {path} matches {word[:80]!r}; it holds {number:,}.", _PICK)
    numbers = ", ".join(map(str, rivals[:_NAMED])) + (", …" if len(rivals) > _NAMED else "")
    raise PickError(f"{len(rivals):,} conversations match {word[:80]!r}: numbers {numbers}.", _PICK)


def _rank(word: str, found: Found) -> int:
    title, folded = found.title.strip().casefold(), word.casefold()
    # A mistyped number must not pick a title that happens to hold its digits.
    return 3 if word == found.id else 2 if folded == title else int(folded in title and not word.isdigit())


def conversations(path: Path) -> Iterator[Found]:
    """At least one. A file that cannot be read, among others that can, comes last as a damaged conversation."""
    faults: list[LangQuantError] = []
    found = None
    for file, data in files.parts(path):
        try:
            for found in _in_file(file, data):
                yield found
        except LangQuantError as error:
            faults.append(error)
    if not found:
        raise faults[0] if faults else LangQuantError(f"{path} holds no conversations.", _FORMATS)
    yield from (Found("unknown", functools.partial(_refuse, fault)) for fault in faults)


def _in_file(file: files.File, data: bytearray) -> Iterator[Found]:
    values = lazy_json.values(file.source, data)
    first, entries = _peek(_unwrapped(values[0]) if len(values) == 1 else values)
    if first and (links := first.fields().get("data_files")):
        raise _only_links(file, links)
    if first and sillytavern.opens(first):
        yield Found("SillyTavern", lambda chat: sillytavern.read(chat, entries), file=file.path.stem)
    elif first and _is_message(first):
        yield _flat(entries, {})
    elif first and not _recognised(first):
        raise _unknown(first)
    else:
        yield from (_recognised(it) or Found("unknown", functools.partial(_refuse, _unknown(it))) for it in entries)


def _only_links(file: files.File, links: Record) -> LangQuantError:
    """The links are never shown: each works once, and gives the chats to whoever has it."""
    names = (str(scalar(link.fields(), "filename")) for link in links.elements())
    wanted = ", ".join([name[:80] for name in names if name.startswith("conversations")][:_NAMED])
    return LangQuantError(
        f"{file.source} is the manifest of a Claude export. It holds links to the chats, and not the chats.",
        f"Open it, download {wanted or 'conversations-000.zip'} from the `export_url` beside that name, "
        "and import the zip, or the folder that holds the zips.",
    )


def _unwrapped(top: Record) -> Iterable[Record]:
    """The conversations, or the messages of a single one, that a file's only value holds."""
    if top.is_array:
        return top.elements()
    # ShareGPT calls the messages of one conversation by the name that others give to a list of conversations.
    if (inner := top.fields().get("conversations")) and inner.is_array:
        first, entries = _peek(inner.elements())
        if not first or _recognised(first):
            return entries
    return [top]


def _recognised(record: Record) -> Found | None:
    if record.is_array:
        return _flat(record.elements(), {})
    fields = record.fields()
    if "chat_messages" in fields:
        return Found("Claude", lambda chat: claude.read(chat, record), fields)
    if "chat" in fields or ("history" in fields and not fields["history"].is_array):
        inner = fields["chat"].fields() if "chat" in fields else fields
        return Found("Open WebUI", lambda chat: openwebui.read(chat, inner), inner | fields)
    if "mapping" not in fields and (messages := fields.get("messages") or fields.get("conversations")):
        if messages.is_array:
            return _flat(messages.elements(), fields)
        return Found("unknown", functools.partial(_refuse, _unknown(messages)), fields)
    if fields.keys() & {"mapping", "current_node", "conversation_id", "create_time"}:
        return Found("ChatGPT", lambda chat: chatgpt.read(chat, fields), fields)
    return None


def _flat(entries: Iterable[Record], fields: dict[str, Record]) -> Found:
    first, messages = _peek(entries)
    name, read = ("ShareGPT", sharegpt.read) if first and "from" in first.fields() else ("OpenAI messages", openai.read)

    def fill(chat: Chat) -> None:
        if system := fields.get("system"):
            chat.instruct("role", text_of(chat, system.decode(Content)))  # type: ignore[arg-type]
        read(chat, messages)

    return Found(name, fill, fields)


def _is_message(record: Record) -> bool:
    keys = record.fields().keys()
    return bool(keys & {"role", "from", "content"}) and not keys & {"messages", "conversations"}


def _peek(entries: Iterable[Record]) -> tuple[Record | None, Iterator[Record]]:
    rest = iter(entries)
    first = next(rest, None)
    return first, itertools.chain([first] if first else [], rest)


def _unknown(record: Record) -> LangQuantError:
    return record.fault("Expected a conversation or a list of messages", hint=_FORMATS)


def _refuse(fault: LangQuantError, chat: Chat) -> None:
    raise fault
