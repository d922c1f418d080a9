"""Recording a program's standard input, and giving a program input that was recorded.

Only pipes and files are recorded. A terminal, or any other device, goes to the program untouched.
"""

import logging
import os
import stat
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Literal

from forkmind.capture.launch.companions import Companion, Launch
from forkmind.capture.launch.embedded_proxy import EmbeddedProxy
from forkmind.capture.launch.pipes import pipe_holding, relayed_pipe
from forkmind.errors import StoreError
from forkmind.history.records import InputInfo, RunRecord
from forkmind.store.database import Database
from forkmind.store.run_inputs import put_input

log = logging.getLogger("forkmind")

STDIN = 0
MAX_INPUT_MIB = 16
MAX_INPUT_BYTES = MAX_INPUT_MIB << 20


@dataclass(frozen=True, kw_only=True)
class ProgramInput:
    """The standard input of one execution."""

    data: bytes
    cut: bool = False  # There was more.
    from_file: bool = False


def input_kind(descriptor: int) -> Literal["pipe", "file"] | None:
    """What the descriptor reads from, if that can be recorded. Node gives its children a socket for a pipe."""
    try:
        mode = os.fstat(descriptor).st_mode
    except OSError:  # It is closed.
        return None
    if descriptor == STDIN and not os.get_inheritable(STDIN):  # It was closed, and a file of ours got its number.
        return None
    if stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode):
        return "pipe"
    return "file" if stat.S_ISREG(mode) else None


def rest_of_file(descriptor: int) -> ProgramInput | None:
    """What a program would read from an open file, which keeps its position. None if it is not open for reading."""
    position = os.lseek(descriptor, 0, os.SEEK_CUR)
    try:
        with os.fdopen(descriptor, "rb", closefd=False) as file:
            data = file.read(MAX_INPUT_BYTES + 1)
    except OSError:
        return None
    os.lseek(descriptor, position, os.SEEK_SET)
    return ProgramInput(data=data[:MAX_INPUT_BYTES], cut=len(data) > MAX_INPUT_BYTES, from_file=True)


class _PipeRecording:
    """The start of what passed through a pipe."""

    def __init__(self) -> None:
        self._data = bytearray()
        self._cut = False
        self._stayed_silent = True

    def add(self, chunk: bytes) -> None:
        room = MAX_INPUT_BYTES - len(self._data)
        self._data += chunk[:room]
        self._cut |= len(chunk) > room
        self._stayed_silent = False

    def result(self) -> ProgramInput | None:
        return None if self._stayed_silent else ProgramInput(data=bytes(self._data), cut=self._cut)


class InputRecorder(Companion):
    """Passes our own input on to the program, and records it."""

    def __init__(self, database: Database, source: int = STDIN) -> None:
        self._database = database
        self._source = source

    @contextmanager
    def around(self, launch: Launch, proxy: EmbeddedProxy) -> Iterator[None]:
        kind = input_kind(self._source)
        if kind is None:
            yield
            return
        if kind == "file":
            recorded = rest_of_file(self._source)
            launch.stdin = self._source
            yield
        else:
            recording = _PipeRecording()
            with relayed_pipe(self._source, recording.add) as launch.stdin:
                yield
            recorded = recording.result()
        if recorded is None:
            return
        _store(self._database, launch.run, recorded)
        if recorded.cut:
            log.warning(
                "The program got all its input, but only the first %d MiB are recorded. Pipe it into a rerun too.",
                MAX_INPUT_MIB,
            )


class InputFeeder(Companion):
    """Gives the program input that is known already, and records it. Several programs can share one feeder."""

    def __init__(self, database: Database, given: ProgramInput) -> None:
        self._database = database
        self._given = given

    @contextmanager
    def around(self, launch: Launch, proxy: EmbeddedProxy) -> Iterator[None]:
        _store(self._database, launch.run, self._given)
        with ExitStack() as opened:
            if self._given.from_file:  # The program may seek in it.
                file = opened.enter_context(tempfile.TemporaryFile())
                file.write(self._given.data)
                file.seek(0)
                launch.stdin = file.fileno()
            else:
                launch.stdin = opened.enter_context(pipe_holding(self._given.data))
            yield


def _store(database: Database, run: RunRecord, recorded: ProgramInput) -> None:
    """A failing store never fails the program."""
    run.input = InputInfo(size_bytes=len(recorded.data), cut=recorded.cut, from_file=recorded.from_file)
    if not recorded.data:
        return
    try:
        with database.write() as connection:
            put_input(connection, run.id, recorded.data)
    except StoreError as error:
        log.warning("The program's input was not recorded. %s", error)
