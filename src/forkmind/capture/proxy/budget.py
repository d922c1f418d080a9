"""The budget for request bodies in memory, which all the requests to one server share.

A request asks for room once, for the most that it can need, and later only gives room back. So nobody waits while
holding any, and half-read bodies cannot wait for each other.
"""

import asyncio
from collections import deque
from typing import NamedTuple

from forkmind.errors import ForkMindError
from forkmind.settings import Settings

SMALL_BODY_BYTES = 1 << 20
RETRY_AFTER = ("retry-after", "2")


class BusyError(ForkMindError):
    """No room for a body came free in time."""

    http_status = 503
    title = "busy"


class _Waiter(NamedTuple):
    """A request in the queue for room."""

    size: int
    granted: asyncio.Event


class _Pool:
    """A number of bytes that is lent out in order of asking."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self._free = capacity
        self._waiters: deque[_Waiter] = deque()

    async def take(self, size: int, wait_s: float) -> None:
        """Raises TimeoutError, having taken nothing, if the bytes are not free in time."""
        if size <= self._free and not self._waiters:
            self._free -= size
            return
        waiter = _Waiter(size, asyncio.Event())
        self._waiters.append(waiter)
        try:
            async with asyncio.timeout(wait_s):
                await waiter.granted.wait()
        except BaseException:
            if waiter.granted.is_set():
                self._free += size
            else:
                self._waiters.remove(waiter)
            self._grant()
            raise

    def give_back(self, size: int) -> None:
        self._free += size
        self._grant()

    def _grant(self) -> None:
        while self._waiters and self._waiters[0].size <= self._free:
            waiter = self._waiters.popleft()
            self._free -= waiter.size
            waiter.granted.set()


class Reservation:
    """The room that one request holds."""

    def __init__(self, pool: _Pool, size: int) -> None:
        self._pool = pool
        self._size = size

    def shrink_to(self, size: int) -> None:
        """Give back all but this many bytes."""
        if size < self._size:
            self._pool.give_back(self._size - size)
            self._size = size


class BodyBudget:
    """Lends room to request bodies. It belongs to one event loop.

    Small bodies have a pool of their own, so that they never wait behind large ones.
    """

    def __init__(self, settings: Settings) -> None:
        self._limits = settings.bodies
        self._small = _Pool(self._limits.budget_mib << 20)
        self._large = _Pool(self._limits.budget_mib << 20)

    @property
    def stall_s(self) -> float:
        """How long an upload may go without progress."""
        return self._limits.stall_s

    async def reserve(self, size: int) -> Reservation:
        """Wait for room, or raise BusyError. A body that is larger than the whole budget gets all of it."""
        pool = self._small if size <= SMALL_BODY_BYTES else self._large
        size = min(size, pool.capacity)
        try:
            await pool.take(size, self._limits.wait_s)
        except TimeoutError:
            raise BusyError(
                f"Other requests fill the budget of {self._limits.budget_mib} MiB for bodies in memory, and no room "
                f"came free in {self._limits.wait_s:g} s. This request was neither sent nor recorded. "
                "Try again, or raise `budget_mib` under [bodies] in config.toml."
            ) from None
        return Reservation(pool, size)
