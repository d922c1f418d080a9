"""Keeps a session's messages in a temporary file while it is imported, so that memory holds only their places.

A rewind can return to any earlier message, so none may be forgotten before the session's last line is read.
"""

import hashlib
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from tempfile import SpooledTemporaryFile
from typing import IO, NamedTuple

from forkmind.errors import InputError
from forkmind.wire.jsontext import Json, dumps, loads

_IN_MEMORY_BYTES = 4 << 20


class SpooledJson(NamedTuple):
    """The place of one object in a spool."""

    file: IO[bytes]
    start: int
    size: int

    def load(self) -> Json:
        self.file.seek(self.start)
        value: Json = loads(self.file.read(self.size))
        return value


class Spool:
    """Takes JSON objects, and keeps equal ones once. Compactions and subagents repeat much of a session."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._places: dict[bytes, SpooledJson] = {}  # By the hash of the object's text.

    def put(self, value: Json) -> SpooledJson:
        text = dumps(value)
        digest = hashlib.sha256(text).digest()
        if digest not in self._places:
            self._places[digest] = SpooledJson(file=self._file, start=self._append(text), size=len(text))
        return self._places[digest]

    def _append(self, text: bytes) -> int:
        try:
            start = self._file.seek(0, os.SEEK_END)
            self._file.write(text)
            self._file.flush()
        except OSError as error:
            raise InputError(
                f"Cannot keep a session in a temporary file: {error.strerror}. Set TMPDIR to a folder with room."
            ) from error
        return start


@contextmanager
def temporary_spool() -> Iterator[Spool]:
    with SpooledTemporaryFile(max_size=_IN_MEMORY_BYTES) as file:
        yield Spool(file)


def load_all(places: Iterable[SpooledJson]) -> list[Json]:
    return [place.load() for place in places]
