"""What a client and a server say to each other. A message is MessagePack, compressed with Zstandard."""

from collections.abc import Callable, Iterator
from typing import Annotated, TypeVar

import msgspec
import zstandard
from msgspec import Meta, Struct

from forkmind.errors import InputError, TooLargeError
from forkmind.history.files.receiving import ReceivedRuns
from forkmind.history.models import Model
from forkmind.history.records import SafeId

VERSION = 1
MEDIA_TYPE = "application/octet-stream"
MAX_MESSAGE_BYTES = 64 << 20  # Before and after compression.
PART_BYTES = 1 << 20
MAX_PARTS_IN_BATCH = 20_000
MAX_DIGESTS = 500_000  # In one message.
MAX_INDEX_PARTS = 1024

_LENGTH_BYTES = 4
_Message = TypeVar("_Message")

Digest = Annotated[bytes, Meta(min_length=32, max_length=32)]
Digests = Annotated[list[Digest], Meta(max_length=MAX_DIGESTS)]
Batch = Annotated[list[Annotated[bytes, Meta(max_length=PART_BYTES)]], Meta(max_length=MAX_PARTS_IN_BATCH)]


class SyncStatus(Model, frozen=True):
    """The version of push and pull that a server speaks, and whether the caller may push."""

    sync_version: int
    may_push: bool


class OfferedCall(Struct, array_like=True):
    """An attempt, and what it repeats the text of."""

    id: SafeId
    node: SafeId
    is_step: bool
    earlier_nodes: list[str]  # Its parent, and what it is a fork or a replay of.
    earlier_attempts: list[str]  # What it continues, was made from or probes.


class Offer(Struct, kw_only=True):
    """The ids of what a run holds."""

    run: SafeId
    has_ended: bool
    calls: list[OfferedCall] = []  # A parent comes before its children.
    other_calls: list[SafeId] = []
    has_input: bool = False
    snapshots: int = 0
    reports: dict[SafeId, list[SafeId]] = {}  # The attempts that each blame report quotes.


class Wanted(Struct, kw_only=True):
    """What of an offer the receiver takes."""

    run: SafeId
    record: bool = False  # The run is new there, or has ended since it came.
    attempts: set[SafeId] = set()
    other_calls: set[SafeId] = set()
    input: bool = False
    workspace: bool = False
    reports: set[SafeId] = set()

    @property
    def is_anything(self) -> bool:
        return any((self.record, self.attempts, self.other_calls, self.input, self.workspace, self.reports))


class OfferAnswer(Struct, kw_only=True):
    """The receiver's answer to an offer."""

    wanted: Wanted
    is_refused: bool = False  # It has removed the run, or all of its steps.
    removed: str | None = None  # In words, what it leaves out because it was removed there.
    notes: list[str] = []


class PushOffer(Struct, kw_only=True):
    """Opens a push."""

    offer: Offer
    force: bool


class PushedParts(Struct, kw_only=True):
    """One batch of a push's parts."""

    run: SafeId
    parts: Batch


class PushEnd(Struct, kw_only=True):
    """Asks the server to store a run. `index` has the digests of the index's parts, in order."""

    run: SafeId
    index: Annotated[list[Digest], Meta(min_length=1, max_length=MAX_INDEX_PARTS)]
    force: bool


class Arrival(Struct, kw_only=True):
    """What a receiver stored, and what it left out because it was removed there."""

    added: ReceivedRuns
    removed: str | None


class PushProgress(Struct, kw_only=True):
    """Either the parts that the server still lacks, or what it has stored."""

    missing: Digests = []
    arrival: Arrival | None = None


class PullRequest(Struct, kw_only=True):
    """Opens a pull."""

    run: str  # Any ref of a run.
    files: bool


class PartsRequest(Struct, kw_only=True):
    """Asks for those parts of the wanted records that the puller lacks."""

    wanted: Wanted
    digests: Digests


def encode(message: object) -> bytes:
    data = msgspec.msgpack.encode(message)
    if len(data) > MAX_MESSAGE_BYTES:
        raise message_too_large()
    return zstandard.ZstdCompressor(write_checksum=True).compress(data)


def decode(body: bytes, kind: type[_Message]) -> _Message:
    try:
        with zstandard.ZstdDecompressor().stream_reader(body) as reader:
            data = reader.read(MAX_MESSAGE_BYTES + 1)
        if len(data) > MAX_MESSAGE_BYTES:
            raise message_too_large()
        return msgspec.msgpack.decode(data, type=kind)
    except (zstandard.ZstdError, ValueError, RecursionError) as error:
        raise InputError(
            f"A message of the push or pull cannot be read ({error}). Use the same version of ForkMind on both sides."
        ) from error


def message_too_large() -> TooLargeError:
    return TooLargeError(
        f"A message of the push or pull is over the limit of {MAX_MESSAGE_BYTES >> 20} MiB. Share the run as a file."
    )


def with_length(body: bytes) -> bytes:
    """A message as it stands in a stream of them. An empty one ends the stream."""
    return len(body).to_bytes(_LENGTH_BYTES) + body


def split_stream(read_exactly: Callable[[int], bytes]) -> Iterator[bytes]:
    """The messages of a stream, each as soon as it is whole."""
    while size := int.from_bytes(read_exactly(_LENGTH_BYTES)):
        if size > MAX_MESSAGE_BYTES:
            raise message_too_large()
        yield read_exactly(size)
