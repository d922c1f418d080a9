"""A command that runs beside its test, forked with the imports done."""

import os
from contextlib import contextmanager
from pathlib import Path

from tests.support.forked import ForkedCommand
from tests.support.quick import skip_if_quick


@contextmanager
def in_background(box, *args):
    """Yields the running command, whose `stdout` is a pipe. It is killed at the end, if it still runs."""
    skip_if_quick()
    reading_end, writing_end = os.pipe()
    with os.fdopen(reading_end, "rb") as output, (box.home / "background.log").open("ab") as log:
        with os.fdopen(writing_end, "wb") as their_output, Path(os.devnull).open("rb") as nothing:
            streams = {"stdin": nothing, "stdout": their_output, "stderr": log}
            command = ForkedCommand([str(arg) for arg in args], cwd=box.dir, env=box.env, **streams)
        command.stdout = output
        try:
            yield command
        finally:
            command.kill()
            command.wait(30)
