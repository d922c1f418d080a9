"""The container of a packed file: a sequence of named records, compressed and checksummed.

The file is three Zstandard frames. The first and the last are skippable, so `zstd -d` gives just the records.
This module does not know what a record means. docs/plain-json.md describes the format.
"""

import hashlib
import os
import struct
from collections.abc import Iterator
from io import BufferedReader
from typing import IO

import zstandard

from forkmind.errors import InputError, TooLargeError

VERSION = 1
MAX_RECORD_BYTES = 256 << 20
MAX_RECORDS = 20_000_000
MAX_UNPACKED_BYTES = 256 << 30

_SKIPPABLE_FRAME = b"\x50\x2a\x4d\x18"
_NAME = b"forkmind-packed\n"
_VERSION_FIELD = struct.Struct("<I")
_SIGNATURE = _SKIPPABLE_FRAME + (len(_NAME) + _VERSION_FIELD.size).to_bytes(4, "little") + _NAME
_HEAD_BYTES = len(_SIGNATURE) + _VERSION_FIELD.size
_CHECKSUM_BYTES = 32
_TAIL_START = _SKIPPABLE_FRAME + _CHECKSUM_BYTES.to_bytes(4, "little")
_TAIL_BYTES = len(_TAIL_START) + _CHECKSUM_BYTES
_RECORD_HEAD = struct.Struct("<16sQ")  # The kind, padded with zero bytes, and the length of the data.

_COMPRESSION_LEVEL = 6
_MAX_WINDOW_BYTES = 8 << 20
_CHUNK_BYTES = 1 << 20


class BadPackError(InputError):
    """A packed file cannot be read. The message is the reason, for the caller to put the file's name to."""


def is_packed(stream: BufferedReader) -> bool:
    """Whether a stream starts as a packed file does. Nothing is consumed, and a pipe need not have sent much."""
    start = stream.peek(len(_SIGNATURE))[: len(_SIGNATURE)]
    return bool(start) and _SIGNATURE.startswith(start)


class RecordWriter:
    """Writes records to a stream, which need not be seekable. Without `finish`, no reader takes the result."""

    def __init__(self, out: IO[bytes]) -> None:
        self._out = out
        self._checksum = hashlib.sha256()
        self._compressor = zstandard.ZstdCompressor(level=_COMPRESSION_LEVEL).compressobj()
        self._limits = _Limits()
        self._emit(_SIGNATURE + _VERSION_FIELD.pack(VERSION))

    def write(self, kind: str, data: bytes) -> None:
        """Add a record. One that a reader would refuse raises TooLargeError, and nothing of it is written."""
        self._limits.count(len(data))
        self._emit(self._compressor.compress(_RECORD_HEAD.pack(kind.encode(), len(data))))
        self._emit(self._compressor.compress(data))

    def finish(self) -> None:
        self._emit(self._compressor.flush())
        self._out.write(_TAIL_START + self._checksum.digest())

    def _emit(self, data: bytes) -> None:
        self._checksum.update(data)
        self._out.write(data)


def check_container(file: IO[bytes]) -> None:
    """Raise BadPackError unless the file is of a known version, and every byte of it is as it was written."""
    size = file.seek(0, os.SEEK_END)
    if size < _HEAD_BYTES + _TAIL_BYTES:
        raise BadPackError("it is cut short. Copy or export it again")
    file.seek(len(_SIGNATURE))
    [version] = _VERSION_FIELD.unpack(file.read(_VERSION_FIELD.size))
    if version > VERSION:
        raise BadPackError(
            f"it is in version {version} of the packed format, which is newer than this ForkMind's {VERSION}. "
            "Upgrade ForkMind to read it"
        )

    file.seek(0)
    checksum = hashlib.sha256()
    checked_bytes = size - _TAIL_BYTES
    for start in range(0, checked_bytes, _CHUNK_BYTES):
        checksum.update(file.read(min(_CHUNK_BYTES, checked_bytes - start)))
    if file.read() != _TAIL_START + checksum.digest():
        raise BadPackError("it was cut short or altered, and does not match its checksum. Copy or export it again")


def read_records(file: IO[bytes]) -> Iterator[tuple[str, bytes]]:
    """Yield the kind and the data of each record of a checked file. A size is checked before its data is read."""
    file.seek(_HEAD_BYTES)
    limits = _Limits()
    decompressor = zstandard.ZstdDecompressor(max_window_size=_MAX_WINDOW_BYTES)
    try:
        with decompressor.stream_reader(file, read_across_frames=True, closefd=False) as records:
            while head := records.read(_RECORD_HEAD.size):
                kind, size = _RECORD_HEAD.unpack(head)
                limits.count(size)
                data = records.read(size)
                if len(data) < size:
                    raise BadPackError("its last record is cut short. Export it again")
                yield kind.rstrip(b"\0").decode("ascii"), data
    except (zstandard.ZstdError, struct.error, UnicodeError) as error:
        raise BadPackError(f"its records cannot be unpacked ({error}). Export it again") from error


class _Limits:
    """Counts one file's records against the limits, which are the same for writing and for reading."""

    def __init__(self) -> None:
        self._records = 0
        self._bytes = 0

    def count(self, size: int) -> None:
        if size > MAX_RECORD_BYTES:
            raise TooLargeError(f"a record is over the limit of {MAX_RECORD_BYTES >> 20} MiB. Export it as JSONL")
        if self._records >= MAX_RECORDS or self._bytes + size > MAX_UNPACKED_BYTES:
            raise TooLargeError(
                f"the file is over the limit of {MAX_RECORDS:,} records or {MAX_UNPACKED_BYTES >> 30} GiB unpacked. "
                "Export one run at a time"
            )
        self._records += 1
        self._bytes += size
