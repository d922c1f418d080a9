"""What callers get back. The shapes are npm ForkMind's, with fields added."""

from typing import Annotated, Any, Literal

from msgspec import Meta

from forkmind.history.models import Model

ID_PATTERN = r"[0-9a-f]{12}"
Id = Annotated[str, Meta(pattern=rf"^{ID_PATTERN}\Z")]

CopyState = Literal["ok", "damaged", "absent", "offline"]


def tokens_in(size_bytes: int) -> int:
    """A rule of thumb for English text."""
    return -(-size_bytes // 4)


class Segment(Model, frozen=True, omit_defaults=True):
    """`sha256` is keyed, but for npm ForkMind's capsules. `item` counts from 0; a large item has several segments."""

    id: Id
    parents: list[Id]
    role: str
    bytes: int
    sha256: str
    item: int | None = None


class Dag(Model, frozen=True):
    """In order, with the root last."""

    root: Id
    segments: list[Segment]


class Capsule(Model, frozen=True):
    """What is known without restoring it. A `locked` one lacks its key, and `problem` says more."""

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


class CapsulePage(Model, frozen=True):
    capsules: list[Capsule]
    next_cursor: str | None


class Replication(Model, frozen=True):
    replicated: list[str]
    failed: list[str]


class Saved(Model, frozen=True):
    """The capsule is on disk, and was read back. `handle` is the line to keep in its place."""

    id: str
    digest: str | None
    segments: int
    bytes: int
    tokens_estimated: int
    replication: Replication
    handle: str
    notes: list[str]


class Restored(Model, frozen=True):
    """Each item is a message as it was saved, with `segmentId` added."""

    id: str
    title: str
    digest: str | None
    items: list[dict[str, Any]]


class Messages(Model, frozen=True, omit_defaults=True):
    """`system` is set for Anthropic, which takes it apart. `notes` say what a change of dialect lost."""

    id: str
    title: str
    messages: list[dict[str, Any]]
    system: Any = None
    notes: list[str] = []


class Copy(Model, frozen=True):
    target: str
    state: CopyState


class CapsuleCheck(Model, frozen=True):
    """The verdict is on the project's own copy."""

    ok: bool
    acyclic: bool
    parents_resolved: bool
    hashes_valid: bool
    problems: list[str]
    replicas: list[Copy]


class Forgotten(Model, frozen=True):
    """`unreachable` replicas keep ciphertext until the next sync. `source_node_ids` still hold the text."""

    id: str
    forgotten: bool
    unreachable: list[str]
    source_node_ids: list[str]
    notes: list[str]


class Replica(Model, frozen=True):
    """How many of this project's capsules it has, and lacks. Both are 0 while it is offline."""

    target: str
    reachable: bool
    capsules: int
    missing: int


class Synced(Model, frozen=True):
    """`copied` counts the copies that were made or repaired, and `shredded` those of forgotten capsules."""

    targets: int
    capsules: int
    copied: int
    failed: int
    shredded: int
    problems: list[str]
    notes: list[str]


class CapsuleStats(Model, frozen=True):
    total: int
    bytes: int
    tokens_estimated: int
    with_digest: int
    forgotten: int
    replicas: list[Replica]


class Upgrade(Model, frozen=True):
    """`upgraded` maps old ids to new ones."""

    upgraded: dict[str, str]
    problems: list[str]
