"""When the recorder releases a client, and what it says of itself, while the database and the disk misbehave."""

import asyncio
import threading
from contextlib import asynccontextmanager, closing

import pytest

from forkmind.capture.recorder import commit_process, in_flight, spooler, writer
from forkmind.capture.recorder import recorder as recorder_module
from forkmind.capture.recorder.parent_lookup import ParentLookup
from forkmind.capture.recorder.recorder import Recorder
from forkmind.history.files import spool
from forkmind.store.database import Database
from tests.support import eventually
from tests.support.attempts import new_attempt, stored_count


@pytest.fixture
def database(tmp_path, monkeypatch):
    monkeypatch.setattr(recorder_module, "_WRITER_DEADLINE_S", 0)
    monkeypatch.setattr(recorder_module, "_WRITER_LATE_S", 0.01)
    monkeypatch.setattr(recorder_module, "_LOOK_AT_DISK_EVERY_S", 0.01)
    monkeypatch.setattr(writer, "_RETRY_S", 0.01)
    monkeypatch.setattr(writer, "_IDLE_S", 0.01)
    with closing(Database(tmp_path / "store")) as database:
        yield database


@pytest.fixture
def patient(database, monkeypatch):
    """The writer alone handles each attempt."""
    monkeypatch.setattr(recorder_module, "_WRITER_LATE_S", 60)


@asynccontextmanager
async def recording(database, server=False):
    recorder = Recorder(database, ParentLookup(database), mirror_json=False, own_prices={}, server=server)
    try:
        yield recorder
    finally:
        await asyncio.wait_for(recorder.close(), 20)


async def record(recorder, text):
    attempt = new_attempt(text)
    recorder.begin(attempt)
    await asyncio.wait_for(recorder.commit(attempt), 20)


def failing(error):
    def fail(*args, **options):
        raise error

    return fail


class Gate:
    """Holds up each call of a function until the block ends."""

    def __init__(self, monkeypatch, owner, name):
        self._open = threading.Event()
        original = getattr(owner, name)

        def held(*args):
            self._open.wait(30)
            return original(*args)

        monkeypatch.setattr(owner, name, held)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self._open.set()


@pytest.mark.parametrize("writer_is", ["locked out", "stuck"])
def test_a_reply_is_held_until_a_slow_disk_has_the_whole_file(database, monkeypatch, writer_is):
    monkeypatch.setattr(spooler, "_HUNG_AFTER_S", 60)

    async def scenario():
        async with recording(database) as recorder:
            with database.write(), Gate(monkeypatch, writer, "commit" if writer_is == "stuck" else "mirror"):
                with Gate(monkeypatch, spool, "write"):
                    client = asyncio.create_task(record(recorder, "a"))
                    await asyncio.wait([client], timeout=0.3)
                    assert not client.done()
                await client
                assert len(spool.spooled(database)) == 1

    asyncio.run(scenario())
    assert stored_count(database) == 1


def test_a_disk_that_makes_progress_does_not_hang(database, monkeypatch):
    clock = [0]
    seen_hung = []
    slow = spooler.Spooler(database, {})
    write = spool.write

    def slowly(database, file, on_progress):
        def take_four_seconds():
            clock[0] += 4
            seen_hung.append(slow.is_hung)
            on_progress()

        write(database, file, take_four_seconds)

    monkeypatch.setattr(spooler, "monotonic", lambda: clock[0])
    monkeypatch.setattr(spool, "write", slowly)
    monkeypatch.setattr(spool, "_WRITE_BYTES", 100)
    assert slow.put(new_attempt("x" * 5000))
    assert len(seen_hung) > 50
    assert not any(seen_hung)


def test_a_disk_that_hangs_releases_replies_and_bounds_what_waits(database, monkeypatch):
    monkeypatch.setattr(spooler, "_HUNG_AFTER_S", 0.02)
    monkeypatch.setattr(recorder_module, "MAX_MEMORY_BYTES", 1000)

    async def scenario():
        async with recording(database) as recorder:
            with Gate(monkeypatch, writer, "commit"), Gate(monkeypatch, spool, "write"):
                await record(recorder, "x" * 1000)
                assert "The disk hangs" in recorder.health.problem
                assert recorder.health.in_memory == 1
                await record(recorder, "one too many")
                assert recorder.health.lost == 1
        assert recorder.health.problem is None

    asyncio.run(scenario())
    assert stored_count(database) == 1


