"""Reads the text that a command is given, from a file or from stdin, up to a limit."""

import sys
from contextlib import AbstractContextManager, nullcontext
from io import BufferedReader
from pathlib import Path
from typing import cast

from forkmind.errors import InputError, TooLargeError
from forkmind.files import text_stream

MAX_PROSE_BYTES = 64 << 20  # The limit for a chat message or a transcript.


def read_input(source: str | None, limit_bytes: int) -> tuple[str, str]:
    """Return the text, and a name for it in errors. No source, or `-`, is stdin."""
    if source is None and sys.stdin.isatty():
        raise InputError("There is nothing to read. Name a file with --file, or pipe one in.")
    path = None if source == "-" else source
    name = "Standard input" if path is None else path
    try:
        with _open(path) as stream:
            text = text_stream(stream).read(limit_bytes + 1)
    except UnicodeError as error:
        raise InputError(f"{name} is not UTF-8 or UTF-16 text. Save it as UTF-8.") from error
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror}. Check the path and its permissions.") from error
    if len(text) > limit_bytes:
        raise TooLargeError(f"{name} is over {limit_bytes >> 20} MiB, which is the limit. Give it in parts.")
    return text, name


def stdin_bytes() -> BufferedReader:
    return cast(BufferedReader, sys.stdin.buffer)


def _open(path: str | None) -> AbstractContextManager[BufferedReader]:
    if path is None:
        return nullcontext(stdin_bytes())
    return Path(path).open("rb")
