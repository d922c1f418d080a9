"""The record of an other call: a request that is no turn of a conversation, such as an embedding or a web request.

It belongs to its run, in order, with its bytes. It is not in the graph, and takes no step number.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from msgspec import Struct

from forkmind.history.records import Moment, SafeId
from forkmind.store.packing import CompressedBody
from forkmind.wire.dialect import Dialect
from forkmind.wire.replies import Ending, ReplyOutcome, read_outcome

OtherCallKind = Literal["provider", "web", "mcp"]


class OtherCallMeta(Struct, kw_only=True, omit_defaults=True, rename="camel"):
    """Everything about one other call but its two bodies. Never holds a credential."""

    id: SafeId
    started_us: Moment
    kind: OtherCallKind
    author: str | None = None  # The name of the token that it was made with.
    run: SafeId | None = None
    after_step: int = 0  # How many of the run's steps had begun.
    method: str = ""  # Of HTTP, or of MCP.
    provider: str = ""
    upstream: str = ""  # A provider's base URL, a web request's origin, or the name of an MCP server.
    path: str = ""
    query: str = ""
    headers: dict[str, str] = {}
    status: int | None = None
    response_headers: dict[str, str] = {}
    ending: Ending = "clean"
    duration_ms: float | None = None
    model: str | None = None  # Only of a call that a provider charges for.
    input_tokens: int | None = None  # This and the next three are what the call spent, so a served one has none.
    output_tokens: int | None = None
    cached_tokens: int | None = None
    cost: float | None = None
    served_from: str | None = None  # The recorded other call whose answer was given in place of a call.
    unsent: bool = False  # ForkMind refused the call.
    finishes: str | None = None  # The id of the background response whose final answer this poll brought.
    finished_cost: float | None = None  # What that response cost, which counts on its attempt.
    first_reply_of: SafeId | None = None  # It is what this attempt was answered, before a poll completed it.
    notes: list[str] = []

    @property
    def has_answer(self) -> bool:
        """False if nobody answered, or if the answer was too large to record."""
        return self.status is not None and not self.unsent and self.ending not in ("oversize", "unreachable")

    def outcome(self, dialect: Dialect, body: bytes) -> ReplyOutcome:
        """Read this call's response body, be it a document or a stream."""
        encoding = self.response_headers.get("content-encoding", "")
        return read_outcome(dialect, body, self.status, self.ending, encoding)


@dataclass(kw_only=True, eq=False)
class NewOtherCall:
    """An other call on its way into the store."""

    meta: OtherCallMeta
    request: bytes = b""  # Its body, without any content encoding.
    body: CompressedBody = field(default_factory=CompressedBody)  # Of the response, as it was received.


@dataclass(kw_only=True, eq=False)
class RecordedOtherCall:
    """An other call that was recorded. Its bodies are read when they are needed, since a run can be large."""

    meta: OtherCallMeta
    request: Callable[[], bytes]
    response: Callable[[], bytes]
