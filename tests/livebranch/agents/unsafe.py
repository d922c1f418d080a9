"""Tries to branch in each way that must be refused, and reports the reasons."""

import asyncio
import os
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor

import aiosqlite
import uvloop
from common import HINTS, ask, say

from forkmind import ForkMindError, live


def refusal(hints=HINTS, **options):
    try:
        live.branch(hints, **options)
    except ForkMindError as error:
        return str(error)
    os._exit(9)


async def in_a_loop():
    return refusal()


async def with_aiosqlite():
    async with aiosqlite.connect(":memory:"):
        return refusal()


said = {}
stop = threading.Event()
said["name"] = refusal({"../x": "y"})
said["workspace"] = refusal(workspace="nowhere")
said["uvloop"] = uvloop.run(in_a_loop())
with ThreadPoolExecutor(1, "tool") as pool:
    said["worker"] = pool.submit(refusal).result()
database = sqlite3.connect("busy.db")
database.executescript("CREATE TABLE t (a)")
database.execute("INSERT INTO t VALUES (1)")
said["transaction"] = refusal()
database.close()
threading.Thread(target=stop.wait, name="poller").start()
said["thread"] = refusal()
slow = threading.Thread(target=ask, args=("slow",), name="caller")
slow.start()
while not os.access("arrived", os.F_OK):
    asyncio.run(asyncio.sleep(0.01))
said["call"] = refusal(ignore_threads=["poller", "call*"])
stop.set()
said["aiosqlite"] = asyncio.run(with_aiosqlite())
say(None, said)
