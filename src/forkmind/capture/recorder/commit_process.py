"""A second process that commits for a busy server, so that relaying and storing use a core each.

It costs 60 MB, so it starts only under sustained load. It is a shortcut and nothing more: whatever it
does not confirm goes to the writer thread, and storing an attempt twice changes nothing.
"""

import asyncio
import os
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from pathlib import Path

import msgspec

from forkmind.capture.gc_tuning import tune_garbage_collector
from forkmind.capture.recorder.commit import commit
from forkmind.errors import StoreError
from forkmind.history.records import AttemptMeta, NewAttempt
from forkmind.history.requests import RequestParser
from forkmind.providers.prices import load_prices
from forkmind.store.database import Database
from forkmind.store.engines.sqlite import Sqlite
from forkmind.store.packing import CompressedBody
from forkmind.wire.dialects import dialect_named

_BUSY_CALLS, _BUSY_WINDOW_S = 200, 1.0
_MANY_OPEN_CALLS = 100  # Then memory is what is scarce, and commits are large enough without help.
_WORTH_SHIPPING_BYTES = 32 << 10  # Beyond this, copying and parsing again cost more than they save.
_PATIENCE_S = 0.2
_CHECKPOINT_EVERY_S = 0.4
_READ_BYTES = 100 << 10  # A larger buffer would be mapped and unmapped for every read.
_STORED, _FAILED = b"1", b"0"


class _Shipped(msgspec.Struct, array_like=True):
    key: str
    node_id: str
    parent_id: str | None
    dialect: str
    request: bytes
    meta: AttemptMeta
    body: bytes


class CommitProcess:
    """The server's side. Belongs to the event loop."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._task: asyncio.Task[None] | None = None
        self._jobs: asyncio.StreamWriter | None = None
        self._waiting: deque[Callable[[bool], None]] = deque()
        self._window_end = 0.0
        self._calls = 0

    def takes(self, recording: NewAttempt) -> bool:
        small = recording.request.size + recording.body.size <= _WORTH_SHIPPING_BYTES
        return self._jobs is not None and small and recording.original is None

    def count_call(self, open_calls: int) -> None:
        if self._task or open_calls > _MANY_OPEN_CALLS:
            return
        if (now := time.monotonic()) > self._window_end:
            self._calls, self._window_end = 0, now + _BUSY_WINDOW_S
        self._calls += 1
        if self._calls >= _BUSY_CALLS:
            self._task = asyncio.create_task(self._supervise())

    def submit(self, recordings: Sequence[NewAttempt], done: Callable[[bool], None]) -> None:
        if self._jobs is None or self._jobs.is_closing():
            return done(False)
        shipped = [
            _Shipped(
                *(one.key, one.node_id, one.parent_id, one.request.dialect.name),
                *(one.request.body(), one.meta, bytes(one.body)),
            )
            for one in recordings
        ]
        message = msgspec.msgpack.encode(shipped)
        self._waiting.append(done)
        return self._jobs.writelines([len(message).to_bytes(8), message])

    async def _supervise(self) -> None:
        try:
            # Its own session keeps Ctrl-C from it. It ends when its input does, also after kill -9.
            process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", __name__, str(self._folder)),
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                start_new_session=True,
            )
        except OSError:
            return
        assert process.stdin and process.stdout
        try:
            if await process.stdout.read(1) == _STORED:
                self._jobs = process.stdin
            while answers := await process.stdout.read(4096):
                for answer in answers:
                    self._waiting.popleft()(answer == _STORED[0])
        finally:
            self._jobs = None
            while self._waiting:
                self._waiting.popleft()(False)
            with suppress(ProcessLookupError):
                process.kill()
            await process.wait()

    async def close(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])


def _take_messages(buffer: bytearray) -> list[list[_Shipped]]:
    messages = []
    while len(buffer) >= 8 and len(buffer) >= (end := 8 + int.from_bytes(buffer[:8])):
        messages.append(msgspec.msgpack.decode(memoryview(buffer)[8:end], type=list[_Shipped]))
        del buffer[:end]
    return messages


def _checkpoint_after(committed: threading.Event, engine: Sqlite) -> None:
    """The commit that fills the log waits for all of it to be synced, and every call with it. This leaves it little."""
    while committed.wait():
        time.sleep(_CHECKPOINT_EVERY_S)
        committed.clear()
        with suppress(StoreError):
            engine.checkpoint()


def _work(database: Database) -> None:
    parser, buffer, committed = RequestParser(), bytearray(), threading.Event()
    assert isinstance(database.engine, Sqlite)
    threading.Thread(target=_checkpoint_after, args=(committed, database.engine), daemon=True).start()
    load_prices()
    tune_garbage_collector()
    os.write(1, _STORED)
    while chunk := os.read(0, _READ_BYTES):
        buffer += chunk
        if not (messages := _take_messages(buffer)):
            continue
        recordings = []
        for one in (one for message in messages for one in message):
            request = parser.parse(dialect_named(one.dialect), one.request)
            identity = (one.key, one.node_id, one.parent_id, one.meta.started_us)
            recordings.append(NewAttempt(*identity, request, one.meta, CompressedBody(one.body)))
        try:
            commit(database, recordings, _PATIENCE_S)
        except Exception:  # The writer thread meets the same fault, and reports it.
            os.write(1, _FAILED * len(messages))
        else:
            os.write(1, _STORED * len(messages))
            committed.set()


if __name__ == "__main__":
    with suppress(BrokenPipeError), closing(Database(Path(sys.argv[1]))) as opened:
        _work(opened)
