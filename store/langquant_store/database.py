"""One DuckDB file of a store, attached while the store is held by an instance that can open nothing else."""

import os
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import duckdb

from langquant_store.folder import INDEX, RECOVER, REWRITTEN, Folder

#: The format that this release writes. Format N is made by running sql/KIND-1.sql to sql/KIND-N.sql in order.
FORMAT = 2
SCRIPTS = Path(__file__).parent / "sql"
#: Otherwise a newer DuckDB would make files that an older one, which this release allows, cannot open.
_STORAGE_VERSION = "v2.0.0"
#: The bytes of a DuckDB file before its first block.
_HEADERS = 3 * 4096
#: FAT keeps the time of a file in steps of two seconds.
_COARSEST_CLOCK_NS = 2 * 10**9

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
        #: Whether the file is attached for writing; None if it is not attached.
        self._writable: bool | None = None
        #: The file's size when this process last knew that its end was not missing.
        self._whole_at = 0
        #: What users have learned of the contents. It is emptied whenever somebody else might change them.
        self.known: dict[object, Any] = {}
        self._parsed: dict[str, duckdb.Statement] = {}
        folder.closers.append(self.detach)

    def exists(self) -> bool:
        """A state file that is missing beside a transcript counts, so that using it reports the loss."""
        if not self.path:
            return self._connection is not None
        return os.path.lexists(self.path) or self.path.with_name("transcript.duckdb").exists()

    def identity(self) -> tuple[int, int] | None:
        """It changes when another file takes this one's place. None if there is no file."""
        found = self.path.stat() if self.path and self.path.exists() else None
        return found and (found.st_ino, found.st_mtime_ns)

    def at_rest(self) -> tuple[int, int] | None:
        """`identity`, unless a write is under way, or so recent that a coarse clock may give the next the same time."""
        found = self.identity()
        if not found or Path(f"{self.path}.wal").exists() or abs(time.time_ns() - found[1]) < _COARSEST_CLOCK_NS:
            return None
        return found

    @contextmanager
    def attached(self, *, write: bool = False) -> Iterator[Connection]:
        """Create, upgrade and attach the file if need be. Each statement commits by itself."""
        with self.folder.hold(), self.folder.explained(self.path):
            try:
                if self.path and self._writable not in (True, write) and not self._open:
                    self._attach(self.path, write)
                yield self._connect()
            except BaseException:
                if not self._open:
                    self.detach()
                raise

    @contextmanager
    def transaction(self, *, write: bool = False) -> Iterator[Connection]:
        """A nested use joins the outer."""
        with self.attached(write=write) as connection:
            if self._open:
                yield connection
                return
            self._open = True
            try:
                connection.begin()
                yield connection
                connection.commit()
            except BaseException:
                with suppress(duckdb.Error):
                    connection.rollback()
                raise
            finally:
                self._open = False

    def rows(self, query: str, *parameters: Any) -> list[tuple[Any, ...]]:
        """Reading makes no file: a store that is not there has no rows."""
        if self.folder.path and not self.folder.path.is_file() and not self.exists():
            return []
        with self.attached() as connection:
            return connection.execute(self._statement(connection, query), parameters).fetchall()

    def add(self, table: str, rows: Sequence[Sequence[Any]]) -> None:
        with self.attached(write=True) as connection:
            if len(rows) == 1:  # An appender costs three times as much to open.
                query = f"INSERT INTO {table} VALUES ({', '.join('?' * len(rows[0]))})"
                connection.execute(self._statement(connection, query), rows[0])
            elif rows:
                with self.transaction(write=True):
                    insert(connection, table, rows)

    def check(self) -> None:
        """Read every row. DuckDB compares a block with its checksum only when it reads it."""
        if self.exists():
            with self.transaction() as connection:
                _read_all(connection)

    @contextmanager
    def rewritten(self) -> Iterator[Connection]:
        """An empty database of this format. It takes this one's place at `Folder.swap`, or at once in memory."""
        with self._fresh(REWRITTEN) as connection:
            yield connection
        if not self.path:
            self.close()
            self._connection = connection

    def detach(self) -> None:
        self.known.clear()
        if self._writable is None or not (self.path and self._connection):
            return
        self._writable = None
        try:
            self._connection.execute("USE memory; DETACH DATABASE IF EXISTS store")
        except duckdb.Error:
            # A commit is durable before the checkpoint that failed here. The next writer tries again, and says why.
            self.close()

    def close(self) -> None:
        self.known.clear()
        self._parsed.clear()
        self._writable = None
        if self._connection:
            self._connection.close()
            self._connection = None

    def _statement(self, connection: Connection, query: str) -> duckdb.Statement:
        """Parsing takes about as long as running a small query."""
        if query not in self._parsed:
            (self._parsed[query],) = connection.extract_statements(query)
        return self._parsed[query]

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
                options = f"TYPE duckdb, STORAGE_VERSION {literal(_STORAGE_VERSION)}"
                connection.execute(f"ATTACH {literal(f'{self.path}{ending}')} AS store ({options}); USE store")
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

    def _attach(self, path: Path, write: bool) -> None:
        self.detach()
        if path.is_symlink():
            # An erasure would replace the link, and leave the text in the file that it led to.
            raise self.folder.fail(
                f"{path} is a symbolic link.", "Put the file itself there, or link the whole folder."
            )
        if not path.exists():
            self._create(path)
        connection, self._writable = self._connect(), write
        attach = f"ATTACH {literal(path)} AS store (TYPE duckdb, READ_ONLY {str(not write).lower()}); USE store"
        unfinished = Path(f"{path}.wal").exists()
        try:
            check = f"SELECT max(version) FROM format WHERE kind = {literal(self.kind)}"
            ((found,),) = connection.execute(f"{attach}; {check}").fetchall()
        except (duckdb.CatalogException, duckdb.BinderException):
            found = None
        except duckdb.IOException as error:
            if "not a valid DuckDB" not in str(error) and path.stat().st_size:
                raise
            found = None
        if found is None:
            raise self.folder.fail(f"{path} is not a LangQuant {self.kind} file. It was left as it is.", RECOVER)
        if found > FORMAT:
            raise self.folder.fail(
                f"{path} is from a newer release: it has format {found}, and this release reads up to {FORMAT}.",
                "Upgrade LangQuant to open it.",
            )
        # A file that cannot be written is read as it is, so every reader must know the older formats.
        if found < FORMAT and not write and all(os.access(it, os.W_OK) for it in (path, path.parent)):
            self._attach(path, True)
        elif write:
            self._require_whole(path, connection, unfinished)
            if found < FORMAT:
                connection.begin()
                self._upgrade(connection, found)
                connection.commit()

    def _create(self, path: Path) -> None:
        if self.exists():
            raise self.folder.fail(f"{path} is missing, though the transcript is there.", RECOVER)
        if len(list(path.parent.iterdir())) == 1:  # Only the lock: a folder that was made for the store.
            with suppress(PermissionError):
                path.parent.chmod(0o700)
        # Made aside and renamed, so that a crash never leaves a file that is half a store.
        with self._fresh(".new"):
            pass
        for log in path.parent.glob(f"{path.name}.wal*"):
            log.replace(log.with_name(f"orphaned-{log.name}"))
        if self.kind == "state":  # It would hold the items of a store that is gone, where no erasure finds them.
            path.with_name(INDEX).unlink(missing_ok=True)
        Path(f"{path}.new").replace(path)

    def _require_whole(self, path: Path, connection: Connection, unfinished: bool) -> None:
        """A commit goes to the write-ahead log, and would succeed however damaged the file is."""
        if (size := path.stat().st_size) != self._whole_at:
            blocks = "SELECT total_blocks * block_size FROM pragma_database_size() WHERE database_name = 'store'"
            # Short is not always damaged: DuckDB cuts off free blocks after it has counted them.
            if size < _HEADERS + connection.execute(blocks).fetchall()[0][0]:
                _read_all(connection)
            self._whole_at = size
        if unfinished:
            connection.execute("CHECKPOINT store")

    def _upgrade(self, connection: Connection, found: int) -> None:
        for version in range(found + 1, FORMAT + 1):
            connection.execute((SCRIPTS / f"{self.kind}-{version}.sql").read_text("utf-8"))
            connection.execute("INSERT INTO format VALUES (?, ?)", [self.kind, version])


def _read_all(connection: Connection) -> None:
    for (table,) in connection.execute("SHOW TABLES").fetchall():
        connection.execute("SELECT max(hash(it)) FROM query_table(?) it", [table]).fetchall()
