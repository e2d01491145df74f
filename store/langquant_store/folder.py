"""The folder of a store: its lock, the swap that ends a rewrite, and what to tell the user when it cannot be used."""

import itertools
import logging
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import date
from pathlib import Path

import duckdb

from langquant_store import interrupts
from langquant_store.lock import Lock

#: Makes the exception to raise from a cause and a next step. It is handed in because the store imports nothing.
Fail = Callable[[str, str], Exception]

#: The ending of a rewritten file that waits to take its original's place.
REWRITTEN = ".rewritten"
#: The derived index. A rewrite removes it.
INDEX = "index.sqlite"
#: The keys of erased exchanges, one a line. A rewrite leaves it alone.
TOMBSTONES = "erased.txt"
#: The next step after any damage, and after nothing else.
RECOVER = "`langquant recover` keeps what is sound and rebuilds the rest. Or restore a backup."

_SWAP_MARK = "langquant.swap"
_ASIDE = "damaged-"
_IMPORT = "unfinished-import-"
_ELSEWHERE = "choose another folder with `store=`."


class Folder:
    """With no path, the store is in memory and only threads need keeping apart."""

    def __init__(self, path: Path | None, fail: Fail) -> None:
        if path:
            require_usable(path, fail)
        self.path = path
        self.fail = fail
        self.notify: Callable[[str], None] = logging.getLogger("langquant").warning
        #: Each detaches a database.
        self.closers: list[Callable[[], None]] = []
        self._lock = Lock(path and path / "lock", self._finish_swap, self.detach)
        self.if_idle = self._lock.if_idle

    @contextmanager
    def hold(self, *, patient: bool = False) -> Iterator[None]:
        """Exclusive use of the store, with Ctrl-C held back and every failure of the disk explained. May be nested.

        What would be lost by giving up is `patient`, and waits for as long as it takes.
        """
        with interrupts.held(), self.explained():
            if self._lock.mine:
                yield
                return
            with self._lock.held(self._announce, patient=patient):
                yield

    @contextmanager
    def explained(self, file: Path | None = None) -> Iterator[None]:
        """A failure of DuckDB that has no other cause is damage to `file`."""
        try:
            yield
        except (OSError, duckdb.Error) as error:
            raise self.fail(*self._explain(error, file)) from error

    def detach(self) -> None:
        """For the holder: leaves the files complete and closed."""
        for close in self.closers:
            close()

    def swap(self, *, keep_old: bool = False) -> Path | None:
        """Put every rewritten file in place. Once the mark exists, whoever holds the store next finishes the job.

        With `keep_old`, the mark is a folder that the old files move into. Gives the name that it then gets.
        """
        if not self.path:
            return None
        self.detach()
        if keep_old:
            (self.path / _SWAP_MARK).mkdir(mode=0o700)
        else:
            for path in self.leftovers():
                if not path.name.endswith(REWRITTEN):
                    (shutil.rmtree if path.is_dir() else os.unlink)(path)
            (self.path / _SWAP_MARK).touch()
        return self._finish_swap()

    @contextmanager
    def importing(self, session: str) -> Iterator[None]:
        """If the block breaks off, a mark says that the transcript may hold rows of a session that never came to be."""
        mark = self.path and self.path / f"{_IMPORT}{session}"
        if mark:
            mark.touch(0o600)
        yield
        if mark:
            mark.unlink()

    def imports(self) -> set[str]:
        """The sessions with such a mark."""
        return {mark.name.removeprefix(_IMPORT) for mark in self.path.glob(f"{_IMPORT}*")} if self.path else set()

    def leftovers(self) -> list[Path]:
        """What may hold text but is no part of the store: from a crash, of a deleted file, or set aside as damaged."""
        if not self.path:
            return []
        patterns = [f"{_ASIDE}????-??-??-*", f"{_IMPORT}*"]
        for file in ("state.duckdb", "transcript.duckdb"):
            patterns += [f"orphaned-{file}.wal*", f"{file}.new*", f"{file}{REWRITTEN}*"]
            patterns += [] if (self.path / file).exists() else [f"{file}.wal*"]
        return sorted(path for pattern in patterns for path in self.path.glob(pattern))

    def _finish_swap(self) -> Path | None:
        if not (self.path and (mark := self.path / _SWAP_MARK).exists()):
            return None
        (self.path / INDEX).unlink(missing_ok=True)
        for new in self.path.glob(f"*.duckdb{REWRITTEN}"):
            old = new.with_suffix("")
            for part in (*self.path.glob(f"{old.name}.wal*"), old):
                if mark.is_dir() and part.exists():
                    part.replace(mark / part.name)
                elif part != old:
                    part.unlink()
            new.replace(old)
        if not mark.is_dir():
            mark.unlink()
            return None
        names = (self.path / f"{_ASIDE}{date.today()}-{number}" for number in itertools.count(1))
        return mark.rename(next(name for name in names if not name.exists()))

    def _announce(self) -> None:
        self.notify(f"Waiting for the store {self.path}, which is in use. If that process is suspended, resume it.")

    def _explain(self, error: Exception, file: Path | None) -> tuple[str, str]:
        store, text = f"the store {self.path or 'in memory'}", str(error).lower()

        def says(*signs: str) -> bool:
            return any(sign in text for sign in signs)

        if isinstance(error, TimeoutError):
            return f"Another process has held {store} for minutes.", "Let it finish, or resume it if it is suspended."
        if isinstance(error, FileExistsError | NotADirectoryError):
            return f"{self.path} is a file, not a store.", "A store is a folder: give `store=` the folder's path."
        if says("no space left", "not enough space", "quota exceeded", "file too large"):
            return f"The disk that holds {store} is full.", "Free some space and try again; what was saved is intact."
        if says("permission denied", "read-only file system", "access is denied"):
            return f"Cannot use {store}: it is read-only or not yours.", f"Make it writable, or {_ELSEWHERE}"
        if says("could not set lock", "used by another process") or isinstance(error, duckdb.ResourceInUseException):
            return f"Another program has a file of {store} open.", "Close it; `langquant sql` never blocks a chat."
        if says("storage version"):
            return f"{file or self.path} was written by a newer DuckDB.", "Upgrade LangQuant and DuckDB to open it."
        if file and isinstance(error, duckdb.Error) and not says("out of memory", "too many open files"):
            return f"{file} is damaged: {str(error).splitlines()[0]}", RECOVER
        return f"Cannot use {store}: {error}", f"Try again, or {_ELSEWHERE}"


def require_usable(path: Path, fail: Fail) -> None:
    """DuckDB reads a backslash as a separator and `?` as the start of a URL's query, and takes only UTF-8."""
    for part in Path(os.path.realpath(path)).parts[1:] + path.parts[1:]:
        if odd := next((it for it in part if it in "?\\" or "\ud800" <= it <= "\udfff"), None):
            what = f"a '{odd}'" if odd.isascii() else "bytes that are not UTF-8"
            raise fail(f"DuckDB cannot use {path}, because its path has {what}.", "Rename that folder, or use another.")
