"""Reading files that people wrote, and writing files that must never be half there."""

import io
import json
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from forkmind.errors import InputError


def text_stream(stream: "io.BufferedReader", *, errors: str = "strict") -> IO[str]:
    """The stream as text: UTF-8, UTF-16 or UTF-32, with or without a byte order mark, with any line ending."""
    return io.TextIOWrapper(stream, encoding=json.detect_encoding(stream.peek(4)), errors=errors)


def check_system_text(text: str, what: str) -> None:
    """Refuse a file name or a program's argument that the operating system cannot be given. JSON can spell such."""
    try:
        is_usable = b"\0" not in os.fsencode(text)
    except UnicodeEncodeError:
        is_usable = False
    if not is_usable:
        raise InputError(f"The {what} {text[:200]!a} holds a character that the system does not allow. Remove it.")


def read_text(path: Path) -> str:
    """The whole of a file that a person may have written or edited. Any failure is an InputError."""
    with open_text(path) as stream:
        return stream.read()


@contextmanager
def open_text(path: Path) -> Iterator[IO[str]]:
    """Open such a file, to read it bit by bit."""
    try:
        with path.open("rb") as stream:
            yield text_stream(stream)
    except UnicodeError as error:
        raise InputError(f"{path} is not UTF-8 or UTF-16 text. Save it as UTF-8.") from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path and its permissions.") from error


@contextmanager
def atomic_file(path: Path, *, replace: bool = True) -> Iterator[IO[bytes]]:
    """Open a file for writing, so that readers see the old file or the whole new one.

    Without `replace`, an existing file wins.
    """
    partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")
    try:
        with partial.open("wb") as stream:
            yield stream
            if not replace:  # Written once and never again, so it must outlive a power cut.
                stream.flush()
                os.fsync(stream.fileno())
        if replace:
            partial.replace(path)
            return
        try:
            os.link(partial, path)
        except OSError:  # It exists, or this file system has no hard links.
            if not path.exists():
                partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_atomically(path: Path, data: bytes, *, replace: bool = True) -> None:
    """Write `data` through `atomic_file`."""
    with atomic_file(path, replace=replace) as stream:
        stream.write(data)
