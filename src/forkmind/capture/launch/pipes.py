"""Pipes into a program: one that relays our own input, and one that gives it bytes that we hold.

A relay on Linux takes from its source only what the program has read. The rest stays for the next reader, as in
`cat tasks | while read task; do forkmind run ...; done`. Elsewhere a relay has to read ahead.
"""

import ctypes
import os
import select
import stat
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cache

if sys.platform == "win32":
    import _winapi
    import msvcrt
else:
    import fcntl
    import termios

CHUNK_BYTES = 64 << 10
_SPLICE_F_NONBLOCK = 2
_WINDOWS_POLL_S = 0.02
_RELAY_END_S = 1

OnChunk = Callable[[bytes], None]  # An empty chunk is the end of the input.


def wait_for_data(pipe: int, timeout_s: float) -> int | None:
    """How many bytes the pipe holds, once it has some. That is 0 if it has ended, and None if it stays silent."""
    if sys.platform == "win32":
        deadline = time.monotonic() + timeout_s
        try:
            while time.monotonic() < deadline:
                if waiting := _winapi.PeekNamedPipe(msvcrt.get_osfhandle(pipe))[0]:
                    return waiting
                time.sleep(_WINDOWS_POLL_S)
        except BrokenPipeError:
            return 0
        return None
    readable, _, _ = select.select([pipe], [], [], timeout_s)
    return _unread_bytes(pipe) if readable else None


@contextmanager
def pipe_holding(data: bytes) -> Iterator[int]:
    """The reading end of a pipe that gives `data`, and then ends."""
    with _pipe_fed_by(lambda sink: write_all(sink, data)) as (reading_end, _):
        yield reading_end


def relayed_pipe(source: int, on_chunk: OnChunk) -> AbstractContextManager[int]:
    """The reading end of a pipe that gives what `source` brings, as it arrives."""
    if sys.platform == "linux" and stat.S_ISFIFO(os.fstat(source).st_mode):
        return _relayed_as_read(source, on_chunk)
    return _relayed_ahead(source, on_chunk)


def write_all(sink: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        written = os.write(sink, rest)
        rest = rest[written:]


@contextmanager
def _pipe_fed_by(feed: Callable[[int], None]) -> Iterator[tuple[int, threading.Thread]]:
    """A pipe's reading end, and the thread on which `feed` writes to the other. The pipe ends when `feed` returns."""
    reading_end, sink = os.pipe()

    def feed_and_close() -> None:
        with suppress(OSError):  # The program need not read it all.
            feed(sink)
        os.close(sink)

    feeder = threading.Thread(target=feed_and_close, name="forkmind-input", daemon=True)
    feeder.start()
    try:
        yield reading_end, feeder
    finally:
        os.close(reading_end)


@contextmanager
def _relayed_ahead(source: int, on_chunk: OnChunk) -> Iterator[int]:
    def relay(sink: int) -> None:
        while sys.platform == "win32" or _wait_for_source(source, sink):
            chunk = os.read(source, CHUNK_BYTES)
            on_chunk(chunk)
            if not chunk:
                return
            write_all(sink, chunk)

    with _pipe_fed_by(relay) as (reading_end, _):
        yield reading_end


@contextmanager
def _relayed_as_read(source: int, on_chunk: OnChunk) -> Iterator[int]:
    def relay(sink: int) -> None:
        fcntl.fcntl(sink, fcntl.F_SETPIPE_SZ, 1)  # One page. Such a pipe is writable only when it is empty.
        while _wait_for_source(source, sink):
            try:
                offered = _tee(source, sink)
            except BlockingIOError:  # Another reader of the source came first.
                continue
            if not offered:
                on_chunk(b"")
                return
            _poll({sink: select.POLLOUT})
            if taken := offered - _unread_bytes(sink):
                on_chunk(os.read(source, taken))

    with _pipe_fed_by(relay) as (reading_end, feeder):
        yield reading_end
    feeder.join(_RELAY_END_S)  # It ends at once, unless the program left a process behind that holds the pipe.


def _wait_for_source(source: int, sink: int) -> bool:
    """Wait until the source has data or has ended. Returns False as soon as nobody reads the sink."""
    return sink not in _poll({source: select.POLLIN, sink: 0})


def _poll(wanted: dict[int, int]) -> set[int]:
    """Wait for these events, by file descriptor, or for the other end to close. Returns where something happened."""
    poller = select.poll()
    for descriptor, events in wanted.items():
        poller.register(descriptor, events)
    return {descriptor for descriptor, _ in poller.poll()}


def _tee(source: int, sink: int) -> int:
    """Copy bytes from one pipe to another, and leave them in the first: tee(2), which `os` lacks."""
    copied: int = _libc().tee(source, sink, ctypes.c_size_t(CHUNK_BYTES), _SPLICE_F_NONBLOCK)
    if copied < 0:
        number = ctypes.get_errno()
        raise OSError(number, os.strerror(number))
    return copied


@cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None, use_errno=True)


def _unread_bytes(pipe: int) -> int:
    return int.from_bytes(fcntl.ioctl(pipe, termios.FIONREAD, bytes(4)), sys.byteorder)
