"""Calls in flight, shown to other processes through a small file that is kept fresh while there are any."""

import asyncio
import secrets
import time
from contextlib import suppress
from itertools import islice
from pathlib import Path

import msgspec

from forkmind.files import write_atomically
from forkmind.history.models import Model
from forkmind.history.records import NewAttempt
from forkmind.history.write.passages import prompt_preview
from forkmind.store.folder import IN_FLIGHT
from forkmind.wire.jsontext import dumps, loads

_EVERY_S = 0.25
_STALE_S = 5
_MAX_SHOWN = 200


class InFlight(Model, frozen=True):
    """`origin` is the node that it forks or replays."""

    id: str
    parent_id: str | None
    origin: str | None
    model: str | None
    prompt: str


class InFlightCalls:
    """Belongs to the event loop. It never makes the store's folder, and a failure to write is no matter."""

    def __init__(self, store_dir: Path) -> None:
        self._path = store_dir / IN_FLIGHT / f"{secrets.token_hex(6)}.json"
        self._calls: dict[str, NewAttempt] = {}
        self._timer: asyncio.TimerHandle | None = None

    def add(self, recording: NewAttempt) -> None:
        self._calls[recording.meta.id] = recording
        self._timer = self._timer or asyncio.get_running_loop().call_later(_EVERY_S, self._publish)

    def remove(self, recording: NewAttempt) -> None:
        del self._calls[recording.meta.id]

    def count(self, run_id: str) -> int:
        return sum(recording.meta.run == run_id for recording in self._calls.values())

    def _publish(self) -> None:
        if not self._calls:
            return self.close()
        self._timer = asyncio.get_running_loop().call_later(_EVERY_S, self._publish)
        calls = list(map(_described, islice(self._calls.values(), _MAX_SHOWN)))
        with suppress(OSError):
            self._path.parent.mkdir(exist_ok=True)
            write_atomically(self._path, dumps(calls))
        return None

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = None
        with suppress(OSError):
            self._path.unlink()
            self._path.parent.rmdir()


def _described(call: NewAttempt) -> InFlight:
    origin = call.meta.fork_of or call.meta.replay_of
    return InFlight(call.node_id, call.parent_id, origin, call.request.head.model, prompt_preview(call))


def calls_in_flight(store_dir: Path) -> list[InFlight]:
    calls: list[InFlight] = []
    with suppress(OSError):  # The folder comes and goes.
        for path in sorted((store_dir / IN_FLIGHT).glob("[!.]*.json")):
            with suppress(OSError, ValueError):
                if time.time() - path.stat().st_mtime > _STALE_S:  # Its process was killed.
                    path.unlink()
                else:
                    calls += msgspec.convert(loads(path.read_bytes()), list[InFlight])
    return calls
