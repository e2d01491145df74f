"""The bytes of an export: a file, a zip, or the folder that a zip was unpacked to. One part is read at a time."""

import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import IO

from langquant.errors import LangQuantError

#: Real exports reach hundreds of MB. Images and audio in a zip are never unpacked, and do not count.
MAX_BYTES = 2 * 10**9

_CHATS = re.compile(r"conversations(?:-([0-9]{1,9}))?\.json", re.IGNORECASE)


def parts(path: Path) -> Iterator[tuple[str, bytearray]]:
    """The name and content of each file that holds chats, in the order of the shards."""
    try:
        if path.is_file() and (path.suffix.lower() == ".zip" or zipfile.is_zipfile(path)):
            yield from _unpacked(path)
            return
        files = [path / name for name in _chosen(path, (it.name for it in path.iterdir()))] if path.is_dir() else [path]
        _require_within_limit(path, sum(file.stat().st_size for file in files))
        for file in files:
            with file.open("rb") as stream:
                yield str(file), _read(path, stream)
    except OSError as error:
        raise LangQuantError(f"{path} could not be read: {error.strerror or error}.", "Check the path.") from None


def _unpacked(path: Path) -> Iterator[tuple[str, bytearray]]:
    try:
        with zipfile.ZipFile(path) as archive:
            names = _chosen(path, archive.namelist())
            # `zipfile` yields no more of a member than the size declared here.
            _require_within_limit(path, sum(archive.getinfo(name).file_size for name in names))
            for name in names:
                with archive.open(name) as stream:
                    yield f"{name} in {path}", _read(path, stream)
    # The last two are how `zipfile` reports a password, an unknown compression and a damaged name.
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
        hint = "Download it again, or unpack it and import the folder."
        raise LangQuantError(f"{path} could not be unpacked: {str(error) or 'it breaks off'}.", hint) from None


def _chosen(path: Path, names: Iterable[str]) -> list[str]:
    """conversations.json or its shards; failing those, the only JSON file there is."""
    # macOS adds a hidden `._` twin of every file to the zips that it makes.
    visible = {name: base for name in names if not (base := PurePosixPath(name).name).startswith(".")}
    shards = [(int(found[1] or -1), name) for name, base in visible.items() if (found := _CHATS.fullmatch(base))]
    if shards:
        return [name for _, name in sorted(shards)]
    others = [name for name in visible if name.lower().endswith((".json", ".jsonl"))]
    if len(others) != 1:
        raise LangQuantError(
            f"{path} holds no conversations.json and no conversations-000.json.", "Name the file that holds the chats."
        )
    return others


def _read(path: Path, stream: IO[bytes]) -> bytearray:
    data = bytearray()
    while block := stream.read(2**20):
        data += block
        # A pipe has no size to check beforehand.
        _require_within_limit(path, len(data))
    return data


def _require_within_limit(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise LangQuantError(
            f"{path} is too large: it holds {size / 10**6:,.0f} MB of chats; the limit is {MAX_BYTES // 10**6:,} MB.",
            "Import one shard of it, or split it.",
        )
