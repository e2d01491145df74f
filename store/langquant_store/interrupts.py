"""Holds Ctrl-C back while finished work is on its way into the store. It is delivered late, but never dropped.

DuckDB would report it as an error of its own, and it could come between a commit and the note that it was made.
"""

import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType


class _Holder:
    def __init__(self, usual: Callable[[int, FrameType | None], object]) -> None:
        self.usual = usual
        self._caught = False

    def __call__(self, number: int, frame: FrameType | None) -> None:
        self._caught = True

    def deliver(self) -> None:
        if self._caught:
            self._caught = False
            self.usual(signal.SIGINT, None)


@contextmanager
def held() -> Iterator[None]:
    """Ctrl-C takes effect when the outermost such block ends, or in a block that is `allowed`."""
    usual = _handler()
    if not callable(usual) or isinstance(usual, _Holder):
        yield
        return
    signal.signal(signal.SIGINT, holder := _Holder(usual))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual)
        holder.deliver()


@contextmanager
def allowed() -> Iterator[None]:
    """For a part of a `held` block that is slow, and safe to drop."""
    if not isinstance(holder := _handler(), _Holder):
        yield
        return
    try:
        signal.signal(signal.SIGINT, holder.usual)
        holder.deliver()
        yield
    finally:
        signal.signal(signal.SIGINT, holder)


@contextmanager
def not_inherited() -> Iterator[None]:
    """A process that is started in the block gets no Ctrl-C from the terminal, not even while Python starts."""
    if sys.platform == "win32":
        yield
        return
    with held():
        usual = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            yield
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, usual)


def deliver() -> None:
    """Let a Ctrl-C that was held back take effect here."""
    if isinstance(holder := _handler(), _Holder):
        holder.deliver()


def _handler() -> object:
    """Only the main thread is ever interrupted."""
    return signal.getsignal(signal.SIGINT) if threading.current_thread() is threading.main_thread() else None
