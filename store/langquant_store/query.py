"""Runs users' SQL over the views, on a copy in memory that can reach no file.

The store is held only while it is copied, so a query can neither change it nor keep a chat waiting.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import duckdb
from msgspec import Struct

from langquant_store.database import SCRIPTS, Connection, Database, insert, instance, literal
from langquant_store.folder import Folder, require_usable
from langquant_store.store import Store

VIEWS = ("history", "changes", "items", "shelf", "branches")
TRANSCRIPT_VIEWS = ("transcript", "calls")


class Table(Struct, frozen=True):
    columns: list[str]
    rows: list[tuple[Any, ...]]

    def records(self) -> list[dict[str, Any]]:
        """A dict a row. A column whose name is taken gets a number, so that none is lost."""
        names: list[str] = []
        for column in self.columns:
            numbered = itertools.chain([column], (f"{column}_{number}" for number in itertools.count(1)))
            names.append(next(name for name in numbered if name not in names))
        return [dict(zip(names, row, strict=True)) for row in self.rows]


def query(store: Store, sql: str, *, session: str | None, transcript: bool) -> Table:
    with _copy(store, session, transcript) as connection:
        connection.execute("SET disabled_filesystems = 'LocalFileSystem'; SET enable_external_access = false")
        connection.execute("SET lock_configuration = true")
        try:
            # The locks above are the guard. This only explains why a write, which would change the copy, is useless.
            statements = connection.extract_statements(sql)
            if not statements or not all(map(_reads, statements)):
                raise store.folder.fail("Only a query can be run: the history cannot be written.", "Use SELECT.")
            result = connection.execute(sql)
            return Table([column[0] for column in result.description], result.fetchall())
        except duckdb.PermissionException as error:
            raise store.folder.fail(
                "A query cannot read or write files.", "`langquant export` writes Parquet."
            ) from error
        except (duckdb.Error, OverflowError) as error:
            hidden = not transcript and any(
                f"name {view} does not" in str(error).replace('"', "") for view in TRANSCRIPT_VIEWS
            )
            hint = "Add `transcript=True` to query the transcript." if hidden else f"The views are {', '.join(VIEWS)}."
            raise store.folder.fail(f"The query failed. {error}", hint) from error


def export(store: Store, folder: Path, *, session: str | None, transcript: bool) -> list[Path]:
    paths = [folder / f"{view}.parquet" for view in (*VIEWS, *(TRANSCRIPT_VIEWS if transcript else ()))]
    require_usable(folder.absolute(), store.folder.fail)
    with _copy(store, session, transcript) as connection:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            for path in paths:
                connection.execute(f"COPY {path.stem} TO {literal(path.absolute())} (FORMAT parquet)")
                path.chmod(0o600)
        except (OSError, duckdb.IOException) as error:
            raise store.folder.fail(f"Cannot write to {folder}: {error}", "Choose another folder.") from error
    return paths


def _reads(statement: duckdb.Statement) -> bool:
    """A PIVOT is of the kind MULTI, as it first looks up its columns."""
    return statement.type in (duckdb.StatementType.SELECT, duckdb.StatementType.EXPLAIN, duckdb.StatementType.MULTI)


@contextmanager
def _copy(store: Store, session: str | None, transcript: bool) -> Iterator[Connection]:
    try:
        with closing(instance(threads=None)) as connection:
            with store.atomic():
                names = {row.id: row.name for row in store.log.sessions() if session in (None, row.id)}
                tips = store.log.tips()
                _copy_tables(store.log.database, connection, session, "events")
                if transcript:
                    _copy_tables(store.transcript.database, connection, session, *TRANSCRIPT_VIEWS)
            for name in _lay_out(connection, names, tips):
                store.folder.notify(f"The session '{name}' is damaged, and is left out. Run `langquant verify`.")
            for script in ("views.sql", *(["transcript-views.sql"] if transcript else [])):
                connection.execute((SCRIPTS / script).read_text("utf-8"))
            yield connection
    except RuntimeError as error:
        if isinstance(error.__cause__ or error.__context__, KeyboardInterrupt):  # So DuckDB reports Ctrl-C.
            raise KeyboardInterrupt from None
        raise


def _lay_out(connection: Connection, names: dict[str, str], tips: list[tuple[str, str | None, int, bool]]) -> list[str]:
    """Make the tables that the views need beside the events. Gives the names of the sessions that have no place."""
    connection.execute(
        """CREATE TABLE _names (session VARCHAR, name VARCHAR);
           CREATE TABLE _branches (session VARCHAR, branch VARCHAR, version INTEGER, current BOOLEAN);
           CREATE TABLE _tree (session VARCHAR, version INTEGER, enter INTEGER, leave INTEGER, current BOOLEAN)"""
    )
    whole = "SELECT session, list((version, parent)) FROM _events GROUP BY session HAVING bool_and(json_valid(payload))"
    links = dict(connection.execute(whole).fetchall())
    heads = {session: version for session, _, version, current in tips if current}
    kept = {it: name for it, name in names.items() if _is_tree(links.get(it, []), heads.get(it))}
    # A filter in a view might be run after the JSON functions, which fail on a damaged payload.
    connection.execute("DELETE FROM _events WHERE NOT json_valid(payload)")
    insert(connection, "_names", kept.items())
    insert(connection, "_branches", [(kept[it], *tip) for it, *tip in tips if it in kept and tip[0]])
    insert(connection, "_tree", [(it, *node) for it in kept for node in _depth_first(links[it], heads[it])])
    return [name for it, name in names.items() if it not in kept]


def _is_tree(links: list[tuple[int, int | None]], head: int | None) -> bool:
    versions = {version for version, _ in links}
    rooted = all(parent is None or (parent < version and parent in versions) for version, parent in links)
    return rooted and head in versions and len(versions) == len(links)


def _copy_tables(database: Database, into: Connection, session: str | None, *tables: str) -> None:
    where = "WHERE session = coalesce(?, session)"
    if database.path and database.exists():
        with database.transaction():  # Checks the format and upgrades it.
            pass
        database.detach()
        with database.folder.explained(database.path):
            into.execute(f"ATTACH {literal(database.path)} AS source (TYPE duckdb, READ_ONLY true)")
            for table in tables:
                into.execute(f"CREATE TABLE _{table} AS FROM source.{table} {where}", [session])
            into.execute("DETACH source")
        return
    # A file that is not there reads as an empty database of its kind.
    source = Database(Folder(None, database.folder.fail), database.kind) if database.path else database
    for table in tables:
        columns = ", ".join(f'"{name}" {kind}' for name, kind, *_ in source.rows(f"DESCRIBE {table}"))
        into.execute(f"CREATE TABLE _{table} ({columns})")
        insert(into, f"_{table}", source.rows(f"FROM {table} {where}", session))


def _depth_first(links: list[tuple[int, int | None]], head: int) -> list[tuple[int, int, int, bool]]:
    """Each version with the first and last number in its subtree, and whether it is on the line to `head`."""
    size: dict[int | None, int] = defaultdict(lambda: 1)
    links = sorted(links, key=lambda link: link[0])
    for version, parent in reversed(links):
        size[parent] += size[version]
    enter: dict[int, int] = {}
    free: dict[int | None, int] = defaultdict(int)
    for version, parent in links:
        enter[version] = free[parent]
        free[parent] += size[version]
        free[version] = enter[version] + 1
    return [(v, at, at + size[v] - 1, at <= enter[head] < at + size[v]) for v, at in enter.items()]
