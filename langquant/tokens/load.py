"""Counters made from real tokenizers. Each is kept in the cache, where its name finds it again with no server.

A name is `LABEL@DIGEST`. The label is for people; only the digest, of the tokenizer's content, becomes part of a path.
"""

import contextlib
import functools
import hashlib
import os
import re
from collections.abc import Callable, Container, Mapping
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer

from langquant import downloads
from langquant._version import __version__
from langquant.downloads import cached, writing
from langquant.errors import LangQuantError
from langquant.text import storable
from langquant.tokens import gguf
from langquant.tokens.counter import Counter

_NAME = re.compile(r"[\w.:/-]{1,80}@([0-9a-f]{16})", re.ASCII)
_REPO = re.compile(r"\w[\w.-]*(/[\w.-]+)?", re.ASCII)

#: The largest tokenizers published, with a quarter of a million tokens, take about 35 MB.
_MAX_FILE_BYTES = 128 * 2**20

#: The splitting patterns overflow their stack on a million blanks in a row, so a longer text is counted in slices.
_SLICE = 100_000
#: Cutting a word in two changes its count by a token or two, in either direction.
_TOKENS_PER_CUT = 4

_HINT = "Give `tokenizer=` the path of a tokenizer.json, or a Hugging Face name such as OWNER/REPO."


class _Count:
    """A class and not a closure, so that a counter can be pickled."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._compiled = tokenizer.compile()

    def __call__(self, text: str) -> int:
        slices = [storable(text[start : start + _SLICE]) for start in range(0, len(text), _SLICE)] or [""]
        encode = functools.partial(self._compiled.encode, add_special_tokens=False, padding=None, truncation=None)
        return sum(len(encode(piece)) for piece in slices) + _TOKENS_PER_CUT * (len(slices) - 1)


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
        content = _file(match[1]).read_bytes()
        return _counter(name, Tokenizer.from_str(content.decode())) if _digest(content) == match[1] else None
    except (OSError, ValueError):
        return None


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
        return _keep(label, Tokenizer.from_str(path.read_text("utf-8-sig")))
    except OSError as error:
        raise LangQuantError(f"Cannot read the tokenizer {path}: {error.strerror}.", _HINT) from error
    except ValueError as error:
        raise LangQuantError(f"{path} is not a tokenizer in UTF-8 JSON: {str(error)[:200]}.", _HINT) from error


def from_metadata(
    label: str, metadata: Mapping[str, Any], probe_counts: Callable[[], Container[int]]
) -> Counter | None:
    """The tokenizer in a model's GGUF metadata, if it counts `vocabulary.PROBE` as one of `probe_counts()`."""
    ask = functools.cache(probe_counts)
    # Metadata that makes no tokenizer is no reason to refuse a model that the server can run.
    with contextlib.suppress(ValueError, TypeError, AttributeError):
        for tokenizer in gguf.candidates(metadata):
            if len(gguf.probe(tokenizer)) in ask():
                return _keep(label, tokenizer)
    return None


def once_per_model(server: str, digest: str, find: Callable[[], Counter | None]) -> Counter | None:
    """What `find` gave the first time for these weights on this server, even if that was nothing."""
    if not digest:
        return find()
    note = cached("tokenizers", f"{_digest(f'{__version__} {server} {digest}'.encode())}.name")
    with contextlib.suppress(OSError, ValueError):
        name = note.read_text("ascii")
        if not name:
            return None
        if counter := load(name):
            return counter
    counter = find()
    _save(note, counter.name.encode() if counter else b"")
    return counter


def _keep(label: str, tokenizer: Tokenizer) -> Counter:
    content = tokenizer.to_str().encode()
    counter = _counter(counter_name(label, content), tokenizer)
    _save(_file(_digest(content)), content)
    return counter


def _counter(name: str, tokenizer: Tokenizer) -> Counter:
    count = _Count(tokenizer)
    return Counter(name, count, additive=adds_up(count))


def _save(path: Path, content: bytes) -> None:
    # A read-only or full cache costs time on the next start, which is better than no chat.
    with contextlib.suppress(OSError), writing(path) as partial:
        partial.write_bytes(content)


def _file(digest: str) -> Path:
    return cached("tokenizers", f"{digest}.json")


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
