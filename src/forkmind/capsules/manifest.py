"""A capsule's manifest, and the two stages of reading a capsule in either format: unlocked, and then verified."""

import codecs
import dataclasses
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

NPM_VERSION = 1
VERSION = 2
SEGMENT_BYTES = 8192


class Crypto(Model, frozen=True, kw_only=True, omit_defaults=True):
    """The part of a manifest that says how the capsule is encrypted, and where its key is."""

    alg: str
    wrapped_key: str | None = None  # Only npm ForkMind keeps the key in the manifest.
    store_id: Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{32}\Z")] | None = None
    mac: str | None = None


class Manifest(Model, frozen=True, kw_only=True, omit_defaults=True):
    """A capsule's unencrypted `manifest.json`. Its MAC covers the fields in this order."""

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

    def describe(self, heading: Content | None = None) -> Capsule:
        """Return what callers are shown. The decrypted `heading` adds what a private manifest leaves out."""
        source = heading or self
        return Capsule(
            capsule_version=self.capsule_version,
            id=self.id,
            created_at=self.created_at,
            title=source.title,
            digest=self.digest,
            source_node_ids=source.source_node_ids,
            bytes=self.bytes,
            dag=self.dag,
            aliases=self.aliases,
        )


def encode_manifest(manifest: Manifest) -> bytes:
    return indent(dumps(manifest)) + b"\n"


def decode_manifest(data: bytes, capsule_id: str) -> Manifest:
    """Read the manifest that was found in the folder of `capsule_id`. Its MAC is not checked here."""
    try:
        fields = as_object(loads(data.removeprefix(codecs.BOM_UTF8)))
        version = as_count(fields.get("capsuleVersion")) or 0
        if version > VERSION:
            raise newer_version(f"Capsule {capsule_id}")
        manifest = msgspec.convert(fields, Manifest)
    except ValueError as error:
        raise DamagedError(f"its manifest is unreadable ({error})") from error
    if manifest.id != capsule_id or manifest.capsule_version < NPM_VERSION:
        raise DamagedError("its manifest is another capsule's")
    if manifest.capsule_version != VERSION:
        return replace(manifest, aliases=[])  # npm ForkMind's manifest has no MAC, so anyone could have added them.
    return manifest


def parents_resolve(dag: Dag) -> bool:
    """Whether the root and every parent are among the segments."""
    segment_ids = {segment.id for segment in dag.segments}
    if dag.root not in segment_ids:
        return False
    return all(segment_ids.issuperset(segment.parents) for segment in dag.segments)


def is_acyclic(dag: Dag) -> bool:
    """Whether every parent comes before its child."""
    still_to_come = {segment.id for segment in dag.segments}
    for segment in dag.segments:
        if not still_to_come.isdisjoint(segment.parents):
            return False
        still_to_come.discard(segment.id)
    return True


def check_shape(manifest: Manifest) -> None:
    """Raise DamagedError unless the segments form a graph whose root comes last and has the capsule's id."""
    dag = manifest.dag
    is_graph = parents_resolve(dag) and is_acyclic(dag)
    if not is_graph or dag.root != manifest.id or dag.segments[-1].id != dag.root:
        raise DamagedError("its segments do not form a graph with one root")


def cut(text: str) -> list[str]:
    """Cut text into pieces of up to a segment's size, between characters. Empty text is one empty piece."""
    data = text.encode(errors="surrogatepass")
    if not data:
        return [""]
    pieces = []
    start = 0
    while start < len(data):
        end = start + SEGMENT_BYTES
        while end < len(data) and _continues_a_character(data[end]):
            end -= 1
        pieces.append(data[start:end].decode(errors="surrogatepass"))
        start = end
    return pieces


def _continues_a_character(utf8_byte: int) -> bool:
    return utf8_byte & 0xC0 == 0x80


class UnlockedCapsule(Protocol):
    """A manifest that has been checked as far as its format allows, with its key. Each format implements this."""

    @property
    def manifest(self) -> Manifest: ...

    def decrypt(self, segment: Segment, blob: bytes) -> bytes | None:
        """Return the plaintext, or None when the blob is not this segment."""

    def heading(self, root: bytes) -> Content:
        """Return everything but the items, given the root's plaintext."""

    def join(self, plaintexts: Sequence[bytes]) -> Json:
        """Return the item that was split into these segments."""

    def piece(self, segment: Segment, plaintext: bytes) -> Json:
        """Return what one segment shows by itself."""


@dataclass(frozen=True, kw_only=True, repr=False)
class VerifiedCapsule:
    """A capsule in memory, with the segments that were asked for, all verified. `content` needs every segment."""

    unlocked: UnlockedCapsule
    manifest_file: bytes
    blobs: dict[str, bytes]  # As stored, by segment id.
    plaintexts: dict[str, bytes]  # By segment id.
    notes: tuple[str, ...] = ()  # For the user, if the project's own copy did not verify.

    @property
    def manifest(self) -> Manifest:
        return self.unlocked.manifest

    @cached_property
    def segments_by_item(self) -> list[list[Segment]]:
        """The segments of each item, in order."""
        groups: dict[int | str, list[Segment]] = {}
        for segment in self.manifest.dag.segments[:-1]:
            # npm ForkMind numbers no items, so each of its segments is one.
            group_key = segment.id if segment.item is None else segment.item
            groups.setdefault(group_key, []).append(segment)
        return list(groups.values())

    @cached_property
    def heading(self) -> Content:
        """Everything but the items. It needs only the root segment."""
        return self.unlocked.heading(self.plaintexts[self.manifest.id])

    @cached_property
    def content(self) -> Content:
        heading = self.heading
        items = [self._item(segments) for segments in self.segments_by_item]
        return dataclasses.replace(heading, items=items)

    def _item(self, segments: list[Segment]) -> Json:
        plaintexts = [self.plaintexts[segment.id] for segment in segments]
        if len(segments) == 1:
            return self.unlocked.piece(segments[0], plaintexts[0])
        return self.unlocked.join(plaintexts)
