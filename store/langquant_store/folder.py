"""The folder of a store: its lock, the swap that ends a rewrite, and what to tell the user when it cannot be used."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path

import duckdb

from langquant_store.lock import locked

#: Makes the exception to raise from a cause and a next step. It is handed in because the store imports nothing.
Fail = Callable[[str, str], Exception]

#: The ending of a rewritten file that waits to take its original's place.
REWRITTEN = ".rewritten"
#: The derived index. A rewrite removes it.
INDEX = "index.sqlite"
_SWAP_MARK = "langquant.swap"
_LOCK = "lock"


class Folder:
    """With no path, the store is in memory and only threads need keeping apart."""

    def __init__(self, path: Path | None, fail: Fail) -> None:
        self.path = Path(os.path.expanduser(path)).absolute() if path else None
        self.fail = fail
        self._threads = threading.RLock()
        self._held = False

    @contextmanager
    def hold(self) -> Iterator[None]:
        """Exclusive use of the store, with every failure of the disk or of DuckDB explained. May be nested."""
        with self._threads, ExitStack() as stack:
            try:
                if self.path and not self._held:
                    self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
                    # A copy on a read-only disk may have come without its lock file, and has no writer to wait for.
                    lockable = (self.path / _LOCK).exists() or os.access(self.path, os.W_OK)
                    stack.enter_context(locked(self.path / _LOCK) if lockable else nullcontext())
                    self._held = True
                    stack.callback(setattr, self, "_held", False)
                    self._finish_swap(self.path)
                yield
            except duckdb.InterruptException:
                raise KeyboardInterrupt from None
            except (OSError, duckdb.Error) as error:
                raise self.fail(*self._explain(error)) from error

    def swap(self) -> None:
        """Put every rewritten file in place. Once the mark exists, whoever holds the store next finishes the job."""
        if self.path:
            (self.path / _SWAP_MARK).touch()
            self._finish_swap(self.path)

    @staticmethod
    def _finish_swap(path: Path) -> None:
        if (path / _SWAP_MARK).exists():
            (path / INDEX).unlink(missing_ok=True)
            for new in path.glob(f"*.duckdb{REWRITTEN}"):
                old = new.with_suffix("")
                for log in path.glob(f"{old.name}.wal*"):
                    log.unlink()
                new.replace(old)
            (path / _SWAP_MARK).unlink()

    def _explain(self, error: Exception) -> tuple[str, str]:
        store, text = f"the store {self.path or 'in memory'}", str(error).lower()
        elsewhere = "or choose another folder with `store=`."
        if isinstance(error, TimeoutError):
            return f"Another process has held {store} for minutes.", "Let it finish, or resume it if it is suspended."
        if isinstance(error, FileExistsError | NotADirectoryError):
            return f"{self.path} is a file, not a store.", "A store is a folder: give `store=` the folder's path."
        if any(sign in text for sign in ("no space left", "not enough space", "quota exceeded", "file too large")):
            return f"The disk that holds {store} is full.", "Free some space and try again; what was saved is intact."
        if any(sign in text for sign in ("permission denied", "read-only file system", "access is denied")):
            return f"Cannot use {store}: it is read-only or not yours.", f"Make it writable, {elsewhere}"
        if "could not set lock" in text:
            return f"Another program has a file of {store} open.", "Close it; `langquant sql` never blocks a chat."
        return f"Cannot use {store}: {error}", f"Restore it from a backup, {elsewhere}"