def test_a_failing_spool_behind_a_stuck_writer_is_reported(database, monkeypatch):
    monkeypatch.setattr(spool, "write", failing(OSError("No space left")))

    async def scenario():
        async with recording(database) as recorder:
            with Gate(monkeypatch, writer, "commit"):
                await record(recorder, "a")
                assert "No space left" in recorder.health.problem
                assert recorder.health.in_memory == 1

    asyncio.run(scenario())
    assert stored_count(database) == 1


@pytest.mark.parametrize("error", [MemoryError(), SystemExit()], ids=repr)
@pytest.mark.parametrize(
    "broken",
    [
        [(writer, "commit")],
        [(writer, "commit"), (spool, "file_for")],
        [(writer, "commit"), (spool, "spooled")],
        [(writer, "commit"), (writer.log, "error")],
    ],
    ids=["commit", "and encoding", "and listing", "and logging"],
)
def test_the_writer_outlives_any_error(database, patient, monkeypatch, error, broken):
    async def scenario():
        async with recording(database) as recorder:
            with monkeypatch.context() as fault:
                for owner, name in broken:
                    fault.setattr(owner, name, failing(error))
                await record(recorder, "during")
            await record(recorder, "after")
            eventually(lambda: recorder.health.problem is None)
            assert recorder.health.lost == 0

    asyncio.run(scenario())
    assert stored_count(database) == 2


@pytest.mark.parametrize(("owner", "name", "lost"), [(ParentLookup, "note_finished", 0), (writer.Writer, "submit", 1)])
def test_an_error_on_the_loop_leaves_no_client_waiting(database, patient, monkeypatch, owner, name, lost):
    monkeypatch.setattr(owner, name, failing(MemoryError()))

    async def scenario():
        async with recording(database) as recorder:
            await record(recorder, "a")
            assert recorder.health.lost == lost

    asyncio.run(scenario())
    assert stored_count(database) == 1 - lost


def test_what_waits_in_memory_is_spooled_once_the_disk_works(database, patient, monkeypatch):
    async def scenario():
        async with recording(database) as recorder:
            with database.write():
                with monkeypatch.context() as fault:
                    fault.setattr(spool, "write", failing(OSError("No space left")))
                    await record(recorder, "a")
                    assert recorder.health.in_memory == 1
                eventually(lambda: recorder.health.in_memory == 0)
                assert len(spool.spooled(database)) == 1

    asyncio.run(scenario())


def test_a_damaged_spool_file_counts_as_lost(database):
    (database.folder / "spool").mkdir(parents=True)
    (database.folder / "spool" / "a.json").write_text("{")

    async def scenario():
        async with recording(database) as recorder:
            eventually(lambda: recorder.health.lost == 1)

    asyncio.run(scenario())


def test_calls_that_come_one_at_a_time_start_no_commit_process(database, patient, monkeypatch):
    counted = []
    monkeypatch.setattr(commit_process.CommitProcess, "start_if_busy", lambda _, open_calls: counted.append(open_calls))

    async def scenario():
        async with recording(database, server=True) as recorder:
            await record(recorder, "a")
            await record(recorder, "b")

    asyncio.run(scenario())
    assert counted == []


def test_showing_calls_in_flight_leaves_the_disk_to_another_thread(tmp_path, monkeypatch):
    threads = []
    monkeypatch.setattr(in_flight, "_EVERY_S", 0.001)
    monkeypatch.setattr(in_flight, "write_atomically", lambda *args: threads.append(threading.current_thread()))

    async def scenario():
        with closing(in_flight.InFlightCalls(tmp_path)) as calls, calls.showing(new_attempt()):
            await asyncio.to_thread(eventually, lambda: threads)

    asyncio.run(scenario())
    assert threading.current_thread() not in threads
