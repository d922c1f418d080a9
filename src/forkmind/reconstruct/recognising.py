"""Tells from a file's first records which source it is, without using up a pipe."""

import io
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from forkmind.errors import InputError
from forkmind.history.files.container import is_packed
from forkmind.history.files.nodefile import OWN_FIELD
from forkmind.reconstruct.source import SourceKind
from forkmind.reconstruct.source_file import Reading, SourceFile
from forkmind.reconstruct.sources import SOURCES
from forkmind.wire.jsontext import as_object

_RECORDS_LOOKED_AT = 20


def source_of(values: list[Any]) -> SourceKind | None:
    """The source that knows a file by these first values."""
    return next((source for source in SOURCES.values() if values and source.recognises(values)), None)


def first_values(path: Path) -> list[Any]:
    """The values of a file's first records. There are none for an export, or for a file that cannot be read."""
    try:
        with path.open("rb") as stream:
            return _first_values(stream)
    except OSError:
        return []


def first_values_of_pipe(stream: io.BufferedReader) -> tuple[list[Any], io.BufferedReader]:
    """The same for a stream, with a stream that gives all its bytes from the start."""
    looked_at = _Copying(stream)
    values = _first_values(io.BufferedReader(looked_at))
    return values, io.BufferedReader(_Resumed(looked_at.copy, stream))


def _first_values(stream: io.BufferedReader) -> list[Any]:
    if is_packed(stream) or stream.peek().startswith(b'{"nodes":'):  # The second is a whole history on one line.
        return []
    values = []
    with suppress(InputError):
        for record in islice(SourceFile(stream, Reading()).records(), _RECORDS_LOOKED_AT):
            if _is_exported(record.value):
                return []
            values.append(record.value)
    return values


def _is_exported(value: Any) -> bool:
    fields = as_object(value)
    return OWN_FIELD in fields or "nodes" in fields or ("id" in fields and "request" in fields)


class _Copying(io.RawIOBase):
    """Reads from a stream, and keeps a copy of what it has read."""

    def __init__(self, stream: io.BufferedReader) -> None:
        self._stream = stream
        self.copy = io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        size = self._stream.readinto(buffer)
        self.copy.write(buffer[:size])
        return size


class _Resumed(io.RawIOBase):
    """Reads the copy of a stream's start, and then the rest of the stream."""

    def __init__(self, start: io.BytesIO, rest: io.BufferedReader) -> None:
        start.seek(0)
        self._start = start
        self._rest = rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self._start.readinto(buffer) or self._rest.readinto1(buffer)
