"""The results of the capsule operations. The shapes are npm ForkMind's, with fields added."""

from typing import Annotated, Any, Literal

from msgspec import Meta

from forkmind.history.models import Model

ID_DIGITS = 12
ID_PATTERN = f"[0-9a-f]{{{ID_DIGITS}}}"
Id = Annotated[str, Meta(pattern=rf"^{ID_PATTERN}\Z")]

CopyState = Literal["ok", "damaged", "absent", "offline"]
HolderKind = Literal["node", "run", "session", "checkpoint", "file", "capsule"]


def tokens_in(size_bytes: int) -> int:
    """Estimate tokens at four bytes each, a rule of thumb for English text."""
    return (size_bytes + 3) // 4


class Segment(Model, frozen=True, omit_defaults=True):
    """One encrypted piece of a capsule.

    `sha256` is a keyed hash, except in npm ForkMind's capsules. `item` counts from 0; a large item has several
    segments.
    """

    id: Id
    parents: list[Id]
    role: str
    bytes: int
    sha256: str
    item: int | None = None


class Dag(Model, frozen=True):
    """The graph of a capsule's segments. They are in order, with the root last."""

    root: Id
    segments: list[Segment]


class Capsule(Model, frozen=True):
    """What is known of a capsule without restoring it.

    A `locked` one lacks its key, and `problem` says more. `notes` say if reading it healed it.
    """

    capsule_version: int
    id: str
    created_at: str
    title: str | None
    digest: str | None
    source_node_ids: list[str]
    bytes: int
    dag: Dag
    aliases: list[str]
    state: Literal["ok", "locked", "damaged"] = "ok"
    problem: str | None = None
    notes: list[str] = []


class CapsulePage(Model, frozen=True):
    """One page of the list of capsules."""

    capsules: list[Capsule]
    next_cursor: str | None


class Replication(Model, frozen=True):
    """The replicas that a capsule was copied to, and those that could not be reached or written."""

    replicated: list[str]
    failed: list[str]


class Saved(Model, frozen=True):
    """A capsule that is on disk, and was read back. `handle` is the line to keep in its place."""

    id: str
    digest: str | None
    segments: int
    bytes: int
    tokens_estimated: int
    replication: Replication
    handle: str
    notes: list[str]


class Restored(Model, frozen=True):
    """A capsule's content. Each item is a message as it was saved, with `segmentId` added.

    `notes` say if reading it healed it.
    """

    id: str
    title: str
    digest: str | None
    items: list[dict[str, Any]]
    notes: list[str] = []


class Messages(Model, frozen=True, omit_defaults=True):
    """A capsule's content as messages that are ready to send.

    `system` is set for Anthropic, which takes the system prompt separately. `notes` say what a change of dialect lost,
    and if reading the capsule healed it.
    """

    id: str
    title: str
    messages: list[dict[str, Any]]
    system: Any = None
    notes: list[str] = []


class Copy(Model, frozen=True):
    """The state of one replica's copy of a capsule."""

    target: str
    state: CopyState


class CapsuleCheck(Model, frozen=True):
    """The result of verifying a capsule. The verdict is on the project's own copy."""

    ok: bool
    acyclic: bool
    parents_resolved: bool
    hashes_valid: bool
    problems: list[str]
    replicas: list[Copy]


class Holder(Model, frozen=True, kw_only=True):
    """A place that holds text from `items` of a capsule's items. `name` is its id, its name or its path."""

    kind: HolderKind
    name: str
    items: int | None


class Holders(Model, frozen=True, kw_only=True):
    """What else holds text from a capsule's `items`, a count that is null if the capsule cannot be read.

    `unnamed` counts the places that share only its system prompt or a very short text. `unchecked` says what could
    not be looked through. `notes` say all of it in words.
    """

    id: str
    items: int | None
    holders: list[Holder]
    unchecked: list[str]
    notes: list[str]
    unnamed: int = 0


class Forgotten(Model, frozen=True):
    """The result of forgetting a capsule.

    `unreachable` replicas keep ciphertext until the next sync. The `holders` still hold some of the text, and
    `unchecked` says what else may. `source_node_ids` are the nodes that it was made from, if they are still stored.
    """

    id: str
    forgotten: bool
    unreachable: list[str]
    source_node_ids: list[str]
    notes: list[str]
    holders: list[Holder] = []
    unchecked: list[str] = []


class Replica(Model, frozen=True):
    """A replica, with how many of this project's capsules it has and lacks. Both are 0 while it is offline."""

    target: str
    reachable: bool
    capsules: int
    missing: int


class Synced(Model, frozen=True):
    """The result of a sync.

    `copied` counts the copies that were made or repaired, and `shredded` the removed copies of forgotten capsules.
    """

    targets: int
    capsules: int
    copied: int
    failed: int
    shredded: int
    problems: list[str]
    notes: list[str]


class CapsuleStats(Model, frozen=True):
    """Totals over a project's capsules, and the state of its replicas."""

    total: int
    bytes: int
    tokens_estimated: int
    with_digest: int
    forgotten: int
    replicas: list[Replica]


class Upgrade(Model, frozen=True):
    """The result of upgrading npm ForkMind's capsules. `upgraded` maps old ids to new ones."""

    upgraded: dict[str, str]
    problems: list[str]
