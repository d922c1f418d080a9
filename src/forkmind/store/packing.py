"""Bytes as they are stored: checksummed, and compressed where that pays.

A packed value is zstd frames, or for short data a zero byte, its CRC-32 and the data.
"""

import zlib

import zstandard

from forkmind.errors import StoreError

_WORTH_COMPRESSING_BYTES = 256
_FRAME_BYTES = 16 << 10


def _frame(data: bytes | bytearray) -> bytes:
    # Copied, because the result keeps a buffer as large as the input.
    return bytes(memoryview(zstandard.ZstdCompressor(write_checksum=True).compress(data)))


def pack(data: bytes) -> bytes:
    if len(data) < _WORTH_COMPRESSING_BYTES:
        return b"\0" + zlib.crc32(data).to_bytes(4) + data
    return _frame(data)


def unpack(packed: bytes) -> bytes:
    """The data in a packed value. Raises if it is damaged."""
    if packed.startswith(b"\0"):
        checksum = packed[1:5]
        data = packed[5:]
        if zlib.crc32(data).to_bytes(4) == checksum:
            return data
    try:
        return _decompress_frames(packed)
    except zstandard.ZstdError as error:
        raise damaged() from error


def _decompress_frames(frames: bytes) -> bytes:
    decompressor = zstandard.ZstdDecompressor()
    chunks = []
    while True:
        frame = decompressor.decompressobj()
        chunks.append(frame.decompress(frames))
        if not frame.eof:
            raise damaged()
        frames = frame.unused_data
        if not frames:
            return b"".join(chunks)


def damaged() -> StoreError:
    return StoreError("Stored data is damaged. `forkmind verify` says how much, and how to save the rest.")


class CompressedBody:
    """A response body, compressed as it arrives so that long streams take little memory."""

    def __init__(self, data: bytes = b"") -> None:
        self.size = len(data)
        self._frames: list[bytes] = []
        self._recent = bytearray(data)  # Not compressed yet.

    def add(self, chunk: bytes) -> None:
        self.size += len(chunk)
        self._recent += chunk
        if len(self._recent) >= _FRAME_BYTES + self.size // 16:  # Frames grow, so their number stays small.
            self._frames.append(_frame(self._recent))
            self._recent.clear()

    def packed(self) -> bytes:
        """The body as it is stored."""
        if not self._frames:
            return pack(bytes(self._recent))
        return b"".join([*self._frames, _frame(self._recent)])

    def __bytes__(self) -> bytes:
        return b"".join([*map(unpack, self._frames), self._recent])
