"""The file that a share is written to. It appears only once it is whole, and never replaces an unrelated one."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from io import BufferedReader
from pathlib import Path
from typing import IO

from forkmind.errors import ForkMindError, InputError
from forkmind.files import atomic_file, check_system_text

IsOwn = Callable[[BufferedReader], bool]  # Whether an existing file is an earlier share of the same form.


def check_output(target: Path, is_own: IsOwn) -> None:
    """Refuse a target that exists, unless it is empty or an earlier share."""
    check_system_text(str(target), "path")
    with _explaining(target):
        if not target.exists():
            return
        if not target.is_file():
            raise InputError(f"{target} is not a file. Name one, such as bug.forkmind.")
        with target.open("rb") as stream:
            if stream.peek(1) and not is_own(stream):
                raise InputError(f"{target} exists and is not a shared run, so it is left alone. Choose another name.")


@contextmanager
def output_file(target: Path, is_own: IsOwn) -> Iterator[IO[bytes]]:
    """Open the target for writing, in a folder that is made if need be."""
    check_output(target, is_own)
    with _explaining(target):
        behind_links = Path(os.path.realpath(target))
        behind_links.parent.mkdir(parents=True, exist_ok=True)
        with atomic_file(behind_links) as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())


@contextmanager
def _explaining(target: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ForkMindError(f"Cannot write {target}: {error.strerror}. Check the path and the free space.") from error
