"""The lock that every process takes before it touches a store's files. The system frees it when a process dies.

The threads of a process pass it among themselves, with the files attached, until none of them waits for it or another
process does. That one says so by touching the lock's file.

Not the `filelock` package: that opens its file for writing, so it cannot lock a read-only store.
"""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from langquant_store import interrupts

#: A turn holds the lock for milliseconds; only erasing or importing a very large store comes near this.
PATIENCE_SECONDS = 120.0
#: A longer wait is announced.
SILENT_SECONDS = 3.0
_POLL_SECONDS = 0.002
#: A busy process keeps the lock this long even if another waits, so that two of them do not checkpoint at each step.
_LEASE_SECONDS = 0.05

if sys.platform == "win32":
    import msvcrt

    def _try_lock(descriptor: int) -> None:
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)

else:
    import fcntl

    def _try_lock(descriptor: int) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)


class Lock:
    """With no path, it only keeps threads apart. `taken` and `leaving` run under it, when it changes process."""

    def __init__(self, path: Path | None, taken: Callable[[], object], leaving: Callable[[], None]) -> None:
        self._path, self._taken, self._leaving = path, taken, leaving
        self._turn = threading.Condition()
        self._owner: int | None = None
        self._waiting = 0
        self._descriptor: int | None = None
        #: When the file was locked, and when it had last been touched then.
        self._since, self._touched = 0.0, 0
        self._gave_way = False

    @property
    def mine(self) -> bool:
        return self._owner == threading.get_ident()

    @contextmanager
    def held(self, announce: Callable[[], None], *, patient: bool) -> Iterator[None]:
        """Unless it is `patient`, this raises `TimeoutError` in the end. Ctrl-C must be held back around it."""
        pauses = _pauses(announce, patient)
        with self._turn:
            self._waiting += 1
            try:
                # A thread gives up only while another is the owner, so the lock is never passed to nobody.
                while self._owner is not None:
                    next(pauses)
                    self._turn.wait(0.1)
            finally:
                self._waiting -= 1
            self._owner = threading.get_ident()
        try:
            if self._path and self._descriptor is None:
                self._take(self._path, pauses)
            yield
        finally:
            self._pass_on()

    def if_idle(self, action: Callable[[], None]) -> None:
        """Do it unless a thread is using the lock. Other processes do not count."""
        with interrupts.held(), self._turn:
            if self._owner is None and not self._waiting:
                action()

    def _take(self, path: Path, pauses: Iterator[None]) -> None:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if self._gave_way:
            time.sleep(5 * _POLL_SECONDS)
        # A copy on a read-only disk may have come without its lock file, and has no writer to wait for.
        if not (path.exists() or os.access(path.parent, os.W_OK)):
            return
        # Opened to read, so that a read-only store can be locked too.
        descriptor = os.open(path, os.O_RDONLY | os.O_CREAT, 0o600)
        try:
            while not _locked(descriptor):
                next(pauses)
                with suppress(OSError):
                    os.utime(path)
                time.sleep(_POLL_SECONDS)
            self._since, self._touched = time.monotonic(), os.fstat(descriptor).st_mtime_ns
            self._taken()
        except BaseException:
            os.close(descriptor)
            raise
        self._descriptor = descriptor

    def _pass_on(self) -> None:
        with self._turn:
            self._gave_way = self._waiting > 0 and self._is_wanted()
            if self._waiting and self._descriptor is not None and not self._gave_way:
                self._free()
                return
        descriptor, self._descriptor = self._descriptor, None
        try:
            self._leaving()
        finally:
            if descriptor is not None:
                os.close(descriptor)
            self._free()

    def _free(self) -> None:
        with self._turn:
            self._owner = None
            self._turn.notify()

    def _is_wanted(self) -> bool:
        if self._descriptor is None or time.monotonic() < self._since + _LEASE_SECONDS:
            return False
        return os.fstat(self._descriptor).st_mtime_ns != self._touched


def _locked(descriptor: int) -> bool:
    try:
        _try_lock(descriptor)
    except (BlockingIOError, PermissionError):
        return False
    return True


def _pauses(announce: Callable[[], None], patient: bool) -> Iterator[None]:
    """Yields for as long as the wait may go on."""
    started, silent = time.monotonic(), True
    while (waited := time.monotonic() - started) < PATIENCE_SECONDS or patient:
        if silent and waited >= SILENT_SECONDS:
            silent = False
            announce()
        if not (patient and silent):  # Finished work outlasts a Ctrl-C that comes during a short wait.
            interrupts.deliver()
        yield
    raise TimeoutError
