"""A program's standard input: how it is passed on and recorded, and which one a rerun gets."""

import os
import pty
import socket
from contextlib import ExitStack, contextmanager

import pytest

from forkmind.capture.launch import piped_input
from forkmind.capture.launch.companions import Launch
from forkmind.capture.launch.embedded_proxy import new_run
from forkmind.capture.launch.piped_input import InputRecorder
from forkmind.capture.launch.pipes import pipe_holding
from forkmind.errors import TooLargeError
from forkmind.store.database import Database
from forkmind.store.run_inputs import input_of
from forkmind.timetravel.rerun import input_choice
from forkmind.timetravel.rerun.input_choice import choose_input

MANY_PAGES = bytes(range(256)) * 1000


@pytest.fixture
def database(box):
    opened = Database(box.store)
    yield opened
    opened.close()


@pytest.fixture
def source(tmp_path, monkeypatch):
    """Opens one kind of standard input, with these bytes in it."""
    monkeypatch.setattr(input_choice, "SILENCE_S", 0.01)

    def open_source(kind, data=b""):
        if kind == "file":
            path = tmp_path / "input"
            path.write_bytes(data)
            return stack.enter_context(path.open("rb")).fileno()
        if kind == "socket":
            ours, theirs = map(stack.enter_context, socket.socketpair())
            ours.sendall(data)
            ours.shutdown(socket.SHUT_WR)
            return theirs.fileno()
        reading_end, writing_end = reversed(pty.openpty()) if kind == "terminal" else os.pipe()
        stack.callback(os.close, reading_end)
        os.write(writing_end, data)
        if kind == "pipe":
            os.close(writing_end)
        else:
            stack.callback(os.close, writing_end)
        return reading_end

    with ExitStack() as stack:
        yield open_source


@contextmanager
def started(companion):
    launch = Launch(run=new_run(None, [], ""), command=[], env={}, cwd=None)
    with companion.around(launch, None):
        yield launch


def read_all(descriptor):
    with os.fdopen(descriptor, "rb", closefd=False) as file:
        return file.read()


def execute(companion):
    """Returns the run of a program that reads all its input, and what it read."""
    with started(companion) as launch:
        return launch.run, read_all(launch.stdin)


def stored(database, run):
    with database.read() as connection:
        return input_of(connection, run.id)


@pytest.fixture
def recorded(database, source):
    return execute(InputRecorder(database, source("pipe", b"recorded")))[0]


@pytest.mark.parametrize("kind", ["pipe", "file", "socket"])
def test_input_is_passed_on_and_recorded(database, source, kind):
    run, received = execute(InputRecorder(database, source(kind, b"task\r\n\xff\0")))
    assert received == b"task\r\n\xff\0"
    assert stored(database, run) == received
    assert run.input.size_bytes == 8


def test_input_is_passed_on_before_it_ends(database, source):
    with started(InputRecorder(database, source("open pipe", b"no line end"))) as launch:
        assert os.read(launch.stdin, 100) == b"no line end"
    assert stored(database, launch.run) == b"no line end"


@pytest.mark.parametrize("kind", ["pipe", "file"])
@pytest.mark.parametrize("taken", [0, 4])
def test_what_the_program_does_not_read_stays_for_the_next(database, source, kind, taken):
    descriptor = source(kind, b"one\ntwo\n")
    with started(InputRecorder(database, descriptor)) as launch:
        os.read(launch.stdin, taken)
    assert read_all(descriptor) == b"one\ntwo\n"[taken:]


def test_a_terminal_is_left_alone(database, source):
    with started(InputRecorder(database, source("terminal"))) as launch:
        assert launch.stdin is None
    assert launch.run.input is None


def test_a_silent_pipe_records_nothing(database, source):
    with started(InputRecorder(database, source("open pipe"))) as launch:
        pass
    assert launch.run.input is None


def test_input_past_the_limit_is_passed_on_and_said_to_be_cut(database, source, monkeypatch, caplog):
    monkeypatch.setattr(piped_input, "MAX_INPUT_BYTES", 100_000)
    with pipe_holding(MANY_PAGES) as pipe:
        run, received = execute(InputRecorder(database, pipe))
    assert received == MANY_PAGES
    assert "only the first 16 MiB are recorded" in caplog.text

    rerun, received = execute(choose_input(database, run, source=source("terminal")))
    assert received == MANY_PAGES[:100_000]
    assert "was cut at 16 MiB" in caplog.text
    assert rerun.input.cut


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize(
    ("kind", "data", "expected"),
    [
        ("pipe", b"own", b"own"),
        ("file", b"own", b"own"),
        ("socket", b"own", b"own"),
        ("pipe", b"", b"recorded"),
        ("file", b"", b"recorded"),
        ("socket", b"", b"recorded"),
        ("open pipe", b"", b"recorded"),
        ("terminal", b"", b"recorded"),
    ],
)
def test_a_reruns_own_input_wins_if_it_brings_data(database, source, recorded, shared, kind, data, expected):
    rerun, received = execute(choose_input(database, recorded, shared=shared, source=source(kind, data)))
    assert received == expected
    assert stored(database, rerun) == expected


def test_reruns_side_by_side_each_get_it(database, source, recorded):
    companion = choose_input(database, recorded, shared=True, source=source("open pipe", b"own"))
    with started(companion) as first, started(companion) as second:
        assert read_all(second.stdin) == b"own"
        assert read_all(first.stdin) == b"own"


def test_too_much_to_share_is_refused(database, source, recorded, monkeypatch):
    monkeypatch.setattr(input_choice, "MAX_INPUT_BYTES", 2)
    with pytest.raises(TooLargeError, match="share at most 16 MiB"):
        choose_input(database, recorded, shared=True, source=source("pipe", b"own"))


def test_a_file_comes_back_as_a_file(database, source):
    run, _ = execute(InputRecorder(database, source("file", b"recorded")))
    with started(choose_input(database, run, source=source("terminal"))) as launch:
        assert os.pread(launch.stdin, 3, 2) == b"cor"


def test_input_that_the_store_lacks_is_reported(database, source, recorded, caplog):
    recorded.id = "imported"
    _, received = execute(choose_input(database, recorded, source=source("terminal")))
    assert received == b""
    assert "which this store lacks" in caplog.text


def test_a_rerun_of_a_rerun_gets_the_input(box):
    box.cli("run", "--", "cat", stdin=b"the task")
    box.cli("rerun", "last")
    assert box.cli("rerun", "last").out == "the task"
