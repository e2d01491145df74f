"""The saved state: one flat JSON object of twelve keys, which the original LangQuant reads and writes too."""

import json
import os
from collections import Counter
from pathlib import Path
from typing import Annotated, Any

import msgspec

from langquant.downloads import PathLike, writing
from langquant.errors import LangQuantError
from langquant.state import HEADER_FIELDS, LIST_FIELDS, State
from langquant.text import storable

Document = dict[str, Any]

LARGEST_FILE = 16 * 2**20

_TYPES: dict[str, Any] = {
    **dict.fromkeys(HEADER_FIELDS, str),
    **dict.fromkeys(LIST_FIELDS, list[str]),
    "vocabulary": dict[str, str],
    "turn": Annotated[int, msgspec.Meta(ge=0, le=999_999_999)],
}


def empty(own_fields: tuple[str, ...] = ()) -> Document:
    lists: Document = {field: [] for field in (*LIST_FIELDS, *own_fields)}
    return {**dict.fromkeys(HEADER_FIELDS, ""), **lists, "vocabulary": {}, "turn": 0}


def document_of(state: State, own_fields: tuple[str, ...] = ()) -> Document:
    """The lasting items of `state`. The user's own fields are no part of a saved state, and come only if named."""
    document: Document = empty(own_fields) | {"turn": state.turn}
    for item in state.items:
        if item.expires is not None or item.field not in document:
            continue
        if item.field in HEADER_FIELDS:
            document[item.field] = item.text
        elif item.field == "vocabulary":
            document["vocabulary"][item.term] = item.text
        else:
            document[item.field].append(item.text)
    return document


def checked(data: object, what: str, own_fields: tuple[str, ...] = ()) -> Document:
    """`data` with its missing keys filled in, or an error that names the first fault by its path."""
    types = _TYPES | dict.fromkeys(own_fields, list[str])
    if not isinstance(data, dict):
        raise LangQuantError(f"{what} is not a JSON object.", "`save_state()` gives a state as an example.")
    document = empty(own_fields)
    for key, value in data.items():
        path = f"$.{storable(key)[:60]}"
        if key not in types:
            raise LangQuantError(f"{what} has an unknown key at `{path}`.", f"The keys are {', '.join(types)}.")
        if key == "vocabulary" and isinstance(value, dict):
            value = {storable(term) if isinstance(term, str) else term: meaning for term, meaning in value.items()}
            path += next((f".{term}"[:60] for term, meaning in value.items() if not isinstance(meaning, str)), "")
        try:
            document[key] = msgspec.convert(value, types[key])
        except msgspec.ValidationError as error:
            fault, _, place = str(error).partition(" - at `$")
            place = place.rstrip("`").replace("[...]", "")
            raise LangQuantError(f"{what} is wrong at `{path}{place}`: {fault}.", "Correct it and try again.") from None
    return document


def parse(data: bytes, what: str, own_fields: tuple[str, ...] = ()) -> Document:
    if len(data) > LARGEST_FILE:
        raise LangQuantError(f"{what} is over {LARGEST_FILE >> 20} MB, too large for a state.", "Check the path.")

    def unique(pairs: list[tuple[str, Any]]) -> Document:
        if twice := [key for key, count in Counter(key for key, _ in pairs).items() if count > 1]:
            raise LangQuantError(f"{what} has the key `{storable(twice[0])[:60]}` twice.", "Merge the two.")
        return dict(pairs)

    try:
        return checked(json.loads(data, object_pairs_hook=unique), what, own_fields)
    except RecursionError:
        raise LangQuantError(f"{what} is nested too deeply to be a state.", "Check the path.") from None
    except UnicodeDecodeError as error:
        raise LangQuantError(f"{what} is not UTF-8 text (byte {error.start}).", "Save it as UTF-8.") from None
    except ValueError as error:
        raise LangQuantError(f"{what} is not valid JSON: {error}.", "Correct it and try again.") from None


def read(path: PathLike) -> Document:
    try:
        with Path(os.path.expanduser(path)).open("rb") as file:
            return parse(file.read(LARGEST_FILE + 1), str(path))
    except OSError as error:
        raise LangQuantError(f"Cannot read {path}: {error.strerror}.", "Check the path.") from error


def dumps(document: Document) -> str:
    return json.dumps(document, indent=2, ensure_ascii=False) + "\n"


def write_atomically(path: PathLike, text: str) -> None:
    """The file is the old one or the new one, never a part of either."""
    try:
        with writing(Path(os.path.expanduser(path)).resolve(), make_folder=False) as partial:
            partial.write_text(text, "utf-8")
    except OSError as error:
        raise LangQuantError(f"Cannot write {path}: {error.strerror}.", "Choose another path.") from error
