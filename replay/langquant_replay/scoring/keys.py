"""Reads the answer key of one session: from a case file, from a JSON list of keys, or from one key a line."""

import json
import os
import re
from collections.abc import Container, Iterator
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec import Struct

from langquant.errors import LangQuantError
from langquant.text import storable
from langquant_replay.scoring.fidelity import Key

#: The largest case files, with thousands of turns, take a few MB.
LARGEST_FILE = 64 * 2**20

_HINT = 'Give a case file, or a list such as [{"turn": 4, "live": ["17 May"], "superseded": ["3 May"]}].'
_NOT_BLANK = re.compile(r"\S")

_T = TypeVar("_T")


class _Turn(Struct):
    user: str = ""


class _Case(Struct):
    """As much of a case as it takes to recognise its conversation."""

    keys: list[Key]
    id: str = ""
    turns: tuple[_Turn, ...] = ()


def read_keys(path: Path, session: str, messages: Container[str]) -> list[Key]:
    """Of several cases, the one named as the `session` is, or else the one whose turns are among its `messages`."""
    records = list(_records(path))
    if any(isinstance(found, dict) and "keys" in found for _, found in records):
        keys = _own([_converted(found, _Case, place) for place, found in records], path, session, messages).keys
    else:
        keys = [_converted(found, Key, place) for place, found in records]
    if not keys:
        raise LangQuantError(f"{path} has no keys.", _HINT)
    for key in keys:
        if not key.live or not all(value.strip() for value in (*key.live, *key.superseded)):
            raise LangQuantError(f"In {path}, the key of turn {key.turn} lacks a value or has an empty one.", _HINT)
    return [Key(key.turn, _spellings(key.live), _spellings(key.superseded), key.question) for key in keys]


def _spellings(values: tuple[str, ...]) -> tuple[str, ...]:
    """A stray or non-breaking space in a key would otherwise fail it without a word."""
    return tuple(dict.fromkeys((*values, *(" ".join(value.split()) for value in values))))


def _own(cases: list[_Case], path: Path, session: str, messages: Container[str]) -> _Case:
    if len(cases) == 1:
        return cases[0]
    found = [case for case in cases if case.id == session] or [
        case for case in cases if case.turns and all(turn.user in messages for turn in case.turns)
    ]
    if len(found) != 1:
        raise LangQuantError(
            f"{path} has {len(cases)} cases, and {len(found) or 'none'} of them could be the session '{session}'.",
            "Give a file with only its case, or name the session after the case's id.",
        )
    return found[0]


def _records(path: Path) -> Iterator[tuple[str, object]]:
    """Each JSON value in the file, or each member of it if it is a list, with its place."""
    try:
        with Path(os.path.expanduser(path)).open(encoding="utf-8-sig") as file:
            text = file.read(LARGEST_FILE + 1)
        if len(text) > LARGEST_FILE:
            raise LangQuantError(f"{path} is over {LARGEST_FILE >> 20} MB, too large for an answer key.", _HINT)
        decoder, end, counted, line = json.JSONDecoder(), 0, 0, 1
        while start := _NOT_BLANK.search(text, end):
            line, counted = line + text.count("\n", counted, start.start()), start.start()
            found, end = decoder.raw_decode(text, start.start())
            if isinstance(found, list):
                yield from ((f"{path}, entry {number}", member) for number, member in enumerate(found, 1))
            else:
                yield f"{path}, line {line}", found
    except OSError as error:
        raise LangQuantError(f"Cannot read {path}: {error.strerror}.", "Check the path.") from error
    except UnicodeDecodeError:
        raise LangQuantError(f"{path} is not UTF-8 text.", "Save it as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        raise LangQuantError(f"{path} is not valid JSON: {error}.", _HINT) from None


def _converted(found: object, kind: type[_T], place: str) -> _T:
    try:
        return msgspec.convert(found, kind)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise LangQuantError(f"{place} is wrong: {storable(str(error))}.", _HINT) from None
