"""Ten minutes of mixed load: the server's memory and descriptors in the last fifth, against the second."""

import asyncio
import itertools
import json
import random
import statistics
import time
from collections import Counter
from contextlib import suppress

import aiohttp
import psutil

from bench.common import Figure, Prose, peer, sandbox, scaled
from bench.load import assert_stored
from bench.peers import TEXT
from tests.support import assistant, user
from tests.support.sandbox import CHAT
from tests.support.upstream import DONE

SECONDS = scaled(600, least=10)
AGENTS = 8
PAUSE_S = 0.2
MOST_TURNS = 60
MIX = {"plain": 45, "stream": 45, "hang-up": 10}


async def _paced(pause_s):
    """Yield on a fixed schedule, so that the rate does not depend on the server while it keeps up."""
    started = time.monotonic()
    for tick in itertools.count(random.random()):
        await asyncio.sleep(started + tick * pause_s - time.monotonic())
        if time.monotonic() - started >= SECONDS:
            return
        yield


def _streamed_text(body):
    assert body.endswith(DONE), body
    events = (json.loads(line[6:]) for line in body.removesuffix(DONE).splitlines() if line)
    return "".join(event["choices"][0]["delta"].get("content", "") for event in events)


class Soak:
    """The clients of one server, and what they have done and measured."""

    def __init__(self, pid):
        self.server = psutil.Process(pid)
        self.prose = Prose()
        self.acknowledged = []  # Node ids.
        self.done = Counter()
        self.megabytes = []
        self.descriptors = []

    async def agent(self, session, chance):
        history = []
        turns = chance.randint(1, MOST_TURNS)
        async for _ in _paced(PAUSE_S):
            if len(history) == 2 * turns:
                history = []
                turns = chance.randint(1, MOST_TURNS)
            [kind] = chance.choices(list(MIX), list(MIX.values()))
            messages = [*history, user(self.prose(140))]
            async with session.post(
                CHAT, json={"model": "m", "stream": kind != "plain", "messages": messages}
            ) as reply:
                assert reply.status == 200, await reply.read()
                self.done[kind] += 1
                if kind == "hang-up":
                    await reply.content.readany()
                    reply.close()
                    continue
                body = await reply.read()
            text = _streamed_text(body) if kind == "stream" else json.loads(body)["choices"][0]["message"]["content"]
            assert text.startswith(TEXT), body
            self.acknowledged.append(reply.headers["x-forkmind-node-id"])
            history = [*messages, assistant(text)]

    async def reader(self, session, chance):
        async for _ in _paced(0.5):
            if self.acknowledged:
                node = f"/api/node/{chance.choice(self.acknowledged)}"
                word = chance.choice(self.prose.words)
                path = chance.choice([node, f"{node}/lineage", "/api/nodes", f"/api/search?q={word}", "/metrics"])
                async with session.get(path) as reply:
                    assert await reply.read(), path
                    assert reply.status == 200, path
                self.done["read"] += 1

    async def watcher(self, session):
        """A dashboard that is reloaded every five seconds."""
        async for _ in _paced(5):
            with suppress(TimeoutError):
                async with asyncio.timeout(4), session.get("/api/stream") as reply:
                    assert reply.status == 200
                    async for _chunk in reply.content.iter_any():
                        pass

    async def sampler(self):
        async for _ in _paced(0.5):
            with suppress(psutil.NoSuchProcess):
                processes = [self.server, *self.server.children(recursive=True)]
                megabytes = sum(process.memory_info().rss for process in processes) / 1e6
                descriptors = sum(process.num_fds() for process in processes)
                self.megabytes.append(megabytes)
                self.descriptors.append(descriptors)

    async def run(self, url):
        async with aiohttp.ClientSession(url) as session:
            agents = (self.agent(session, random.Random(number)) for number in range(AGENTS))
            await asyncio.gather(*agents, self.reader(session, random.Random(7)), self.watcher(session), self.sampler())


def _fifths(values):
    return [statistics.median(values[len(values) * n // 5 : len(values) * (n + 1) // 5]) for n in range(5)]


def measure():
    with peer("talking") as provider, sandbox(provider) as box:
        soak = Soak(box.start(installed=True).process.pid)
        before = sum(soak.server.cpu_times()[:2])
        asyncio.run(soak.run(box.url))
        busy = (sum(soak.server.cpu_times()[:2]) - before) / SECONDS
        box.stop()
        assert_stored(box, soak.acknowledged)
        stats = box.open().stats()
    calls = sum(soak.done[kind] for kind in MIX)
    assert stats.totals.attempts == calls, (stats.totals, soak.done)
    mix = ", ".join(f"{count:,} {kind}" for kind, count in sorted(soak.done.items()))
    yield Figure("calls a second, all stored", calls / SECONDS, f"{mix}; {stats.roots:,} conversations")
    yield Figure("the server's share of one core", busy, f"{stats.disk_bytes / 1e6:.0f} MB on disk")
    for name, values, target in (("MB", soak.megabytes, 1.1), ("descriptors", soak.descriptors, 1.2)):
        fifths = _fifths(values)
        detail = f"{', '.join(f'{fifth:.0f}' for fifth in fifths)} by fifths; peak {max(values):.0f}"
        yield Figure(f"{name}, last fifth against second", fifths[4] / fifths[1], detail, at_most=target)
