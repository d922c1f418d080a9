"""Decoding a body's Content-Encoding, piece by piece and never past the limit on a body's size."""

import io
import zlib
from collections.abc import Callable, Iterator

import brotli
import zstandard

from forkmind.errors import TooLargeError

MAX_BODY_BYTES = 64 << 20
_PIECE_BYTES = 1 << 20

# Undoes one encoding. It takes each chunk in turn, and gives its output in pieces of bounded size.
_Step = Callable[[bytes], Iterator[bytes]]


class UndecodableError(ValueError):
    """The encoding is unknown, or the bytes are not in it."""


def body_too_large() -> TooLargeError:
    return TooLargeError(
        f"The body is over ForkMind's limit of {MAX_BODY_BYTES >> 20} MiB, counted after decompression. "
        "Send less, or upload large files to the provider and refer to them by id."
    )


class _Zlib:
    """Undoes gzip or deflate."""

    def __init__(self, gzip: bool) -> None:
        self._gzip = gzip
        self._inflater: zlib._Decompress | None = None

    def __call__(self, data: bytes) -> Iterator[bytes]:
        while data:
            if self._inflater is None or self._inflater.eof:  # gzip members may follow one another.
                self._inflater = zlib.decompressobj(self._window_bits(data[0]))
            inflater = self._inflater
            piece = inflater.decompress(data, _PIECE_BYTES)
            yield piece
            while len(piece) == _PIECE_BYTES and not inflater.eof:
                piece = inflater.decompress(inflater.unconsumed_tail, _PIECE_BYTES)
                yield piece
            data = inflater.unused_data

    @property
    def is_unfinished(self) -> bool:
        return self._inflater is not None and not self._inflater.eof

    def _window_bits(self, first_byte: int) -> int:
        """Tells zlib which header to expect. Servers send "deflate" both with zlib's, as specified, and with none."""
        if self._gzip:
            return zlib.MAX_WBITS + 16
        has_zlib_header = first_byte & 0x0F == zlib.DEFLATED
        return zlib.MAX_WBITS if has_zlib_header else -zlib.MAX_WBITS


def _brotli() -> _Step:
    decompressor = brotli.Decompressor()

    def step(data: bytes) -> Iterator[bytes]:
        while piece := decompressor.process(data, output_buffer_limit=_PIECE_BYTES):
            yield piece
            data = b""

    return step


def _zstd() -> _Step:
    decompressor = zstandard.ZstdDecompressor().decompressobj(read_across_frames=True)

    def step(data: bytes) -> Iterator[bytes]:
        # There is no output limit here, but 256 bytes of input give at most 8 MiB.
        for start in range(0, len(data), 256):
            yield decompressor.decompress(data[start : start + 256])

    return step


def _step_for(name: str) -> _Step:
    match name:
        case "gzip" | "x-gzip" | "deflate":
            return _Zlib(gzip=name != "deflate")
        case "br":
            return _brotli()
        case "zstd":
            return _zstd()
        case _:
            raise UndecodableError(f"unknown content encoding {name!r}")


class Decoder:
    """Decodes one body. Its encodings, such as `gzip, br`, are undone from the last to the first."""

    def __init__(self, content_encoding: str, max_bytes: int = MAX_BODY_BYTES) -> None:
        self._max_bytes = max_bytes
        names = [name.strip().lower() for name in reversed(content_encoding.split(","))]
        self._names = [name for name in names if name not in ("", "identity")]
        self._steps: list[_Step] = []
        self._sizes = [0] * len(self._names)  # How much each step has put out.

    @property
    def is_identity(self) -> bool:
        return not self._names

    def feed(self, chunk: bytes) -> bytes:
        """What this chunk adds to the decoded body."""
        if not self._steps:  # Made only now, so that it is `feed` that refuses an unknown encoding.
            self._steps = [_step_for(name) for name in self._names]
        for index, step in enumerate(self._steps):
            decoded = io.BytesIO()
            try:
                for piece in step(chunk):
                    self._sizes[index] += len(piece)
                    if self._sizes[index] > self._max_bytes:
                        raise body_too_large()
                    decoded.write(piece)
            except (zlib.error, brotli.error, zstandard.ZstdError) as error:
                raise UndecodableError(str(error)) from error
            chunk = decoded.getvalue()
        return chunk

    def finish(self) -> None:
        """Refuse gzip or deflate data that stopped before its end."""
        if any(isinstance(step, _Zlib) and step.is_unfinished for step in self._steps):
            raise UndecodableError("the data stops before its end")


def decode_if_possible(body: bytes, content_encoding: str, max_bytes: int = MAX_BODY_BYTES) -> bytes:
    """The decoded body, or the body itself when it is not in that encoding. Raises TooLargeError."""
    try:
        return Decoder(content_encoding, max_bytes).feed(body) or body
    except UndecodableError:
        return body
