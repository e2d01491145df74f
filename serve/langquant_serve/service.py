"""What every route shares: the store, the models, and threads for all that blocks."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from langquant.models.equipment import Equipment
from langquant.session.archive import Archive

#: More requests than this at once are refused.
MOST_REQUESTS = 128

T = TypeVar("T")


class Service:
    """`choices` are the settings of new sessions. `spelled` words an error as the command line does."""

    def __init__(
        self, archive: Archive, equipment: Equipment, choices: dict[str, Any], spelled: Callable[[str], str] = str
    ) -> None:
        self.archive, self.equipment, self.choices, self.spelled = archive, equipment, choices, spelled
        # Enough that no request waits for a thread while others wait for a model or a lock.
        self.threads = ThreadPoolExecutor(4 * MOST_REQUESTS)

    async def run(self, work: Callable[..., T], *arguments: Any) -> T:
        return await asyncio.get_running_loop().run_in_executor(self.threads, work, *arguments)
