"""A call on its way upstream, and whoever waits for its answer."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from forkmind.history.records import Offloaded
from forkmind.history.write.lineage import Parent
from forkmind.providers.answer import Answer
from forkmind.providers.credentials import Headers, storable_query
from forkmind.providers.registry import Provider
from forkmind.wire.dialect import Dialect

# The message of a task's cancellation when a user asked for it, and the note on the attempt that it cuts short.
CANCELLED_BY_USER = "The call was cancelled."


class NodeIdentity(NamedTuple):
    """A stored node's id and key. An imported node's do not follow from its request."""

    id: str
    key: str


@dataclass(kw_only=True, slots=True)
class Placement:
    """What is known, before it is sent, of a call's place in the graph."""

    parent: Parent | None = None  # Set when the parent is known. Otherwise it is looked up.
    parent_ref: str | None = None  # The node that the client named as the parent.
    previous_ref: str | None = None  # The parent, if the request's content names none.
    made_from: NodeIdentity | None = None  # The node that this call may be another attempt of.


@dataclass(kw_only=True, slots=True)
class Labels:
    """Why a call is made. These are stored with its attempt, and `AttemptMeta` explains them."""

    run: str | None = None  # In place of the sender's own run.
    step: int | None = None
    author: str | None = None
    test: str | None = None
    probe: str | None = None
    fork_of: str | None = None
    replay_of: str | None = None
    source_attempt: str | None = None
    served_from: str | None = None
    drifted: bool = False
    dictated: bool = False
    unsent: bool = False
    received: bool = False
    offloaded: Offloaded | None = None


@dataclass(kw_only=True, eq=False)
class Call:
    """A request for a model's turn, with where it goes. Hooks may change it until it is sent."""

    dialect: Dialect
    provider: Provider
    path: str
    query: str = field(default="", repr=False)
    headers: Headers = field(default_factory=list, repr=False)
    body: bytes  # As it is sent, in its content encoding.
    decoded: bytes | None = None  # The body without its content encoding, if it has one.
    original: bytes | None = None  # What the client wrote, once the call has been edited.
    original_path: str | None = None  # Where the client sent it, if an edit has changed the path.
    needs_signature: bool = False  # ForkMind signs it with the user's AWS credentials.
    answer: Answer | None = None  # If set, the client gets this and the provider is not asked.
    placement: Placement = field(default_factory=Placement)
    labels: Labels = field(default_factory=Labels)
    notes: list[str] = field(default_factory=list)

    @property
    def content(self) -> bytes:
        """The request as JSON text."""
        return self.body if self.decoded is None else self.decoded

    @property
    def stored_query(self) -> str:
        """The part of the query that may be stored."""
        return storable_query(self.query or self.provider.parts.query)

    def edit(self, content: bytes, *, path: str | None = None) -> None:
        """Send this instead. The node is what was sent, and the attempt keeps what the client wrote."""
        self.original = self.original or self.content
        if path is not None and path != self.path:
            self.original_path = self.original_path or self.path
            self.path = path
        self.body = content
        self.decoded = None
        self.headers = [(name, value) for name, value in self.headers if name != "content-encoding"]


class HangUpError(Exception):
    """The caller went away."""


class Caller(Protocol):
    """Whoever made a call, and gets its answer piece by piece."""

    def watching(self) -> AbstractContextManager[None]:
        """Interrupts its block with HangUpError when the caller goes away."""

    async def start(self, status: int, headers: Headers) -> None:
        """Take the answer's head."""

    async def send(self, chunk: bytes, *, last: bool = False) -> None:
        """Take more of the body. An answer that stops without its last chunk is seen as cut."""


class NoCaller:
    """The caller of a call that ForkMind makes itself, and reads back from the recording."""

    def watching(self) -> AbstractContextManager[None]:
        return nullcontext()

    async def start(self, status: int, headers: Headers) -> None:
        pass

    async def send(self, chunk: bytes, *, last: bool = False) -> None:
        pass
