"""Counters made from real tokenizers. Each is kept in the cache, where its name finds it again with no server.

A name is `LABEL@DIGEST`. The label is for people; only the digest, of the tokenizer's content, becomes part of a path.
"""

import contextlib
import functools
import hashlib
import os
import re
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, cast

import msgspec
from tokenizers import Tokenizer

from langquant import downloads
from langquant._version import __version__
from langquant.downloads import cached, writing
from langquant.errors import LangQuantError
from langquant.text import storable
from langquant.tokens import gguf, quick
from langquant.tokens.counter import Counter

_NAME = re.compile(r"[\w.:/-]{1,80}@([0-9a-f]{16})", re.ASCII)
_REPO = re.compile(r"\w[\w.-]*(/[\w.-]+)?", re.ASCII)

#: The largest tokenizers published, with a quarter of a million tokens, take about 35 MB.
_MAX_FILE_BYTES = 128 * 2**20

#: The splitting patterns overflow their stack on a million blanks in a row, so a longer text is counted in slices.
_SLICE = 100_000
#: Cutting a word in two changes its count by a token or two, in either direction.
_TOKENS_PER_CUT = 4

#: Counting this many characters without compiling the tokenizer takes about as long as compiling it.
_QUICK_CHARACTERS = 200_000

_HINT = "Give `tokenizer=` the path of a tokenizer.json, or a Hugging Face name such as OWNER/REPO."


class _Count:
    """A class and not a closure, so that a counter can be pickled."""

    def __init__(self, content: bytes, table: quick.Table | None = None) -> None:
        self._content = content
        self._quick = quick.QuickCount(table) if table else None
        self._characters = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return _Count, (self._content,)

    def __call__(self, text: str) -> int:
        self._characters += len(text)
        count = self._quick if self._quick and self._characters < _QUICK_CHARACTERS else self._compiled
        slices = [storable(text[start : start + _SLICE]) for start in range(0, len(text), _SLICE)] or [""]
        return sum(map(count, slices)) + _TOKENS_PER_CUT * (len(slices) - 1)

    @functools.cached_property
    def _compiled(self) -> Callable[[str], int]:
        return _compiled(self._content)


@functools.lru_cache(maxsize=4)
def _compiled(content: bytes) -> Callable[[str], int]:
    compiled = Tokenizer.from_str(content.decode()).compile()
    return lambda text: len(compiled.encode(text, add_special_tokens=False, padding=None, truncation=None))


def counter_name(label: str, content: bytes) -> str:
    return f"{re.sub(r'[^A-Za-z0-9_.:/-]+', '-', label)[-80:]}@{_digest(content)}"


def adds_up(count: Callable[[str], int]) -> bool:
    """Whether lines count the same apart as together, which they do not if each text is given a leading space."""
    lines = ["User: it is 5.\n", "Rule: none\n", "- Unconfirmed: (so)\n", "## Artifacts\n", "Decided: 好\n"]
    return sum(map(count, lines)) == count("".join(lines))


def load(name: str) -> Counter | None:
    if not (match := _NAME.fullmatch(name)):
        return None
    try:
        return _loaded(name, _file(match[1]))
    except (OSError, ValueError):
        return None


@functools.lru_cache(maxsize=4)
def _loaded(name: str, file: Path) -> Counter:
    """Once a process, for all its sessions."""
    content = file.read_bytes()
    if _digest(content) != file.stem:
        raise ValueError("The file is damaged.")
    return _counter(name, content)


def from_name(tokenizer: str) -> Counter:
    path = Path(os.path.expanduser(tokenizer))
    label = path.name
    try:
        if path.is_dir():
            path, label = path / "tokenizer.json", "tokenizer.json"
        elif not path.exists() and path.suffix != ".json" and _REPO.fullmatch(repo := tokenizer.removeprefix("hf:")):
            path, label = downloads.fetch(repo, "tokenizer.json"), repo
        if path.stat().st_size > _MAX_FILE_BYTES:
            raise LangQuantError(f"{path} is over {_MAX_FILE_BYTES >> 20} MB, too large for a tokenizer.", _HINT)
        return _from_text(label, path.read_text("utf-8-sig"))
    except OSError as error:
        raise LangQuantError(f"Cannot read the tokenizer {path}: {error.strerror}.", _HINT) from error
    except ValueError as error:
        raise LangQuantError(f"{path} is not a tokenizer in UTF-8 JSON: {str(error)[:200]}.", _HINT) from error


def from_metadata(label: str, metadata: Mapping[str, Any], count_probe: Callable[[], int]) -> Counter | None:
    """The tokenizer in a model's GGUF metadata, if it counts `gguf.PROBE` as the server does."""
    ask = functools.cache(count_probe)
    # Metadata that makes no tokenizer is no reason to refuse a model that the server can run.
    with contextlib.suppress(ValueError, TypeError, AttributeError, KeyError):
        for tokenizer in gguf.candidates(metadata):
            if _compiled(content := tokenizer.to_str().encode())(gguf.PROBE) == ask():
                return _keep(label, content)
    return None


def once_per_model(server: str, digest: str, find: Callable[[], Counter | None]) -> Counter | None:
    """What `find` gave the first time for these weights on this server, even if that was nothing."""
    if not digest:
        return find()
    note = cached("tokenizers", f"{_digest(f'{__version__} {server} {digest} {gguf.PROBE}'.encode())}.name")
    with contextlib.suppress(OSError, ValueError):
        name = note.read_text("ascii")
        if not name:
            return None
        if counter := load(name):
            return counter
    counter = find()
    _save(note, counter.name.encode() if counter else b"")
    return counter


def _from_text(label: str, text: str) -> Counter:
    """Reading a tokenizer only to learn its name is slow, so the name is remembered too."""

    def read() -> Counter:
        _compiled(content := Tokenizer.from_str(text).to_str().encode())
        return _keep(label, content)

    counter = once_per_model(label, _digest(text.encode()), read)
    return cast(Counter, counter)


def _keep(label: str, content: bytes) -> Counter:
    name = counter_name(label, content)
    _save(_file(_digest(content)), content)
    return load(name) or _counter(name, content)


def _counter(name: str, content: bytes) -> Counter:
    count = _Count(content, _table(name.rpartition("@")[2], content))
    return Counter(name, count, additive=adds_up(count))


def _table(digest: str, content: bytes) -> quick.Table | None:
    """Made once. The file starts with a checksum, since a damaged table would give wrong counts."""
    file = cached("tokenizers", f"{digest}.table-{quick.VERSION}")
    with contextlib.suppress(OSError):
        checksum, _, saved = file.read_bytes().partition(b"\n")
        if checksum == b"%d" % zlib.crc32(saved):
            return msgspec.msgpack.Decoder(quick.Table | None).decode(saved)
    saved = msgspec.msgpack.encode(table := quick.table(content))
    _save(file, b"%d\n%b" % (zlib.crc32(saved), saved))
    return table


def _save(path: Path, content: bytes) -> None:
    # A read-only or full cache costs time on the next start, which is better than no chat.
    with contextlib.suppress(OSError), writing(path) as partial:
        partial.write_bytes(content)


def _file(digest: str) -> Path:
    return cached("tokenizers", f"{digest}.json")


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
