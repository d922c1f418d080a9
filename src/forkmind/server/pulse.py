"""The pulse: a stream that tells an open dashboard when any process has changed the store."""

import asyncio
import hashlib
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import suppress
from pathlib import Path

from forkmind.capture.recorder.in_flight import InFlight, calls_in_flight
from forkmind.errors import DatabaseAwayError
from forkmind.history.models import Model
from forkmind.history.read.nodes import newest_cursor
from forkmind.store.changes import changeable_state
from forkmind.store.database import Database
from forkmind.wire.jsontext import dumps

_POLL_S = 0.25
# Pinned tests are watched one by one, since an editor may rewrite one in place. A capsule never changes.
_WATCHED_FILES = ("regressions/*.json", "trajectories/*.json", "contexts", "replicas.json")


class Pulse(Model, frozen=True, kw_only=True):
    """What the dashboard watches, to know when to refresh.

    `cursor` grows with every attempt that is stored. `revision` changes with tags, removals, runs, pins and capsules.
    """

    cursor: int
    revision: str
    in_flight: list[InFlight]


async def pulse_events(database: Database, is_stopping: Callable[[], bool]) -> AsyncIterator[bytes]:
    """Yield a server-sent event with the pulse, at once and then whenever it changes."""
    last_sent = None
    while not is_stopping():
        with suppress(DatabaseAwayError):
            pulse = await asyncio.to_thread(read_pulse, database)
            if pulse != last_sent:
                last_sent = pulse
                yield b"retry: 1000\ndata: %s\n\n" % dumps(pulse)
        await asyncio.sleep(_POLL_S)


def read_pulse(database: Database) -> Pulse:
    in_flight = [call for call in calls_in_flight(database.folder) if not call.is_probe]
    return Pulse(cursor=newest_cursor(database), revision=_revision(database), in_flight=in_flight)


def _revision(database: Database) -> str:
    with database.read() as connection:
        stored = changeable_state(connection)
    files = sorted(_file_states(database.folder))
    return hashlib.sha256(ascii([stored, files]).encode()).hexdigest()[:16]


def _file_states(store: Path) -> Iterator[tuple[Path, int, int]]:
    """Yield each watched file with the time of its last change, and its size."""
    for pattern in _WATCHED_FILES:
        for path in store.glob(pattern):
            with suppress(OSError):  # It may have gone since it was listed.
                status = path.stat()
                yield path, status.st_mtime_ns, status.st_size
