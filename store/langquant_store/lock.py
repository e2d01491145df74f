"""The lock that every process takes before it touches a store's files. The system frees it when a process dies.

Not the `filelock` package: that opens its file for writing, so it cannot lock a read-only store.
"""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

#: A turn holds the lock for milliseconds; only erasing or importing a very large store comes near this.
PATIENCE_SECONDS = 120.0

if sys.platform == "win32":
    import msvcrt

    def _try_lock(descriptor: int) -> None:
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)

else:
    import fcntl

    def _try_lock(descriptor: int) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Hold the lock, or raise `TimeoutError`. The file is opened to read, so a read-only store can be locked too."""
    descriptor = os.open(path, os.O_RDONLY | os.O_CREAT, 0o600)
    try:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            try:
                _try_lock(descriptor)
                break
            except (BlockingIOError, PermissionError):
                if time.monotonic() > deadline:
                    raise TimeoutError from None
                time.sleep(0.002)
        yield
    finally:
        os.close(descriptor)
