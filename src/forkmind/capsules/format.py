"""ForkMind's own capsule format: how content becomes encrypted segments, and how they are read back.

Each segment names the one before it, and the root names them all. A segment's hash is an HMAC of its position
and its plaintext, and is also the associated data of its ciphertext. The manifest has a MAC of its own.

The root's plaintext holds the title, the dialect and the source nodes. Any other is one of these JSON objects:

- `{"item": …}`: a whole item, or an item with the first piece of its text.
- `{"text": …}`: a later piece of that text.
- `{"json": …}`: a piece of the JSON of an item that is large in any other way.
"""

import hmac
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from forkmind.capsules.content import Content
from forkmind.capsules.crypto import CapsuleKeys, mac, seal, unseal
from forkmind.capsules.errors import DamagedError
from forkmind.capsules.manifest import (
    SEGMENT_BYTES,
    VERSION,
    Crypto,
    Manifest,
    VerifiedCapsule,
    check_shape,
    cut,
    encode_manifest,
)
from forkmind.capsules.models import ID_DIGITS, Dag, Segment
from forkmind.wire.jsontext import Json, as_text, dumps, loads
from forkmind.wire.transcripts import role_of

ALGORITHM = "aes-256-gcm"


def naming_key(master: bytes, content: Content) -> bytes:
    return mac(master, "naming", content.fingerprint)


def capsule_id_for(naming: bytes, content: Content) -> str:
    return mac(naming, "capsule", content.fingerprint).hex()[:ID_DIGITS]


def _encryption_key(keys: CapsuleKeys) -> bytes:
    return mac(keys.data, "segments")


def _segment_hash(keys: CapsuleKeys, role: str, parents: list[str], item: int | None, plaintext: bytes) -> str:
    position = dumps([role, parents, item])
    return mac(keys.naming, "segment", position + plaintext).hex()


def _manifest_mac(keys: CapsuleKeys, manifest: Manifest) -> str:
    return mac(keys.data, "manifest", dumps(_with_mac(manifest, None))).hex()


def _with_mac(manifest: Manifest, value: str | None) -> Manifest:
    return replace(manifest, crypto=replace(manifest.crypto, mac=value))


@dataclass(frozen=True, repr=False)
class NativeCapsule:
    """A capsule in this format, with its keys. It is an `UnlockedCapsule`."""

    manifest: Manifest
    keys: CapsuleKeys

    def check_manifest(self) -> None:
        stored_mac = (self.manifest.crypto.mac or "").encode(errors="replace")
        expected_mac = _manifest_mac(self.keys, self.manifest).encode()
        if not hmac.compare_digest(stored_mac, expected_mac):
            raise DamagedError("its manifest was changed")
        check_shape(self.manifest)

    def decrypt(self, segment: Segment, blob: bytes) -> bytes | None:
        plaintext = unseal(_encryption_key(self.keys), blob, segment.sha256.encode())
        if plaintext is None:
            return None
        if _segment_hash(self.keys, segment.role, segment.parents, segment.item, plaintext) != segment.sha256:
            return None
        is_root = segment.id == self.manifest.id
        if not is_root and segment.id != segment.sha256[:ID_DIGITS]:
            return None
        return plaintext

    def heading(self, root: bytes) -> Content:
        fields = loads(root)
        return Content(
            title=fields["title"],
            items=[],
            digest=self.manifest.digest,
            source_node_ids=fields["sourceNodeIds"],
            source_attempt_id=as_text(fields.get("sourceAttemptId")) or None,
            dialect=fields["dialect"],
        )

    def join(self, plaintexts: Sequence[bytes]) -> Json:
        pieces = [loads(plaintext) for plaintext in plaintexts]
        if "json" in pieces[0]:
            item_json = "".join(piece["json"] for piece in pieces)
            item: Json = loads(item_json.encode())
            return item
        item = pieces[0]["item"]
        later_text = "".join(piece["text"] for piece in pieces[1:])
        return {**item, "content": item["content"] + later_text}

    def piece(self, segment: Segment, plaintext: bytes) -> Json:
        fields = loads(plaintext)
        item: Json | None = fields.get("item")
        if item:
            return item
        return {"role": segment.role, "content": fields.get("text", fields.get("json"))}


