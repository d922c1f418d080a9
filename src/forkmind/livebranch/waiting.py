"""Waiting for several events, with one time limit."""

import asyncio
from contextlib import suppress


async def wait_for_all(*events: asyncio.Event, timeout_s: float | None = None) -> bool:
    """Wait until every event is set or the time is up. Return whether all are set."""
    with suppress(TimeoutError):
        async with asyncio.timeout(timeout_s):
            for event in events:
                await event.wait()
    return all(event.is_set() for event in events)
