"""Text from a file or from stdin."""

import sys
from contextlib import nullcontext
from io import BufferedReader
from pathlib import Path
from typing import cast

from forkmind.errors import InputError, TooLargeError
from forkmind.files import text_stream


def read_input(source: str | None, limit_bytes: int) -> tuple[str, str]:
    """The text, and a name for it in errors. No source, or `-`, is stdin."""
    piped = source in (None, "-")
    name = "Standard input" if piped else str(source)
    if source is None and sys.stdin.isatty():
        raise InputError("There is nothing to read. Name a file with --file, or pipe one in.")
    try:
        with nullcontext(cast(BufferedReader, sys.stdin.buffer)) if piped else Path(name).open("rb") as stream:
            text = text_stream(stream).read(limit_bytes + 1)
    except UnicodeError as error:
        raise InputError(f"{name} is not UTF-8 or UTF-16 text. Save it as UTF-8.") from error
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror}. Check the path and its permissions.") from error
    if len(text) > limit_bytes:
        raise TooLargeError(f"{name} is over {limit_bytes >> 20} MiB, which is the limit. Give it in parts.")
    return text, name
