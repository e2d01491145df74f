"""One DuckDB file of a store, attached for one transaction at a time by an instance that can open nothing else."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import duckdb

from langquant_store.folder import REWRITTEN, Folder

#: The format that this release writes. Format N is made by running sql/KIND-1.sql to sql/KIND-N.sql in order.
FORMAT = 2
SCRIPTS = Path(__file__).parent / "sql"

Connection = duckdb.DuckDBPyConnection


def instance(threads: int | None = 1) -> Connection:
    """An empty in-memory instance that never fetches extensions, spills to disk or reads Python variables."""
    connection = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "temp_directory": "",
            **({"threads": threads} if threads else {}),
        }
    )
    # Every detach rewrites the last rows of each table, so only a column that asks for it is compressed.
    connection.execute("SET python_enable_replacements = false; SET force_compression = 'uncompressed'")
    return connection


def literal(text: str | Path) -> str:
    """A SQL string, for the few statements that take no parameters."""
    return "'" + str(text).replace("'", "''") + "'"


def insert(connection: Connection, table: str, rows: Iterable[Sequence[Any]]) -> None:
    with connection.appender(table) as appender:
        appender.append_rows(rows)


class Database:
    def __init__(self, folder: Folder, kind: str) -> None:
        self.folder = folder
        self.kind = kind
        self.path = folder.path / f"{kind}.duckdb" if folder.path else None
        self._connection: Connection | None = None
        self._open = False

    def exists(self) -> bool:
        return self.path.exists() if self.path else self._connection is not None

    @contextmanager
    def transaction(self, *, write: bool = False) -> Iterator[Connection]:
        """Create or upgrade the file if need be, and attach it until the block ends. A nested use joins the outer."""
        with self.folder.hold():
            connection = self._connect()
            if self._open:
                yield connection
                return
            self._open = True
            try:
                self._attach(connection, write)
                connection.begin()
                yield connection
                connection.commit()
            except BaseException:
                with suppress(duckdb.Error):
                    connection.rollback()
                raise
            finally:
                self._open = False
                self._detach(connection)

    def rows(self, query: str, *parameters: Any) -> list[tuple[Any, ...]]:
        """Reading makes no file: a store that is not there has no rows."""
        if self.folder.path and not self.folder.path.is_file() and not self.exists():
            return []
        with self.transaction() as connection:
            return connection.execute(query, parameters).fetchall()

    @contextmanager
    def rewritten(self) -> Iterator[Connection]:
        """An empty database of this format. It takes this one's place at `Folder.swap`, or at once in memory."""
        with self._fresh(REWRITTEN) as connection:
            yield connection
        if not self.path:
            self.close()
            self._connection = connection

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def _connect(self) -> Connection:
        if not self.path:
            if not self._connection:
                with self._fresh("") as self._connection:
                    pass
            return self._connection
        if not self._connection:
            connection = instance()
            files = ", ".join(literal(f"{self.path}{end}") for end in ("", ".wal", ".wal.checkpoint", ".wal.recovery"))
            connection.execute(f"SET allowed_paths = [{files}]; SET enable_external_access = false")
            connection.execute("SET lock_configuration = true")
            self._connection = connection
        return self._connection

    @contextmanager
    def _fresh(self, ending: str) -> Iterator[Connection]:
        connection = instance()
        try:
            if self.path:
                self._discard(ending)
                connection.execute(f"ATTACH {literal(f'{self.path}{ending}')} AS store (TYPE duckdb); USE store")
            connection.begin()
            connection.execute("CREATE TABLE format (kind VARCHAR NOT NULL, version INTEGER NOT NULL)")
            self._upgrade(connection, 0)
            yield connection
            connection.commit()
            if self.path:
                connection.execute("CHECKPOINT store")
                Path(f"{self.path}{ending}").chmod(0o600)
                connection.close()
        except BaseException:
            connection.close()
            self._discard(ending)
            raise

    def _discard(self, ending: str) -> None:
        for leftover in self.path.parent.glob(f"{self.path.name}{ending}*") if self.path else ():
            leftover.unlink()

    def _attach(self, connection: Connection, write: bool) -> None:
        if not self.path:
            return
        if not self.path.exists():
            if len(list(self.path.parent.iterdir())) == 1:  # Only the lock: a folder that was made for the store.
                with suppress(PermissionError):
                    self.path.parent.chmod(0o700)
            # Made aside and renamed, so that a crash never leaves a file that is half a store.
            with self._fresh(".new"):
                pass
            for log in self.path.parent.glob(f"{self.path.name}.wal*"):
                log.replace(log.with_name(f"orphaned-{log.name}"))
            Path(f"{self.path}.new").replace(self.path)
        attach = f"ATTACH {literal(self.path)} AS store (TYPE duckdb, READ_ONLY {str(not write).lower()}); USE store"
        try:
            check = f"SELECT max(version) FROM format WHERE kind = {literal(self.kind)}"
            ((found,),) = connection.execute(f"{attach}; {check}").fetchall()
        except (duckdb.CatalogException, duckdb.BinderException):
            found = None
        except duckdb.IOException as error:
            if "not a valid DuckDB" not in str(error) and self.path.stat().st_size:
                raise
            found = None
        if found is None:
            raise self.folder.fail(
                f"{self.path} is not a LangQuant {self.kind} file. It was left as it is.",
                "Move it out of the folder, or choose another folder with `store=`.",
            )
        if found > FORMAT:
            raise self.folder.fail(
                f"{self.path} is from a newer release: it has format {found}, and this release reads up to {FORMAT}.",
                "Upgrade LangQuant to open it.",
            )
        # A file that cannot be written is read as it is, so every reader must know the older formats.
        if found < FORMAT and (write or all(os.access(path, os.W_OK) for path in (self.path, self.path.parent))):
            connection.execute(f"USE memory; DETACH store; {attach.replace('READ_ONLY true', 'READ_ONLY false')}")
            connection.begin()
            self._upgrade(connection, found)
            connection.commit()

    def _upgrade(self, connection: Connection, found: int) -> None:
        for version in range(found + 1, FORMAT + 1):
            connection.execute((SCRIPTS / f"{self.kind}-{version}.sql").read_text("utf-8"))
            connection.execute("INSERT INTO format VALUES (?, ?)", [self.kind, version])

    def _detach(self, connection: Connection) -> None:
        if not self.path:
            return
        try:
            connection.execute("USE memory; DETACH DATABASE IF EXISTS store")
        except duckdb.Error:
            # A commit is durable before the checkpoint that failed here; the next attach takes it from the log.
            self.close()
        except BaseException:
            self.close()
            raise
