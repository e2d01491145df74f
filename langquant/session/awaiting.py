"""Runs a session's blocking calls for an event loop: in a thread, and one at a time."""

import asyncio
import weakref
from collections.abc import AsyncGenerator, Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TypeVar

T = TypeVar("T")


class Awaiting:
    """`hang_up` ends a reply that is being waited for. A call that is cancelled returns only when its thread has."""

    def __init__(self, hang_up: Callable[[], None]) -> None:
        self._hang_up = hang_up
        self._locks = weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Lock]()
        #: The stream that has the turn, with the task that reads it.
        self._reading: tuple[object, Callable[[], AsyncGenerator[str] | None]] | None = None

    async def call(self, work: Callable[[], T]) -> T:
        async with await self._turn():
            return await self._in_thread(work)

    def each(self, pieces: Generator[str]) -> AsyncGenerator[str]:
        async def stream() -> AsyncGenerator[str]:
            async with await self._turn():
                self._reading = asyncio.current_task(), itself
                try:
                    while (piece := await self._in_thread(lambda: next(pieces, None))) is not None:
                        yield piece
                finally:
                    self._reading = None
                    await self._in_thread(pieces.close)

        itself = weakref.ref(made := stream())
        return made

    async def _turn(self) -> asyncio.Lock:
        """A task that has left a stream half read would wait for itself, so that stream is closed."""
        if self._reading and self._reading[0] is asyncio.current_task() and (left := self._reading[1]()):
            await left.aclose()
        return self._locks.setdefault(asyncio.get_running_loop(), asyncio.Lock())

    async def _in_thread(self, work: Callable[[], T]) -> T:
        # Not the loop's own few threads: a reply takes minutes, and many sessions may wait for one.
        thread = ThreadPoolExecutor(1)
        running = asyncio.wrap_future(thread.submit(work))
        thread.shutdown(wait=False)
        try:
            return await asyncio.shield(running)
        except asyncio.CancelledError:
            while not running.done():  # Again and again, since the call may not have connected yet.
                self._hang_up()
                with suppress(asyncio.CancelledError):
                    await asyncio.wait([running], timeout=0.05)
            running.exception()
            raise
