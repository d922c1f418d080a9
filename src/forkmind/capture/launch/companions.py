"""Companions: what records, or brings back, the world around a program, such as its files and its input.

A hook steps into a program's calls. A companion steps into its start and its end.
"""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path

from forkmind.capture.hooks import Hook
from forkmind.capture.launch.embedded_proxy import EmbeddedProxy
from forkmind.history.records import RunRecord


@dataclass(kw_only=True)
class Launch:
    """How a program is about to be started. Companions may change it."""

    run: RunRecord
    command: list[str]
    env: dict[str, str] = field(repr=False)
    cwd: Path
    stdin: int | None = None  # A file descriptor. Without one, the program shares ours.
    stdout: int | None = None
    stderr: int | None = None
    pid: int | None = None  # Set once the program has started.


class Companion:
    """A companion that does nothing. Subclasses override what they need."""

    @property
    def hooks(self) -> Sequence[Hook]:
        """The hooks that it needs in the program's proxy."""
        return ()

    def around(self, launch: Launch, proxy: EmbeddedProxy) -> AbstractContextManager[None]:
        """Entered before the program starts, and left once it has ended. The proxy serves all that time."""
        return nullcontext()


def hooks_of(companions: Sequence[Companion]) -> list[Hook]:
    return [hook for companion in companions for hook in companion.hooks]


@contextmanager
def accompanied(launch: Launch, proxy: EmbeddedProxy, companions: Sequence[Companion]) -> Iterator[None]:
    """Enter the companions in order, so that each sees what those before it did to the launch."""
    with ExitStack() as entered:
        for companion in companions:
            entered.enter_context(companion.around(launch, proxy))
        yield
