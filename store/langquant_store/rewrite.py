"""Replaces a store's files with new ones, the only way to be rid of bytes that DuckDB has once written.

Both files are written aside and then swapped together, so an interruption leaves the old store or the new one.
"""

import zlib
from collections.abc import Callable
from typing import Any

from msgspec import Struct
from msgspec.structs import astuple

from langquant_store.database import insert
from langquant_store.records import CallRow, EventRow, MessageRow, Move, now
from langquant_store.store import Store


class Contents(Struct):
    """All that a store will hold, but for the sessions' names and the record of erasures."""

    events: list[EventRow]
    moves: list[Move]
    snapshots: list[tuple[str, int, bytes]]
    messages: list[MessageRow]
    calls: list[CallRow]


def rewrite(store: Store, contents: Contents, rename: Callable[[str, str], str], erasure: tuple[str, int, int]) -> None:
    """`rename` gives a session's id and name the name to keep. `erasure` is the kind, versions and messages gone."""
    state, transcript = store.log.database, store.transcript.database
    with store.atomic():
        kept = {row.session for row in contents.events}
        names = [(n, s, time, rename(s, name)) for n, s, time, name in state.rows("FROM names") if s in kept]
        tables: dict[str, list[Any]] = {
            "events": [astuple(row) for row in contents.events],
            "moves": [astuple(move) for move in contents.moves],
            "snapshots": [(session, version, zlib.compress(data)) for session, version, data in contents.snapshots],
            "names": names,
            "erasures": [*state.rows("FROM erasures"), (now(), *erasure)],
        }
        with state.rewritten() as connection:
            for table, rows in tables.items():
                insert(connection, table, rows)
        with transcript.rewritten() as connection:
            insert(connection, "transcript", map(astuple, contents.messages))
            insert(connection, "calls", map(astuple, contents.calls))
        if store.folder.path:
            for orphan in store.folder.path.glob("orphaned-*.duckdb.wal*"):
                orphan.unlink()
        store.folder.swap()
