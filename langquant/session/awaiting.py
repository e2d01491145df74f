"""Runs a session's blocking calls for an event loop: in a thread, and one at a time."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TypeVar

T = TypeVar("T")


class Awaiting:
    """`hang_up` ends a reply that is being waited for. A call that is cancelled returns only when its thread has."""

    def __init__(self, hang_up: Callable[[], None]) -> None:
        self._hang_up, self._lock = hang_up, asyncio.Lock()

    async def call(self, work: Callable[[], T]) -> T:
        async with self._lock:
            return await self._in_thread(work)

    async def each(self, pieces: Generator[str]) -> AsyncGenerator[str]:
        async with self._lock:
            try:
                while (piece := await self._in_thread(lambda: next(pieces, None))) is not None:
                    yield piece
            finally:
                await self._in_thread(pieces.close)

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
