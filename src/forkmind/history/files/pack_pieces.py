"""The pieces of a packed file that is being read. They wait in a scratch file, so that memory need not hold them."""

import os
from array import array
from collections.abc import Sequence
from typing import IO, Annotated

from msgspec import Meta

from forkmind.errors import TooLargeError

MAX_REQUEST_BYTES = 256 << 20

_CACHE_BYTES = 16 << 20
_CACHE_BYTES_PER_ENTRY = 100

PieceNumber = Annotated[int, Meta(ge=0)]
# A request's text, as literal bytes and lists of pieces. Commas go between the pieces of a list.
Layout = list[bytes | list[PieceNumber]]


class Pieces:
    """The pieces of one file, kept in a scratch file. Those that were read lately are also in memory."""

    def __init__(self, scratch: IO[bytes]) -> None:
        self._scratch = scratch
        self._offsets = array("Q", [0])  # Piece N lies between offsets N and N + 1.
        self._recent: dict[int, bytes] = {}
        self._recent_bytes = 0

    def add(self, data: bytes) -> None:
        self._scratch.seek(0, os.SEEK_END)
        self._scratch.write(data)
        self._offsets.append(self._offsets[-1] + len(data))

    def read(self, number: int) -> bytes:
        size = self._size([number])
        self._scratch.seek(self._offsets[number])
        return self._scratch.read(size)

    def join(self, layout: Layout) -> bytes:
        """The text that a layout stands for. Its size is checked first, since one piece can be named many times."""
        check_request_size(sum(len(part) if isinstance(part, bytes) else self._size(part) for part in layout))
        if self._recent_bytes > _CACHE_BYTES:
            self._recent = {}
            self._recent_bytes = 0
        return b"".join(part if isinstance(part, bytes) else self._joined(part) for part in layout)

    def _size(self, numbers: Sequence[int]) -> int:
        offsets = self._offsets
        if max(numbers, default=-1) + 1 >= len(offsets):
            raise ValueError("it names a piece that the file does not hold")
        commas = max(len(numbers) - 1, 0)
        return commas + sum([offsets[number + 1] - offsets[number] for number in numbers])

    def _joined(self, numbers: Sequence[int]) -> bytes:
        for number in set(numbers).difference(self._recent):
            data = self.read(number)
            self._recent[number] = data
            self._recent_bytes += len(data) + _CACHE_BYTES_PER_ENTRY
        return b",".join([self._recent[number] for number in numbers])


def check_request_size(size: int) -> None:
    if size > MAX_REQUEST_BYTES:
        raise TooLargeError(f"a request is over the limit of {MAX_REQUEST_BYTES >> 20} MiB. Export it as JSONL")
