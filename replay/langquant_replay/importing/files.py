"""The bytes of an export: a file, a zip, or the folder that a zip was unpacked to. One part is read at a time."""

import functools
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path, PurePosixPath
from typing import IO

from msgspec import Struct

from langquant.errors import LangQuantError

#: Real exports reach hundreds of MB. Images and audio in a zip are never unpacked, and do not count.
MAX_BYTES = 2 * 10**9
#: A zip within a zip can be read only by passing over all of it, images and audio included.
MAX_NESTED_BYTES = 20 * 10**9

_CHATS = re.compile(r"conversations(?:-([0-9]{1,9}))?\.json", re.IGNORECASE)
#: OpenAI's Privacy Portal has "Conversations__….zip", and Claude "conversations-000.zip", among zips of other things.
_CHAT_ZIPS = re.compile(r"conversations[-_].*\.zip", re.IGNORECASE)
#: As deep as a folder is searched. SillyTavern has "chats/Character/chat.jsonl".
_LEVELS = ("*", "*/*", "*/*/*")


class File(Struct, frozen=True):
    #: Within its zip or folder.
    path: PurePosixPath
    #: What an error calls it.
    source: str
    size: int
    open: Callable[[], IO[bytes]]


def parts(path: Path) -> Iterator[tuple[File, bytearray]]:
    """Each file that holds chats, with its content, in the order of the shards."""
    try:
        with ExitStack() as stack:
            if path.is_dir():
                files = _chosen(path, _in_folder(path), stack)
            elif path.is_file() and (path.suffix.lower() == ".zip" or zipfile.is_zipfile(path)):
                files = _chosen(path, _in_zip(_on_disk(path, path.parent), stack), stack)
            else:
                files = [_on_disk(path, path.parent)]
            # `zipfile` yields no more of a member than the size declared here.
            _require_within(MAX_BYTES, path, sum(file.size for file in files))
            for file in files:
                yield file, _read(path, file)
    except OSError as error:
        raise LangQuantError(f"{path} could not be read: {error.strerror or error}.", "Check the path.") from None
    # The last two are how `zipfile` reports a password, an unknown compression and a damaged name.
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
        hint = "Download it again, or unpack it and import the folder."
        raise LangQuantError(f"{path} could not be unpacked: {str(error) or 'it breaks off'}.", hint) from None


def _on_disk(file: Path, folder: Path) -> File:
    inner = PurePosixPath(file.relative_to(folder).as_posix())
    return File(inner, str(file), file.stat().st_size, lambda: file.open("rb"))


def _in_folder(folder: Path) -> list[File]:
    return [_on_disk(file, folder) for level in _LEVELS for file in folder.glob(level) if file.is_file()]


def _in_zip(file: File, stack: ExitStack) -> list[File]:
    archive = stack.enter_context(zipfile.ZipFile(stack.enter_context(file.open())))
    return [
        File(
            PurePosixPath(it.filename.replace("\\", "/")),
            f"{it.filename} in {file.source}",
            it.file_size,
            functools.partial(archive.open, it),
        )
        for it in archive.infolist()
    ]


def _chosen(path: Path, files: list[File], stack: ExitStack) -> list[File]:
    """The first there is of: conversations.json or its shards, zips of those, JSON Lines files, a single JSON file."""
    # macOS adds a hidden `._` twin of every file to the zips that it makes.
    files = [it for it in files if not any(part.startswith(".") for part in it.path.parts)]
    files.sort(key=lambda it: it.path)
    if shards := _shards(files):
        return shards
    zips = _uppermost([it for it in files if _CHAT_ZIPS.fullmatch(it.path.name)])
    _require_within(MAX_NESTED_BYTES, path, sum(it.size for it in zips))
    if shards := [shard for it in zips for shard in _shards(_in_zip(it, stack))]:
        return shards
    # SillyTavern keeps many copies of each chat in its "backups".
    if lines := [it for it in files if it.path.suffix.lower() == ".jsonl" and "backups" not in it.path.parts]:
        return lines
    if len(others := _uppermost([it for it in files if it.path.suffix.lower() == ".json"])) != 1:
        raise LangQuantError(
            f"{path} holds no conversations.json, no conversations-000.json and no zip of them.",
            "Name the file that holds the chats.",
        )
    return others


def _shards(files: list[File]) -> list[File]:
    numbers = {it.path: int(found[1] or -1) for it in files if (found := _CHATS.fullmatch(it.path.name))}
    return sorted(_uppermost([it for it in files if it.path in numbers]), key=lambda it: numbers[it.path])


def _uppermost(files: list[File]) -> list[File]:
    """What lies deeper is an upload or an older export."""
    depth = min((len(it.path.parts) for it in files), default=0)
    return [it for it in files if len(it.path.parts) == depth]


def _read(path: Path, file: File) -> bytearray:
    data = bytearray()
    with file.open() as stream:
        while block := stream.read(2**20):
            data += block
            # A pipe has no size to check beforehand.
            _require_within(MAX_BYTES, path, len(data))
    return data


def _require_within(limit: int, path: Path, size: int) -> None:
    if size > limit:
        raise LangQuantError(
            f"{path} is too large: it holds {size / 10**6:,.0f} MB of chats; the limit is {limit // 10**6:,} MB.",
            "Import one shard of it, or split it.",
        )
