"""The derived index: a file of keys and values that may be lost at any time. No fault of it reaches a caller.

A key must determine its value, so a value is right or missing, but never stale. The file is stamped with the store's
erasures, and takes nothing from a writer that read the store before the last of them.
"""

import os
import sqlite3
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from langquant_store.folder import INDEX
from langquant_store.log import EventLog


class Cache:
    """The index, for a process that last saw these `erasures`. A store in memory has none."""

    def __init__(self, log: EventLog, erasures: int) -> None:
        self._log, self._erasures = log, erasures
        self._folder = log.database.folder
        self._path = self._folder.path and self._folder.path / INDEX

    @contextmanager
    def reader(self) -> Iterator[Callable[[str], bytes | None]]:
        """Gives the value of a key, if it is there and sound. The store is held until the block ends."""
        connection: sqlite3.Connection | None = None

        def read(key: str) -> bytes | None:
            with suppress(sqlite3.Error, UnicodeError):
                query = "SELECT value, checksum FROM entries WHERE key = ?"
                row = connection and connection.execute(query, [key]).fetchone()
                if row and isinstance(value := row[0], bytes) and row[1] == _checksum(key, value):
                    return value
            return None

        with ExitStack() as stack:
            if self._path and self._path.is_file():
                stack.enter_context(self._folder.hold())
                with suppress(sqlite3.Error):
                    connection = stack.enter_context(closing(_connect(self._path, "ro")))
                    connection.execute("BEGIN")  # Or each read would lock the file anew.
            yield read

    def write(self, entries: Mapping[str, bytes]) -> None:
        if not (self._path and os.access(self._path.parent, os.W_OK)):
            return
        with self._folder.hold(), suppress(OSError):
            if not self._added(self._path, entries, fresh=False) and self._is_current():
                self._path.unlink(missing_ok=True)
                self._path.touch(0o600)
                self._added(self._path, entries, fresh=True)

    def _is_current(self) -> bool:
        return self._log.database.exists() and self._log.erasures() == self._erasures

    def _added(self, path: Path, entries: Mapping[str, bytes], *, fresh: bool) -> bool:
        """False if the file is missing, damaged, or has another stamp."""
        stamp = self._erasures + 1
        with suppress(sqlite3.Error, UnicodeError), closing(_connect(path, "rw")) as connection:
            # A journal would be one more file with text in it. What a crash damages is made again.
            connection.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")
            if fresh:
                connection.execute("CREATE TABLE entries (key TEXT PRIMARY KEY, checksum INTEGER, value BLOB)")
                connection.execute(f"PRAGMA user_version = {stamp}")
            if connection.execute("PRAGMA user_version").fetchone() == (stamp,):
                rows = ((key, _checksum(key, value), value) for key, value in entries.items())
                connection.executemany("REPLACE INTO entries VALUES (?, ?, ?)", rows)
                connection.commit()
                return True
        return False


def _connect(path: Path, mode: str) -> sqlite3.Connection:
    return sqlite3.connect(f"{path.as_uri()}?mode={mode}", uri=True, timeout=0)


def _checksum(key: str, value: bytes) -> int:
    """SQLite notices damage to its structure, but not to a value."""
    return zlib.crc32(value, zlib.crc32(key.encode()))
