"""Keeping a test's long texts, such as screenshots, in a temporary file until they are needed.

A `LongText` stands for such a string within the lists of a request. Give the request to `dumps_whole` for its JSON, or
to `with_texts` before reading what its messages say. Any other encoder refuses it.
"""

import operator
import tempfile
import threading
import weakref
from collections.abc import Callable
from typing import Any

import msgspec

from forkmind.errors import ForkMindError
from forkmind.wire.jsontext import dumps

LONG_CHARACTERS = 16_000
_IN_MEMORY_BYTES = 4 << 20  # A test with less than this never touches the disk.


class LongText:
    """Where a string lies in a `TextFile`."""

    def __init__(self, file: "TextFile", start: int, size: int) -> None:
        self._file = file
        self._start = start
        self._size = size

    def read(self) -> str:
        return self._file.read(self._start, self._size)


class TextFile:
    """A temporary file of strings. It has no name, and goes with the last `LongText` that is in it."""

    def __init__(self) -> None:
        self._stream = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115
        self._lock = threading.Lock()
        self._size = 0
        weakref.finalize(self, self._stream.close)

    def add(self, text: str) -> LongText:
        data = text.encode(errors="surrogatepass")
        with self._lock:
            start = self._size
            try:
                self._stream.seek(start)
                self._stream.write(data)
                self._stream.flush()
            except OSError as error:
                raise ForkMindError(
                    f"Cannot keep a test's attachments in the temporary folder: {error.strerror}. "
                    "Free some space there, or name another folder in TMPDIR."
                ) from error
            self._size += len(data)
        return LongText(self, start, len(data))

    def read(self, start: int, size: int) -> str:
        with self._lock:
            self._stream.seek(start)
            return self._stream.read(size).decode(errors="surrogatepass")

    def without_texts(self, value: Any) -> Any:
        """Return a JSON value with its long strings moved into this file."""
        return map_leaves(value, lambda leaf: self.add(leaf) if _is_long(leaf) else leaf)


def _is_long(value: object) -> bool:
    return isinstance(value, str) and len(value) >= LONG_CHARACTERS


def with_texts(value: Any) -> Any:
    """Return a JSON value with its long texts read back."""
    return map_leaves(value, lambda leaf: leaf.read() if isinstance(leaf, LongText) else leaf)


def dumps_whole(value: object) -> bytes:
    """Return the compact JSON of a value that may hold long texts."""
    try:
        return msgspec.json.encode(value, enc_hook=LongText.read)
    except UnicodeEncodeError:
        return dumps(msgspec.to_builtins(value, enc_hook=LongText.read))


def map_leaves(value: Any, change: Callable[[Any], Any]) -> Any:
    """Change each value that is no list or object. Whatever has no change within it stays the same object."""
    if isinstance(value, list):
        items = [map_leaves(item, change) for item in value]
        return value if all(map(operator.is_, items, value)) else items
    if isinstance(value, dict):
        fields = {name: map_leaves(inner, change) for name, inner in value.items()}
        return value if all(map(operator.is_, fields.values(), value.values())) else fields
    return change(value)
