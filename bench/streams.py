"""The server's peak resident memory in MB, with any child process."""

import asyncio
import threading
from contextlib import contextmanager, suppress

import aiohttp
import psutil

from bench.common import Figure, Prose, peer, sandbox
from tests.support import user
from tests.support.sandbox import CHAT
from tests.support.upstream import DONE

STREAMS = 500
TOKENS = 500


@contextmanager
def _peak(pid):
    """Yields a list, which a thread fills with samples of the process's memory until the block ends."""
    samples = []
    over = threading.Event()
    server = psutil.Process(pid)

    def sample():
        while not over.wait(0.02):
            with suppress(psutil.NoSuchProcess):
                samples.append(sum(process.memory_info().rss for process in (server, *server.children())) / 1e6)

    threading.Thread(target=sample).start()
    try:
        yield samples
    finally:
        over.set()


async def _stream_all(url, prose):
    async def stream(session):
        async with session.post(CHAT, json={"model": "m", "stream": True, "messages": [user(prose(1400))]}) as reply:
            assert (await reply.read()).endswith(DONE)

    async with aiohttp.ClientSession(url, connector=aiohttp.TCPConnector(limit=0)) as session:
        await asyncio.gather(*(stream(session) for _ in range(STREAMS)))


def measure():
    with peer("streaming", str(STREAMS), str(TOKENS)) as provider, sandbox(provider) as box:
        with _peak(box.start(installed=True).process.pid) as samples:
            asyncio.run(_stream_all(box.url, Prose()))
        box.stop()
        assert box.open().stats(state="complete").totals.attempts == STREAMS
    yield Figure(f"{STREAMS} streams at once", max(samples), f"{samples[0]:.0f} before the first", at_most=250)
