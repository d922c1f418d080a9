"""Calls in flight, shown to other processes through a small file that is kept fresh while there are any."""

import asyncio
import secrets
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path

import msgspec

from forkmind.files import write_atomically
from forkmind.history.models import Model
from forkmind.history.read.previews import without_marks
from forkmind.history.records import NewAttempt
from forkmind.history.write.passages import prompt_preview
from forkmind.store.folder import IN_FLIGHT
from forkmind.wire.jsontext import dumps, loads

_EVERY_S = 0.25
_STALE_S = 5
_MAX_SHOWN = 200


class InFlight(Model, frozen=True, kw_only=True):
    """A call whose answer is still arriving. `origin` is the node that it forks or replays."""

    id: str
    parent_id: str | None
    origin: str | None
    model: str | None
    prompt: str
    is_probe: bool = False


class InFlightCalls:
    """One event loop's calls in flight. It never makes the store's folder, and a failure to write is no matter."""

    def __init__(self, store_dir: Path) -> None:
        self._path = store_dir / IN_FLIGHT / f"{secrets.token_hex(6)}.json"
        self._attempts: dict[str, NewAttempt] = {}
        self._timer: asyncio.TimerHandle | None = None
        self._thread = ThreadPoolExecutor(1, "forkmind-in-flight")  # A disk that hangs must not stop the loop.
        self._writing: Future[None] | None = None

    @contextmanager
    def showing(self, attempt: NewAttempt) -> Iterator[None]:
        """The attempt is in flight during the block."""
        self._attempts[attempt.meta.id] = attempt
        if self._timer is None:
            self._publish_soon()
        try:
            yield
        finally:
            del self._attempts[attempt.meta.id]

    def count(self, run_id: str) -> int:
        return sum(attempt.meta.run == run_id for attempt in self._attempts.values())

    def _publish_soon(self) -> None:
        self._timer = asyncio.get_running_loop().call_later(_EVERY_S, self._publish)

    def _publish(self) -> None:
        if self._writing and not self._writing.done():
            self._publish_soon()
            return
        self._timer = None
        if self._attempts:
            self._publish_soon()
        calls = [_described(attempt) for attempt in islice(self._attempts.values(), _MAX_SHOWN)]
        with suppress(RuntimeError):  # No thread can be started.
            self._writing = self._thread.submit(self._write, calls)

    def _write(self, calls: list[InFlight]) -> None:
        with suppress(OSError):
            if calls:
                self._path.parent.mkdir(exist_ok=True)
                write_atomically(self._path, dumps(calls))
            else:
                self._path.unlink()
                self._path.parent.rmdir()

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = None
        self._thread.shutdown()
        self._write([])


def _described(attempt: NewAttempt) -> InFlight:
    return InFlight(
        id=attempt.node_id,
        parent_id=attempt.parent_id,
        origin=attempt.meta.fork_of or attempt.meta.replay_of,
        model=attempt.request.head.model,
        prompt=without_marks(prompt_preview(attempt)),
        is_probe=attempt.meta.probe is not None,
    )


def calls_in_flight(store_dir: Path) -> list[InFlight]:
    """The calls of every process that records into this store."""
    calls: list[InFlight] = []
    with suppress(OSError):  # The folder comes and goes.
        for path in sorted((store_dir / IN_FLIGHT).glob("[!.]*.json")):
            with suppress(OSError, ValueError):
                if time.time() - path.stat().st_mtime > _STALE_S:  # Its process was killed.
                    path.unlink()
                else:
                    calls += msgspec.convert(loads(path.read_bytes()), list[InFlight])
    return calls
