"""ForkMind's own capsule format.

Each segment names the one before it, and the root names them all. A segment's hash is an HMAC of its place
and its plaintext, and is also the associated data of its ciphertext. The manifest has a MAC of its own.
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
    Whole,
    check_shape,
    cut,
    encode_manifest,
)
from forkmind.capsules.models import Dag, Segment
from forkmind.wire.jsontext import Json, dumps, loads
from forkmind.wire.transcripts import role_of

ALGORITHM = "aes-256-gcm"


def naming_key(master: bytes, content: Content) -> bytes:
    return mac(master, "naming", content.fingerprint)


def capsule_id_for(naming: bytes, content: Content) -> str:
    return mac(naming, "capsule", content.fingerprint).hex()[:12]


def _hash(keys: CapsuleKeys, role: str, parents: list[str], item: int | None, plain: bytes) -> str:
    return mac(keys.naming, "segment", dumps([role, parents, item]) + plain).hex()


def _manifest_mac(keys: CapsuleKeys, manifest: Manifest) -> str:
    return mac(keys.data, "manifest", dumps(replace(manifest, crypto=replace(manifest.crypto, mac=None)))).hex()


def signed(keys: CapsuleKeys, manifest: Manifest) -> Manifest:
    return replace(manifest, crypto=replace(manifest.crypto, mac=_manifest_mac(keys, manifest)))


def _pieces(item: Json) -> Iterator[tuple[Json, int]]:
    """Text is cut as text, so that each piece reads well alone. Any other large item is cut as its JSON."""
    whole, text = dumps(item), item.get("content")
    rest = len(dumps({**item, "content": ""}))
    if isinstance(text, str) and rest <= SEGMENT_BYTES:
        extra = rest if item.keys() - {"role", "content"} else 0
        for number, piece in enumerate(cut(text)):
            size = len(piece.encode(errors="surrogatepass"))
            yield ({"text": piece}, size) if number else ({"item": {**item, "content": piece}}, size + extra)
    elif len(whole) <= SEGMENT_BYTES:
        yield {"item": item}, len(whole)
    else:
        yield from (({"json": piece}, len(piece.encode())) for piece in cut(whole.decode()))


@dataclass(frozen=True, repr=False)
class NativeCapsule:
    manifest: Manifest
    keys: CapsuleKeys

    def check(self) -> "NativeCapsule":
        given = (self.manifest.crypto.mac or "").encode(errors="replace")
        if not hmac.compare_digest(given, _manifest_mac(self.keys, self.manifest).encode()):
            raise DamagedError("its manifest was changed")
        check_shape(self.manifest)
        return self

    def open(self, segment: Segment, blob: bytes) -> bytes | None:
        plain = unseal(mac(self.keys.data, "segments"), blob, segment.sha256.encode())
        if plain is None or _hash(self.keys, segment.role, segment.parents, segment.item, plain) != segment.sha256:
            return None
        return plain if segment.id in (segment.sha256[:12], self.manifest.id) else None

    def heading(self, root: bytes) -> Content:
        fields = loads(root)
        return Content(fields["title"], [], self.manifest.digest, fields["sourceNodeIds"], fields["dialect"])

    def item(self, plains: Sequence[bytes]) -> Json:
        first, *rest = pieces = list(map(loads, plains))
        if "json" in first:
            item: Json = loads("".join(piece["json"] for piece in pieces).encode())
            return item
        return {**first["item"], "content": "".join([first["item"]["content"], *(piece["text"] for piece in rest)])}

    def piece(self, segment: Segment, plain: bytes) -> Json:
        fields = loads(plain)
        return fields.get("item") or {"role": segment.role, "content": fields.get("text", fields.get("json"))}


def seal_content(
    content: Content, capsule_id: str, keys: CapsuleKeys, store_id: str, created_at: str, aliases: list[str]
) -> Whole:
    segments: list[Segment] = []
    plains: dict[str, bytes] = {}
    for number, item in enumerate(content.items):
        for piece, size in _pieces(item):
            plain, parents = dumps(piece), [segment.id for segment in segments[-1:]]
            digest = _hash(keys, role_of(item), parents, number, plain)
            segments.append(Segment(digest[:12], parents, role_of(item), size, digest, number))
            plains[digest[:12]] = plain
    root = dumps({"title": content.title, "dialect": content.dialect, "sourceNodeIds": content.source_node_ids})
    size, order = sum(segment.bytes for segment in segments), list(plains)
    segments.append(Segment(capsule_id, order, "root", len(root), _hash(keys, "root", order, None, root)))
    plains[capsule_id] = root
    title, crypto = content.title if content.digest else None, Crypto(ALGORITHM, store_id=store_id)
    dag = Dag(capsule_id, segments)
    manifest = signed(
        keys, Manifest(VERSION, capsule_id, created_at, title, content.digest, size, dag, crypto, [], aliases)
    )
    key = mac(keys.data, "segments")
    blobs = {segment.id: seal(key, plains[segment.id], segment.sha256.encode()) for segment in segments}
    return Whole(NativeCapsule(manifest, keys), encode_manifest(manifest), blobs, plains)
