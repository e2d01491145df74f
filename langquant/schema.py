"""Reads the list fields of the user's own from a TOML file. A field that is read can never pass for a built-in one."""

import re
import tomllib
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from langquant.errors import LangQuantError
from langquant.state import BUILTIN_FIELDS, Field

MAX_BYTES = 64 * 1024
#: Every field and its description go into each of the state model's prompts.
MAX_FIELDS = 16
MAX_DESCRIPTION = 200

_NAME = re.compile(r"[a-z][a-z0-9]*(?:_[a-z0-9]+)*")
_MAX_NAME = 32
# A field's name becomes its label and its heading, and is a word in the model's answers.
_TAKEN = frozenset(
    (
        *BUILTIN_FIELDS,
        *("turn", "session_turn", "identity", "current_goal", "known_facts", "outdated", "system", "assistant"),
        *(
            "task",
            "decided",
            "user",
            "user_gave",
            "rule",
            "open",
            "unsure",
            "term",
            "fact",
            "unconfirmed",
            "unverified",
        ),
    )
)
_ASSISTANTS_LABEL = re.compile(r"your?(?:_|$)")
_EXAMPLE = 'Write each field as a [[fields]] table with name = "risks", description = "..." and, if wanted, rank = 2.'


class _Entry(Struct, forbid_unknown_fields=True):
    name: str
    description: Annotated[str, Meta(min_length=1, max_length=MAX_DESCRIPTION)]
    rank: Annotated[int, Meta(ge=0, le=100)] = 1


class _File(Struct, forbid_unknown_fields=True):
    fields: Annotated[list[_Entry], Meta(min_length=1, max_length=MAX_FIELDS)]


def read_schema(path: str | Path) -> tuple[Field, ...]:
    try:
        entries = msgspec.convert(tomllib.loads(_text(Path(path))), _File).fields
    except (ValueError, RecursionError) as error:
        cause = "it is nested too deeply" if isinstance(error, RecursionError) else error
        raise LangQuantError(f"{path} is not a schema: {cause}.", _EXAMPLE) from None
    names: list[str] = []
    for number, entry in enumerate(entries):
        if fault := _fault(entry.name, names):
            raise LangQuantError(f"{path} is not a schema: `$.fields[{number}].name` {fault}.", "Choose another name.")
        names.append(entry.name)
    return tuple(Field(entry.name, " ".join(entry.description.split()), entry.rank) for entry in entries)


def _text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise LangQuantError(f"{path} could not be read: {error.strerror}.", "Check the path after --schema.") from None
    if len(data) > MAX_BYTES:
        raise LangQuantError(f"{path} is over {MAX_BYTES // 1024} kB, too large for a schema.", _EXAMPLE)
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise LangQuantError(f"{path} is not UTF-8 text.", "Save it as UTF-8, as TOML requires.") from None


def _fault(name: str, earlier: list[str]) -> str:
    if len(name) > _MAX_NAME or not _NAME.fullmatch(name):
        return f"must be up to {_MAX_NAME} lower-case letters, digits and single underscores, starting with a letter"
    if name in _TAKEN or _ASSISTANTS_LABEL.match(name):
        return f"is {name!r}, which a built-in field or a label has"
    return f"is {name!r} a second time" if name in earlier else ""