def seal_content(
    content: Content, *, capsule_id: str, keys: CapsuleKeys, store_id: str, created_at: str, aliases: list[str]
) -> VerifiedCapsule:
    """Cut content into segments, encrypt them and sign their manifest. Nothing is written."""
    segments, plaintexts = _item_segments(content.items, keys)
    content_bytes = sum(segment.bytes for segment in segments)

    heading = {"title": content.title, "dialect": content.dialect, "sourceNodeIds": content.source_node_ids}
    if content.source_attempt_id:
        heading["sourceAttemptId"] = content.source_attempt_id
    root_plaintext = dumps(heading)
    root_parents = list(plaintexts)
    root_hash = _segment_hash(keys, "root", root_parents, None, root_plaintext)
    root = Segment(id=capsule_id, parents=root_parents, role="root", bytes=len(root_plaintext), sha256=root_hash)
    segments.append(root)
    plaintexts[root.id] = root_plaintext

    unsigned = Manifest(
        capsule_version=VERSION,
        id=capsule_id,
        created_at=created_at,
        title=content.title if content.digest else None,  # A capsule without a digest is private.
        digest=content.digest,
        bytes=content_bytes,
        dag=Dag(root=capsule_id, segments=segments),
        crypto=Crypto(alg=ALGORITHM, store_id=store_id),
        aliases=aliases,
    )
    manifest = _with_mac(unsigned, _manifest_mac(keys, unsigned))

    key = _encryption_key(keys)
    blobs = {segment.id: seal(key, plaintexts[segment.id], segment.sha256.encode()) for segment in segments}
    return VerifiedCapsule(
        unlocked=NativeCapsule(manifest, keys),
        manifest_file=encode_manifest(manifest),
        blobs=blobs,
        plaintexts=plaintexts,
    )


def _item_segments(items: list[Json], keys: CapsuleKeys) -> tuple[list[Segment], dict[str, bytes]]:
    """Return the chain of segments that holds the items, and their plaintexts by id."""
    segments = []
    plaintexts = {}
    parents: list[str] = []
    for number, item in enumerate(items):
        role = role_of(item)
        for piece, size in _pieces(item):
            plaintext = dumps(piece)
            digest = _segment_hash(keys, role, parents, number, plaintext)
            segment = Segment(id=digest[:ID_DIGITS], parents=parents, role=role, bytes=size, sha256=digest, item=number)
            segments.append(segment)
            plaintexts[segment.id] = plaintext
            parents = [segment.id]
    return segments, plaintexts


def _pieces(item: Json) -> Iterator[tuple[Json, int]]:
    """Yield what each of an item's segments holds, with the size in bytes that the manifest gives it.

    Text is cut as text, so that each piece reads well alone. Any other large item is cut as its JSON.
    """
    item_json = dumps(item)
    bytes_beside_text = len(dumps({**item, "content": ""}))
    if isinstance(item.get("content"), str) and bytes_beside_text <= SEGMENT_BYTES:
        yield from _text_pieces(item, bytes_beside_text)
    elif len(item_json) <= SEGMENT_BYTES:
        yield {"item": item}, len(item_json)
    else:
        for json_piece in cut(item_json.decode()):
            yield {"json": json_piece}, len(json_piece.encode())


def _text_pieces(item: Json, bytes_beside_text: int) -> Iterator[tuple[Json, int]]:
    """The first piece carries the item's other fields. They count towards its size if there is more than a role."""
    first, *later = cut(item["content"])
    first_size = _utf8_size(first)
    if item.keys() - {"role", "content"}:
        first_size += bytes_beside_text
    yield {"item": {**item, "content": first}}, first_size
    for text in later:
        yield {"text": text}, _utf8_size(text)


def _utf8_size(text: str) -> int:
    return len(text.encode(errors="surrogatepass"))
