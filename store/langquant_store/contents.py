"""A whole store as rows: read at one moment, salvaged from damaged files, or written afresh.

New files are the only way to be rid of bytes that DuckDB has once written. Both are written aside and then swapped
together, so an interruption leaves the old store or the new one.
"""

import collections
import mmap
import shutil
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import duckdb
from msgspec import Struct
from msgspec.structs import astuple

from langquant_store.database import Database, insert, instance, literal
from langquant_store.folder import RECOVER
from langquant_store.records import CallRow, ErasureRow, EventRow, MessageRow, Move, NameRow, SnapshotRow
from langquant_store.store import Store

#: For each file and table, its rows and their order.
_TABLES: dict[str, dict[str, tuple[type[Struct], str]]] = {
    "state": {
        "events": (EventRow, "version"),
        "moves": (Move, "seq"),
        "names": (NameRow, "seq"),
        "snapshots": (SnapshotRow, "version"),
        "erasures": (ErasureRow, "rowid"),
    },
    "transcript": {"transcript": (MessageRow, "rowid"), "calls": (CallRow, "rowid")},
}
#: DuckDB reads this many rows at a time, so no smaller part of a damaged table can be had.
_VECTOR = 2048


class Contents(Struct):
    """A list for each table."""

    events: list[EventRow] = []
    moves: list[Move] = []
    names: list[NameRow] = []
    snapshots: list[SnapshotRow] = []
    erasures: list[ErasureRow] = []
    transcript: list[MessageRow] = []
    calls: list[CallRow] = []

    def by_session(self) -> dict[str, "Contents"]:
        """Every session that any table mentions, even if it has lost its name or its events."""
        found = collections.defaultdict[str, Contents](Contents)
        for table in ("names", "events", "moves", "snapshots", "transcript", "calls"):
            for row in getattr(self, table):
                getattr(found[row.session], table).append(row)
        return dict(found)

    def extend(self, other: "Contents") -> None:
        for table in self.__struct_fields__:
            getattr(self, table).extend(getattr(other, table))


def read(store: Store, session: str | None = None) -> Contents:
    """Of every session, unless one is given."""
    contents = Contents()
    with store.atomic():
        for database in _databases(store):
            for table, (row_of, order) in _TABLES[database.kind].items():
                scope = [session] if session and table != "erasures" else []
                rows = database.rows(f"FROM {table} {'WHERE session = ?' * len(scope)} ORDER BY {order}", *scope)
                setattr(contents, table, [row_of(*row) for row in rows])
        return _whole(store, contents)


def salvage(store: Store) -> tuple[Contents, list[str]]:
    """All the rows that can still be read, and what is wrong with each damaged file."""
    contents, faults = Contents(), []
    with store.atomic():
        for database in _databases(store):
            try:
                database.check()
            except Exception as error:
                if RECOVER not in error.args:
                    raise
                faults.append(str(error.args[0]))
            database.detach()
            for table, rows in _readable(database.path, database.kind) if database.path else ():
                row_of, order = _TABLES[database.kind][table]
                found = [row_of(*row) for row in rows]
                setattr(contents, table, sorted(found, key=lambda row: getattr(row, order, 0)))
        return _whole(store, contents), faults


def rewrite(store: Store, contents: Contents, *, keep_old: bool = False) -> Path | None:
    """With `keep_old`, gives the folder that the old files went to. Otherwise nothing old is left in the store."""
    with store.atomic():
        for database in _databases(store):
            with database.rewritten() as connection:
                for table in _TABLES[database.kind]:
                    insert(connection, table, map(astuple, getattr(contents, table)))
        return store.folder.swap(keep_old=keep_old)


def leftovers(store: Store) -> list[str]:
    """The names of the files that a rewrite deletes unread."""
    return [path.name for path in store.folder.leftovers()]


def holding(store: Store, data: bytes) -> list[str]:
    """The names of the files that have these bytes anywhere: they keep rows that were deleted or never committed."""
    with store.atomic():
        store.folder.detach()
        paths = sorted(store.path.glob("*.duckdb*")) if store.path else []
        return [path.name for path in paths if path.stat().st_size and _holds(path, data)]


def _holds(path: Path, data: bytes) -> bool:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as mapped:
        return mapped.find(data) >= 0


def _whole(store: Store, contents: Contents) -> Contents:
    """Without the transcript of an import that was killed before its events were stored."""
    if broken := store.folder.imports() - {row.session for row in contents.events}:
        contents.transcript = [row for row in contents.transcript if row.session not in broken]
        contents.calls = [row for row in contents.calls if row.session not in broken]
    return contents


def _databases(store: Store) -> tuple[Database, Database]:
    return store.log.database, store.transcript.database


def _readable(path: Path, kind: str) -> Iterator[tuple[str, list[tuple[Any, ...]]]]:
    if not path.exists():
        return
    source, bare = path, path.with_name(f"{path.name}.new")
    try:
        if _tried(path, "SELECT 1") is None:  # The fault may be in its write-ahead log alone.
            source = shutil.copyfile(path, bare)
        for table in _TABLES[kind]:
            ((count,),) = _tried(source, f"SELECT count(*) FROM {table}") or [(0,)]
            yield table, _tried(source, f"FROM {table} ORDER BY rowid") or _part(source, table, 0, count)
    finally:
        bare.unlink(missing_ok=True)


def _part(path: Path, table: str, start: int, end: int) -> list[tuple[Any, ...]]:
    rows = _tried(path, f"FROM {table} WHERE rowid >= {start} AND rowid < {end} ORDER BY rowid") if end else []
    if rows is None and end - start > _VECTOR:
        middle = start + max((end - start) // 2 // _VECTOR, 1) * _VECTOR
        return _part(path, table, start, middle) + _part(path, table, middle, end)
    return rows or []


def _tried(path: Path, query: str) -> list[tuple[Any, ...]] | None:
    """In an instance of its own, since a failure may end the instance."""
    with closing(instance()) as connection:
        try:
            attach = f"ATTACH {literal(path)} AS store (TYPE duckdb, READ_ONLY true); USE store"
            return connection.execute(f"{attach}; {query}").fetchall()
        except duckdb.Error:
            return None
