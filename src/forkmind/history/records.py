"""The records that are stored: attempts and runs. Everything that is shown, indexed or summed derives from these."""

import random
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct

from forkmind.history.requests import Request
from forkmind.store.packing import CompressedBody
from forkmind.wire import jsontext
from forkmind.wire.dialect import Dialect
from forkmind.wire.dialects import dialect_at
from forkmind.wire.replies import Ending, ReplyOutcome, read_outcome

ParentRule = Literal["header", "previous_response_id", "conversation", "prefix", "reply", "echo", "previous", "origin"]

# Ids become file names, and times become dates, so both are checked when they come from a file.
SafeId = Annotated[str, Meta(pattern=r"^[A-Za-z0-9_-]{1,64}\Z")]
Moment = Annotated[int, Meta(ge=0, lt=250_000_000_000_000_000)]

_RANDOM = random.Random()  # Apart from the global generator, which a program may have seeded.


class Offloaded(Struct, frozen=True, kw_only=True, rename="camel"):
    """What offloading took out of one request. The tokens are estimates."""

    items: int  # The texts and images that a handle stands for.
    new_items: int  # Those of them that this request is the first to lack. It is 0 between batches.
    capsules: list[str]
    tokens: int  # How many fewer were sent.
    tokens_before: int  # Of the request as the client wrote it.


class OffloadOptions(Struct, frozen=True, kw_only=True, omit_defaults=True, rename="camel"):
    """How offloading was asked for."""

    at_tokens: int | None = None  # Without it, the threshold is a share of each model's window.
    keep_tools: tuple[str, ...] = ()


_LACKS_IN_WORDS = {
    "system": "the system prompt",
    "tools": "the tools",
    "model": "the model's name",
    "settings": "the settings",
    "messages": "the messages",
    "history": "part of the history",
    "reply": "the reply",
    "reasoning": "the reasoning",
    "usage": "the token counts",
    "times": "the times",
}


class Reconstructed(Struct, frozen=True, kw_only=True):
    """Marks a call that was rebuilt from an imported file or trace, and says what that source lacks."""

    source: str
    lacks: tuple[str, ...] = ()

    def in_words(self) -> str:
        """Such as "reconstructed from codex, without the tools and the settings"."""
        lacks = [_LACKS_IN_WORDS.get(lack, lack) for lack in self.lacks]
        if not lacks:
            return f"reconstructed from {self.source}"
        listed = " and ".join(filter(None, [", ".join(lacks[:-1]), lacks[-1]]))
        return f"reconstructed from {self.source}, without {listed}"


class AttemptMeta(Struct, kw_only=True, omit_defaults=True, rename="camel"):
    """Everything about one attempt but its response body. Never holds a credential."""

    id: SafeId
    started_us: Moment
    provider: str = ""
    upstream: str = ""
    route: Literal["provider", "url", "exact"] = "provider"  # How the upstream was chosen.
    path: str = ""
    original_path: str | None = None  # Where the client sent it, if an edit changed the path.
    query: str = ""
    headers: dict[str, str] = {}
    account: dict[str, str] = {}  # The headers that chose who pays. They change no answer, so matching ignores them.
    status: int | None = None
    response_headers: dict[str, str] = {}
    stream: bool = False
    ending: Ending = "clean"
    ttft_ms: float | None = None  # Time to the first token.
    duration_ms: float | None = None
    cost: float | None = None
    author: str | None = None  # The name of the token that it was made with.
    run: SafeId | None = None
    step: int | None = None  # Its number in the run, from 1.
    parent_rule: ParentRule | None = None
    parent_attempt: SafeId | None = None  # The attempt whose reply this request continues.
    fork_of: str | None = None  # The node that this is an edit of.
    replay_of: str | None = None  # The node that this sends again.
    source_attempt: SafeId | None = None  # The attempt that it was made from, in a fork, a replay or a resend.
    served_from: str | None = None  # The recorded answer that was given in place of a call.
    drifted: bool = False  # That answer was recorded for a request with other observations.
    dictated: bool = False  # The user wrote the answer, and no model did.
    test: str | None = None  # The pinned case or trajectory that was being run.
    probe: SafeId | None = None  # The attempt that was being blamed. A probe goes when that attempt does.
    unsent: bool = False  # ForkMind refused the call, and no provider saw it.
    offloaded: Offloaded | None = None
    reconstructed: Reconstructed | None = None
    received: bool = False  # Someone else chose its upstream, which so gets no key from the environment.
    aside: bool = False  # It came from someone else to a node that was here already, and does not stand for that node.
    notes: list[str] = []
    extra: dict[str, Any] = {}  # Fields of an imported file that have no place above.

    def dialect(self, usual: Dialect) -> Dialect:
        """The dialect that this attempt was sent in, or `usual` if its path does not tell.

        One body can be a request in two dialects, and is then one node.
        """
        return dialect_at(self.path) or usual

    def outcome(self, dialect: Dialect, body: bytes) -> ReplyOutcome:
        """Read this attempt's response body."""
        encoding = self.response_headers.get("content-encoding", "")
        return read_outcome(self.dialect(dialect), body, self.status, self.ending, encoding)


