"""A capsule's manifest, in either format, and what each format must be able to do."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Protocol

import msgspec
from msgspec.structs import replace

from forkmind.capsules.content import Content
from forkmind.capsules.errors import DamagedError
from forkmind.capsules.models import Capsule, Dag, Id, Segment
from forkmind.history.models import Model
from forkmind.store.folder import newer_version
from forkmind.wire.jsontext import Json, as_count, as_object, dumps, indent, loads

NPM_VERSION, VERSION = 1, 2
SEGMENT_BYTES = 8192


class Crypto(Model, frozen=True, omit_defaults=True):
    alg: str
    wrapped_key: str | None = None  # npm ForkMind's
    store_id: Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{32}\Z")] | None = None
    mac: str | None = None


class Manifest(Model, frozen=True, omit_defaults=True):
    capsule_version: int
    id: Id
    created_at: str
    title: str | None
    digest: str | None
    bytes: int
    dag: Dag
    crypto: Crypto
    source_node_ids: list[str] = []  # Only npm ForkMind has them here. A node's id is an unkeyed hash.
    aliases: list[Id] = []  # The ids that it had in npm ForkMind's format.

    def describe(self, opened: Content | None = None) -> Capsule:
        title, sources = (opened or self).title, (opened or self).source_node_ids
        return Capsule(
            *(self.capsule_version, self.id, self.created_at, title, self.digest, sources, self.bytes, self.dag),
            aliases=self.aliases,
        )


def encode_manifest(manifest: Manifest) -> bytes:
    return indent(dumps(manifest)) + b"\n"


def decode_manifest(data: bytes, capsule_id: str) -> Manifest:
    try:
        fields = as_object(loads(data.removeprefix(b"\xef\xbb\xbf")))
        if (as_count(fields.get("capsuleVersion")) or 0) > VERSION:
            raise newer_version(f"Capsule {capsule_id}")
        manifest = msgspec.convert(fields, Manifest)
    except ValueError as error:
        raise DamagedError(f"its manifest is unreadable ({error})") from error
    if manifest.id != capsule_id or manifest.capsule_version < NPM_VERSION:
        raise DamagedError("its manifest is another capsule's")
    return manifest if manifest.capsule_version == VERSION else replace(manifest, aliases=[])  # Not authenticated.


def parents_resolve(dag: Dag) -> bool:
    known = {segment.id for segment in dag.segments}
    return dag.root in known and all(known.issuperset(segment.parents) for segment in dag.segments)


def is_acyclic(dag: Dag) -> bool:
    """Every parent comes before its child."""
    waiting = {segment.id for segment in dag.segments}
    for segment in dag.segments:
        if not waiting.isdisjoint(segment.parents):
            return False
        waiting.discard(segment.id)
    return True


def check_shape(manifest: Manifest) -> None:
    dag = manifest.dag
    if not (parents_resolve(dag) and is_acyclic(dag) and dag.segments[-1].id == dag.root == manifest.id):
        raise DamagedError("its segments do not form a graph with one root")


def cut(text: str) -> list[str]:
    """Pieces of up to a segment's size, ending at whole characters."""
    data, start, pieces = text.encode(errors="surrogatepass"), 0, list[str]()
    while start < len(data) or not pieces:
        end = start + SEGMENT_BYTES
        while end < len(data) and data[end] & 0xC0 == 0x80:
            end -= 1
        pieces.append(data[start:end].decode(errors="surrogatepass"))
        start = end
    return pieces


class Unlocked(Protocol):
    """A manifest that has been checked as far as its format allows, with its key."""

    @property
    def manifest(self) -> Manifest: ...

    def open(self, segment: Segment, blob: bytes) -> bytes | None:
        """The plaintext, or None when the blob is not this segment."""

    def heading(self, root: bytes) -> Content:
        """Everything but the items."""

    def item(self, plains: Sequence[bytes]) -> Json:
        """The item that these segments make up."""

    def piece(self, segment: Segment, plain: bytes) -> Json:
        """What one segment shows by itself."""


@dataclass(frozen=True, repr=False)
class Whole:
    """Verified segments, by id, as stored and as read."""

    unlocked: Unlocked
    manifest_file: bytes
    blobs: dict[str, bytes]
    plains: dict[str, bytes]

    @property
    def manifest(self) -> Manifest:
        return self.unlocked.manifest

    @cached_property
    def groups(self) -> list[list[Segment]]:
        """The segments of each item."""
        found: dict[object, list[Segment]] = {}
        for segment in self.manifest.dag.segments[:-1]:
            found.setdefault(segment.id if segment.item is None else segment.item, []).append(segment)
        return list(found.values())

    @cached_property
    def heading(self) -> Content:
        return self.unlocked.heading(self.plains[self.manifest.id])

    @cached_property
    def content(self) -> Content:
        head = self.heading
        items = [
            self.unlocked.piece(group[0], self.plains[group[0].id])
            if len(group) == 1
            else self.unlocked.item([self.plains[segment.id] for segment in group])
            for group in self.groups
        ]
        return Content(head.title, items, head.digest, head.source_node_ids, head.dialect)
