"""Which standard input a rerun's program gets: the rerun's own if that brings data, and else the recorded."""

import logging
import os

from forkmind.capture.launch.companions import Companion
from forkmind.capture.launch.piped_input import (
    MAX_INPUT_BYTES,
    MAX_INPUT_MIB,
    STDIN,
    InputFeeder,
    InputRecorder,
    ProgramInput,
    input_kind,
    rest_of_file,
)
from forkmind.capture.launch.pipes import CHUNK_BYTES, wait_for_data
from forkmind.errors import TooLargeError
from forkmind.history.records import RunRecord
from forkmind.store.database import Database
from forkmind.store.run_inputs import input_of

log = logging.getLogger("forkmind")

# CI and coding agents often leave a pipe open that they never write to. Only time tells it from a slow one.
SILENCE_S = 2.0


def choose_input(database: Database, recorded: RunRecord, *, shared: bool = False, source: int = STDIN) -> Companion:
    """The companion that gives a rerun its input. A `shared` one gives the same to any number of executions."""
    if not shared and recorded.input is None:
        return InputRecorder(database, source)
    if not _brings_data(source):
        return recorded_input(database, recorded)
    if shared:
        return InputFeeder(database, _read_whole(source))
    return InputRecorder(database, source)


def recorded_input(database: Database, recorded: RunRecord) -> Companion:
    """The companion that gives any number of executions the run's input, or an empty one if it has none."""
    info = recorded.input
    if info is None or not info.size_bytes:
        return InputFeeder(database, ProgramInput(data=b""))
    with database.read() as connection:
        data = input_of(connection, recorded.id)
    if data is None:
        log.warning("The run had piped input, which this store lacks. The program gets none, unless you pipe it in.")
        return InputFeeder(database, ProgramInput(data=b""))
    if info.cut:
        log.warning(
            "The run's recorded input was cut at %d MiB. The program gets only that, unless you pipe it in.",
            MAX_INPUT_MIB,
        )
    return InputFeeder(database, ProgramInput(data=data, cut=info.cut, from_file=info.from_file))


def _brings_data(source: int) -> bool:
    kind = input_kind(source)
    if kind == "file":
        return os.fstat(source).st_size > os.lseek(source, 0, os.SEEK_CUR)
    if kind is None:
        return False
    waiting = wait_for_data(source, SILENCE_S)
    if waiting is None:
        log.warning("Standard input brought nothing in %g s, so the program gets the run's recorded input.", SILENCE_S)
    return bool(waiting)


def _read_whole(source: int) -> ProgramInput:
    """Read a file to its end, or a pipe until it ends or falls silent."""
    given = rest_of_file(source) if input_kind(source) == "file" else _read_pipe(source)
    if given is None:
        return ProgramInput(data=b"")
    if given.cut:
        raise TooLargeError(
            f"Reruns that go side by side share at most {MAX_INPUT_MIB} MiB of input. "
            "Have the program read a file, or rerun one at a time."
        )
    return given


def _read_pipe(source: int) -> ProgramInput:
    data = bytearray()
    while len(data) <= MAX_INPUT_BYTES:
        waiting = wait_for_data(source, SILENCE_S)
        if waiting is None:
            log.warning("Standard input fell silent for %g s, so the reruns get what it brought until then.", SILENCE_S)
        if not waiting:
            break
        data += os.read(source, CHUNK_BYTES)
    return ProgramInput(data=bytes(data[:MAX_INPUT_BYTES]), cut=len(data) > MAX_INPUT_BYTES)
