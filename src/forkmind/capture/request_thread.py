"""One thread for work on large requests, so that the event loop stays free and memory stays low.

`asyncio.to_thread` spreads such work over several threads, and malloc keeps for each of them the most that it has ever
held. That was 20 MB a thread in a run of 1,000 steps with screenshots. Most of the work holds the GIL anyway.
"""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

_Result = TypeVar("_Result")


class RequestThread:
    """Runs functions one after another. The thread starts when it is first needed, and ends when this is dropped."""

    def __init__(self, name: str) -> None:
        self._executor = ThreadPoolExecutor(1, name)

    async def run(self, work: Callable[[], _Result]) -> _Result:
        return await asyncio.get_running_loop().run_in_executor(self._executor, work)