class InputInfo(Struct, frozen=True, kw_only=True, omit_defaults=True, rename="camel"):
    """What is recorded of a program's standard input. The bytes are stored apart."""

    size_bytes: int
    cut: bool = False  # There was more than the limit.
    from_file: bool = False  # Else from a pipe.


class HttpInfo(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Says that a run's web requests were recorded. They are among its other calls."""

    exclude: list[str] = []  # The hosts whose requests were not.


class GivenMasks(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What one rerun was told to ignore, beyond the configuration. A share of the run takes it along."""

    text: list[str] = []
    fields: list[str] = []


class RunRecord(Struct, kw_only=True, omit_defaults=True, rename="camel"):
    """One execution of a program."""

    id: SafeId
    started_us: Moment
    name: str | None = None
    command: list[str] = []
    cwd: str = ""
    author: str | None = None  # The name of the token that it was made with.
    ended_us: Moment | None = None
    exit_code: int | None = None
    provider: str | None = None  # Its --provider or --upstream.
    upstream: str | None = None
    rerun_of: SafeId | None = None  # The run whose recorded answers it was given.
    branch_of: SafeId | None = None  # The run whose process this one was forked from.
    probe: bool = False  # A bisect made it. It is in no list of runs, and is never `last`.
    input: InputInfo | None = None
    http: HttpInfo | None = None
    offload: OffloadOptions | None = None
    imported_from: str | None = None  # The kind of source that its calls were reconstructed from.
    received: bool = False  # It is someone else's, or a rerun of such a run.
    ignore: list[str] = []  # This and the next are the masks that came with a shared run, for its reruns.
    ignore_fields: list[str] = []
    given_masks: GivenMasks | None = None
    redacted: bool = False  # It was shared with its secrets masked, so a rerun masks them in each request too.
    redirects_native_clients: bool = False  # Ollama's and Google's own. An earlier ForkMind did not record those.

    def mark_as_rerun_of(self, original: "RunRecord") -> None:
        """A rerun holds the original's answers, and so takes on what came with those."""
        self.rerun_of = original.id
        self.received = original.received
        self.ignore = original.ignore
        self.ignore_fields = original.ignore_fields
        self.redacted = original.redacted


@dataclass(kw_only=True)
class NewAttempt:
    """One attempt with its node, on its way into the store."""

    key: str  # The node's full digest.
    node_id: str
    parent_id: str | None
    created_us: int  # When the node was first seen.
    request: Request
    meta: AttemptMeta
    body: CompressedBody  # Of the response.
    original: Request | None = None  # What the client sent, if ForkMind edited it.

    @property
    def client_request(self) -> Request:
        """The request as the client wrote it, which is what its later requests build on."""
        return self.original or self.request

    @cached_property
    def outcome(self) -> ReplyOutcome:
        return self.meta.outcome(self.request.dialect, bytes(self.body))


def new_attempt_id(started_us: int) -> str:
    """A random id. It starts with the time, so that the index on it grows at its end."""
    return f"{started_us:014x}{_RANDOM.getrandbits(40):010x}"


_Record = TypeVar("_Record", AttemptMeta, RunRecord)


def decode_record(data: bytes, kind: type[_Record]) -> _Record:
    """Read a stored record, and check its fields."""
    return msgspec.convert(jsontext.loads(data), kind)
