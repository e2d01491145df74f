"""Turns what the user asked for, in choices and in a schema file, into a session's settings."""

import math
import os
import re
import tomllib
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from langquant.errors import LangQuantError
from langquant.models import is_embedded, is_ollama
from langquant.state import BUILTIN_FIELDS, DEFAULT_UPDATER, Field, Settings
from langquant.state import DEFAULT_MODEL as DEFAULT_MODEL
from langquant.state import DEFAULT_STATE_MODEL as DEFAULT_STATE_MODEL
from langquant.state import ESTIMATE as ESTIMATE
from langquant.state import default_recall as default_recall
from langquant.tokens import named_counter
from langquant.updaters import load_updater

#: What `--embedded` stands for: a starter that needs no server.
EMBEDDED = {"model": "hf:HuggingFaceTB/SmolLM2-1.7B-Instruct", "updater": DEFAULT_UPDATER, "budget": 1500}

_LIMITS = {
    "budget": (1, 10**7),
    "recall": (0, 10**7),
    "num_ctx": (0, 10**7),
    "temperature": (0, 2),
    "seed": (0, 2**31 - 1),
}

# Limits on a schema, the TOML file that lists fields of the user's own.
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


def chosen(current: Settings | None, choices: dict[str, Any]) -> Settings:
    """`current`, or the defaults for a new session, with every choice that is not `None`."""
    choices = {name: value for name, value in choices.items() if value is not None}
    base = current or Settings()
    for name in ("model", "state_model"):
        spec = choices.get(name)
        if spec == "":
            raise LangQuantError(f"The {name}'s name is empty.", "Give one such as qwen3.5:9b, or leave it out.")
        if isinstance(spec, str) and is_embedded(spec) and not spec.startswith("hf:"):
            # The session will be resumed from other folders.
            choices[name] = str(Path(os.path.expanduser(spec)).absolute())
    for name, (least, most) in _LIMITS.items():
        value = choices.get(name)
        if isinstance(value, int | float) and (math.isnan(value) or not least <= value <= most):
            raise LangQuantError(f"The {name} cannot be {value}.", f"Give a number from {least} to {most}.")
    try:
        settings = msgspec.convert(msgspec.to_builtins(replace(base, **choices)), Settings)
        msgspec.json.encode(settings)
    except (msgspec.ValidationError, TypeError, UnicodeError) as error:
        raise LangQuantError(
            f"A setting is wrong: {error}.",
            "Counts are whole numbers, names are text, and a layout is journal or sections.",
        ) from None
    if "recall" not in choices and (current is None or base.recall == default_recall(base.budget)):
        settings = replace(settings, recall=default_recall(settings.budget))
    if "state_model" not in choices and settings.model != base.model:
        # Somebody who names another kind of server has no Ollama to run the default state model on.
        follows = base.state_model == (DEFAULT_STATE_MODEL if is_ollama(base.model) else base.model)
        if follows:
            state_model = DEFAULT_STATE_MODEL if is_ollama(settings.model) else settings.model
            settings = replace(settings, state_model=state_model)
    if current is None and "updater" not in choices:
        settings = replace(settings, updater="select" if "state_model" in choices else DEFAULT_UPDATER)
    if "updater" in choices:
        load_updater(settings.updater)
    if choices.get("tokenizer"):
        settings = replace(settings, counter=named_counter(settings.tokenizer).name)
    return settings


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
        raise LangQuantError(
            f"{path} could not be read: {error.strerror}.", "Check the path given to `schema=`."
        ) from None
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
