"""JSON values that stay undecoded until they are wanted. Each knows its place, so every fault is named by it."""

import re
from collections.abc import Iterator
from typing import Any, TypeVar

import msgspec
from msgspec import Raw, Struct

from langquant.errors import LangQuantError

T = TypeVar("T")

_REPAIR = "Repair it there, or export the chat again. It must be JSON or JSON Lines, in UTF-8."
_LINE = re.compile(rb"\S[^\r\n]*")
_SURROGATE = re.compile(rb"\\u[dD][89a-fA-F][0-9a-fA-F]{2}")


class Record(Struct, frozen=True):
    raw: Raw
    #: The file, with the line if it is JSON Lines.
    source: str
    path: str = "$"

    @property
    def is_array(self) -> bool:
        return _initial(self.raw) == "["

    def decode(self, shape: type[T]) -> T:
        try:
            return msgspec.json.decode(self.raw, type=shape)
        except (msgspec.DecodeError, UnicodeError) as error:
            cause, _, inner = str(error).partition(" - at `$")
            raise self.fault(cause, inner.removesuffix("`")) from None
        except RecursionError:
            raise self.fault("It is nested too deeply") from None

    def fields(self) -> dict[str, "Record"]:
        """The members of an object that are not null. Any other value has none."""
        return dict(self.members()) if _initial(self.raw) == "{" else {}

    def members(self) -> Iterator[tuple[str, "Record"]]:
        """As `fields`, of a value that must be an object."""
        members = self.decode(dict[str, Raw]).items()
        return ((key, self._inner(raw, _step(key))) for key, raw in members if _initial(raw) != "n")

    def elements(self) -> Iterator["Record"]:
        return (self._inner(raw, f"[{index}]") for index, raw in enumerate(self.decode(list[Raw])))

    def scalar(self) -> Any:
        """A string or a number. Any other value, or a number too large to hold, is none."""
        try:
            return msgspec.json.decode(self.raw, type=str | int | float)
        except msgspec.DecodeError:
            return None

    def fault(self, cause: str, inner: str = "", hint: str = _REPAIR) -> LangQuantError:
        return LangQuantError(f"{self.source}, at {self.path}{inner}: {cause}.", hint)

    def _inner(self, raw: Raw, step: str) -> "Record":
        return Record(raw, self.source, self.path + step)


def scalar(fields: dict[str, Record], *keys: str) -> Any:
    """The first of `keys` that holds a string or a number."""
    values = (fields[key].scalar() for key in keys if key in fields)
    return next((value for value in values if value not in (None, "")), None)


def values(name: str, data: bytearray) -> list[Record]:
    """The one value of a JSON file, or the lines of a JSON Lines file. They are views of `data`, not copies."""
    if data.startswith(b"\xef\xbb\xbf"):
        data[:3] = b"   "
    _mend_surrogates(data)
    first = _LINE.search(data)
    if first is None:
        raise LangQuantError(f"{name} is empty.", "Export the chat again.")
    try:
        return [Record(_parsed(name, data, 0, len(data)), name)]
    except LangQuantError as whole:
        try:
            _parsed(name, data, *first.span())
        except LangQuantError as alone:
            raise (alone if name.lower().endswith((".jsonl", ".ndjson")) else whole) from None
    lines, number, counted = [], 1, 0
    for line in _LINE.finditer(data):
        number, counted = number + data.count(b"\n", counted, line.start()), line.start()
        lines.append(Record(_parsed(name, data, *line.span()), f"{name}, line {number}"))
    return lines


def _parsed(name: str, data: bytearray, start: int, end: int) -> Raw:
    try:
        return msgspec.json.decode(memoryview(data)[start:end], type=Raw)
    except RecursionError:
        cause, offset = "The JSON is nested too deeply", start
    except msgspec.DecodeError as error:
        if found := re.fullmatch(r"(.*) \(byte (\d+)\)", str(error)):
            cause, offset = found[1], start + int(found[2])
        else:
            cause, offset = "The JSON breaks off before its end", end - 1
    line = data.count(b"\n", 0, offset) + 1
    raise LangQuantError(f"{name}, line {line}: {cause}.", _REPAIR)


def _mend_surrogates(data: bytearray) -> None:
    """Exporters cut emoji in half, and the decoder refuses the file for it. A lone half becomes U+FFFD, in place."""
    paired = -1
    for found in _SURROGATE.finditer(data):
        start, end = found.span()
        if start == paired or _is_escaped(data, start):
            continue
        if data[start + 3] in b"89abAB" and _SURROGATE.match(data, end) and data[end + 3] not in b"89abAB":
            paired = end
        else:
            data[start:end] = rb"\ufffd"


def _is_escaped(data: bytearray, position: int) -> bool:
    start = position
    while start and data[start - 1] == ord("\\"):
        start -= 1
    return (position - start) % 2 == 1


def _initial(raw: Raw) -> str:
    """The first character of a value tells its type."""
    return chr(memoryview(raw)[0])


def _step(key: str) -> str:
    return f".{key}" if key.isidentifier() else f"[{key[:80]!r}]"
