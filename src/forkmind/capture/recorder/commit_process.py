"""A second process that commits for a busy server, so that relaying and storing use a core each.

It costs 60 MB, so it starts only under sustained load. It is a shortcut and nothing more: whatever it
does not confirm goes to the writer thread, and storing an attempt twice changes nothing.

The server writes each group to the process's input, behind its length. The process answers with one byte when it is
ready, and then with one byte for each group.
"""

import asyncio
import os
import sys
import threading
import time
from collections import deque
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path

import msgspec

from forkmind.capture.gc_tuning import tune_garbage_collector
from forkmind.capture.recorder.commit import commit
from forkmind.configuration import OwnPrices
from forkmind.errors import StoreError
from forkmind.history.records import AttemptMeta, NewAttempt
from forkmind.history.requests import RequestParser
from forkmind.providers.prices import load_prices
from forkmind.store.database import Database
from forkmind.store.engines.sqlite import Sqlite
from forkmind.store.packing import CompressedBody
from forkmind.wire.dialects import dialect_named

_BUSY_CALLS = 200
_BUSY_WINDOW_S = 1.0
_MANY_OPEN_CALLS = 100  # Then memory is what is scarce, and commits are large enough without help.
_WORTH_SHIPPING_BYTES = 32 << 10  # Beyond this, copying and parsing again cost more than they save.
_PATIENCE_S = 0.2
_CHECKPOINT_EVERY_S = 0.4
_READ_BYTES = 100 << 10  # A larger buffer would be mapped and unmapped for every read.
_LENGTH_BYTES = 8
_READY = _STORED = b"1"
_FAILED = b"0"


class _ShippedAttempt(msgspec.Struct, array_like=True, kw_only=True):
    """An attempt as it travels to the commit process."""

    key: str
    node_id: str
    parent_id: str | None
    dialect: str
    request: bytes
    meta: AttemptMeta
    body: bytes

    @staticmethod
    def of(attempt: NewAttempt) -> "_ShippedAttempt":
        return _ShippedAttempt(
            key=attempt.key,
            node_id=attempt.node_id,
            parent_id=attempt.parent_id,
            dialect=attempt.request.dialect.name,
            request=attempt.request.body(),
            meta=attempt.meta,
            body=bytes(attempt.body),
        )

    def unpacked(self, parser: RequestParser) -> NewAttempt:
        return NewAttempt(
            key=self.key,
            node_id=self.node_id,
            parent_id=self.parent_id,
            created_us=self.meta.started_us,
            request=parser.parse(dialect_named(self.dialect), self.request, self.meta.path),
            meta=self.meta,
            body=CompressedBody(self.body),
        )


class CommitProcess:
    """The server's handle on its commit process. It belongs to the event loop."""

    def __init__(self, folder: Path, own_prices: OwnPrices) -> None:
        self._folder = folder
        self._own_prices = own_prices
        self._supervising: asyncio.Task[None] | None = None
        self._input: asyncio.StreamWriter | None = None  # Set while the process is ready.
        self._unanswered: deque[asyncio.Future[bool]] = deque()
        self._window_end = 0.0
        self._calls_in_window = 0

    def start_if_busy(self, open_calls: int) -> None:
        """Count a call that ended while others were open. Many of those start the process, once at most."""
        if self._supervising or open_calls > _MANY_OPEN_CALLS:
            return
        now = time.monotonic()
        if now > self._window_end:
            self._calls_in_window = 0
            self._window_end = now + _BUSY_WINDOW_S
        self._calls_in_window += 1
        if self._calls_in_window >= _BUSY_CALLS:
            self._supervising = asyncio.create_task(self._supervise())

    def takes(self, attempt: NewAttempt) -> bool:
        """Whether the process is running, and the attempt is small and unedited."""
        is_small = attempt.request.size + attempt.body.size <= _WORTH_SHIPPING_BYTES
        return self._input is not None and is_small and attempt.original is None

    async def commit(self, attempts: Sequence[NewAttempt]) -> bool:
        """Whether the process confirms that it has stored them."""
        if self._input is None or self._input.is_closing():
            return False
        message = msgspec.msgpack.encode([_ShippedAttempt.of(attempt) for attempt in attempts])
        stored = asyncio.Future[bool]()
        self._unanswered.append(stored)
        self._input.writelines([len(message).to_bytes(_LENGTH_BYTES), message])
        return await stored

    async def _supervise(self) -> None:
        try:
            own_prices = msgspec.json.encode(self._own_prices).decode()
            # Its own session keeps Ctrl-C from it. It ends when its input does, also after kill -9.
            command = [sys.executable, "-P", "-m", __name__, str(self._folder), own_prices]
            process = await asyncio.create_subprocess_exec(
                *command, stdin=asyncio.subprocess.PIPE, stdout=asyncio.subprocess.PIPE, start_new_session=True
            )
        except OSError:
            return
        assert process.stdout
        try:
            if await process.stdout.read(1) == _READY:
                self._input = process.stdin
            while answers := await process.stdout.read(4096):
                for answer in answers:
                    self._answer_oldest(stored=answer == _STORED[0])
        finally:
            self._input = None
            while self._unanswered:
                self._answer_oldest(stored=False)
            with suppress(ProcessLookupError):
                process.kill()
            await process.wait()

    def _answer_oldest(self, *, stored: bool) -> None:
        oldest = self._unanswered.popleft()
        if not oldest.cancelled():
            oldest.set_result(stored)

    async def close(self) -> None:
        if self._supervising:
            self._supervising.cancel()
            await asyncio.wait([self._supervising])


def _serve_commits(database: Database, own_prices: OwnPrices) -> None:
    """The process's own side. It commits all the groups that have arrived as one."""
    assert isinstance(database.engine, Sqlite)
    committed = threading.Event()
    threading.Thread(target=_checkpoint_after, args=(committed, database.engine), daemon=True).start()
    load_prices()
    tune_garbage_collector()
    parser = RequestParser()
    received = bytearray()
    os.write(1, _READY)
    while chunk := os.read(0, _READ_BYTES):
        received += chunk
        groups = _take_whole_groups(received)
        if not groups:
            continue
        attempts = [shipped.unpacked(parser) for group in groups for shipped in group]
        try:
            commit(database, attempts, _PATIENCE_S, own_prices)
        except Exception:  # The writer thread meets the same fault, and reports it.
            os.write(1, _FAILED * len(groups))
        else:
            os.write(1, _STORED * len(groups))
            committed.set()


def _take_whole_groups(received: bytearray) -> list[list[_ShippedAttempt]]:
    groups = []
    while len(received) >= _LENGTH_BYTES:
        end = _LENGTH_BYTES + int.from_bytes(received[:_LENGTH_BYTES])
        if len(received) < end:
            break
        groups.append(msgspec.msgpack.decode(memoryview(received)[_LENGTH_BYTES:end], type=list[_ShippedAttempt]))
        del received[:end]
    return groups


def _checkpoint_after(committed: threading.Event, engine: Sqlite) -> None:
    """Keep SQLite's log short. The commit that fills it waits for all of it to be synced, and every call with it."""
    while committed.wait():
        time.sleep(_CHECKPOINT_EVERY_S)
        committed.clear()
        with suppress(StoreError):
            engine.checkpoint()


if __name__ == "__main__":
    with suppress(BrokenPipeError), closing(Database(Path(sys.argv[1]))) as opened:
        _serve_commits(opened, msgspec.json.decode(sys.argv[2], type=OwnPrices))
