"""A call on its way upstream, and whoever waits for its answer."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Protocol

from forkmind.history.write.lineage import Parent
from forkmind.providers.answer import Answer
from forkmind.providers.credentials import Headers, storable_query
from forkmind.providers.registry import Provider
from forkmind.wire.dialect import Dialect


@dataclass
class Call:
    dialect: Dialect
    provider: Provider
    path: str
    query: str = field(repr=False)
    headers: Headers = field(repr=False)
    body: bytes  # As sent, in its content encoding.
    content: bytes  # The same, decoded.
    parent_ref: str | None = None
    previous_ref: str | None = None  # The parent, if the content names none.
    parent: Parent | None = None  # When it is known rather than inferred.
    run: str | None = None  # In place of the sender's.
    step: int | None = None
    test: str | None = None
    original: bytes | None = None  # The client's content, once edited.
    answer: Answer | None = None  # Given in place of the upstream's.
    fork_of: str | None = None
    replay_of: str | None = None
    served_from: str | None = None
    unsent: bool = False
    imported_id: tuple[str, str] | None = None  # The id and key of a node that this may be another attempt of.
    on_placed: Callable[[Parent], None] | None = None  # Told the call's own node and attempt.
    notes: list[str] = field(default_factory=list)

    @property
    def stored_query(self) -> str:
        return storable_query(self.query or self.provider.parts.query)

    def edit(self, content: bytes) -> None:
        """Send this instead. The node is what was sent, and the attempt keeps what the client wrote."""
        self.original = self.original or self.content
        self.body = self.content = content
        self.headers = [pair for pair in self.headers if pair[0] != "content-encoding"]


class Hooks:
    """Lets the owner of a proxy step in. These let everything pass."""

    def before_send(self, call: Call) -> None:
        """May edit the call, send it elsewhere, or answer it."""

    def before_passing(self, method: str, path: str) -> None:
        """For a request that is no model's turn. May refuse it with a ForkMindError."""


class HangUpError(Exception):
    """The caller went away."""


class Caller(Protocol):
    def watching(self) -> AbstractContextManager[None]:
        """Interrupts its block with HangUpError when the caller goes away."""

    async def start(self, status: int, headers: Headers) -> None: ...

    async def send(self, chunk: bytes, *, last: bool = False) -> None:
        """An answer that stops without its last chunk is seen as cut."""


class NoCaller:
    """For calls that ForkMind makes itself and reads back from the recording."""

    def watching(self) -> AbstractContextManager[None]:
        return nullcontext()

    async def start(self, status: int, headers: Headers) -> None:
        pass

    async def send(self, chunk: bytes, *, last: bool = False) -> None:
        pass
