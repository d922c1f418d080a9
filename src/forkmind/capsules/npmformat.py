"""npm ForkMind's capsules, which are read and never written. Their roles and digests are not authenticated."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from forkmind.capsules.content import Content
from forkmind.capsules.crypto import unseal
from forkmind.capsules.errors import DamagedError, missing_key
from forkmind.capsules.manifest import Manifest, check_shape, cut
from forkmind.capsules.models import ID_DIGITS, Segment
from forkmind.errors import InputError
from forkmind.files import read_text
from forkmind.wire.jsontext import Json, as_object, as_text, dumps, loads_or_text


def _segment_id(plaintext: bytes, parents: list[str]) -> str:
    parent_list = ",".join(sorted(parents)).encode()
    return hashlib.sha256(plaintext + b"\0" + parent_list).hexdigest()[:ID_DIGITS]


def npm_id(content: Content) -> str | None:
    """Return the id that npm ForkMind gives this content, or None if it is more than the text that npm's can hold."""
    if not all(isinstance(item.get("content"), str) for item in content.items):
        return None
    segment_ids: list[str] = []
    for item in content.items:
        for piece in cut(item["content"]):
            parents = segment_ids[-1:]
            segment_ids.append(_segment_id(piece.encode(errors="surrogatepass"), parents))
    root = dumps({"title": content.title, "order": segment_ids})
    return _segment_id(root, segment_ids)


def project_name(project: Path) -> str:
    """Return what npm ForkMind calls a project in the key folder."""
    return hashlib.sha256(bytes(project)).hexdigest()[:12]


@dataclass(frozen=True, repr=False)
class NpmCapsule:
    """A capsule in npm ForkMind's format, with its key. It is an `UnlockedCapsule`."""

    manifest: Manifest
    key: bytes

    def decrypt(self, segment: Segment, blob: bytes) -> bytes | None:
        plaintext = unseal(self.key, blob, None)
        if plaintext is None:
            return None
        if segment.id != _segment_id(plaintext, segment.parents):
            return None
        if segment.sha256 != hashlib.sha256(plaintext).hexdigest():
            return None
        is_root = segment.id == self.manifest.id
        if is_root and not self._agrees_with_manifest(plaintext):
            return None
        return plaintext

    def _agrees_with_manifest(self, root: bytes) -> bool:
        """Whether the root lists the same segments as the manifest, in the same order."""
        order_in_root = as_object(loads_or_text(root)).get("order")
        order_in_manifest = [segment.id for segment in self.manifest.dag.segments[:-1]]
        return order_in_root == order_in_manifest

    def heading(self, root: bytes) -> Content:
        fields = as_object(loads_or_text(root))
        return Content(
            title=as_text(fields.get("title")),
            items=[],
            digest=self.manifest.digest,
            source_node_ids=self.manifest.source_node_ids,
        )

    def join(self, plaintexts: Sequence[bytes]) -> Json:
        raise DamagedError("its manifest joins segments, which npm ForkMind never does")

    def piece(self, segment: Segment, plaintext: bytes) -> Json:
        return {"role": segment.role, "content": plaintext.decode(errors="replace")}


def unlock_npm(manifest: Manifest, key_dir: Path, project: Path) -> NpmCapsule:
    """Unwrap the key in the manifest.

    The master key's file is named for the project's path, which may have changed since. So each one is tried.
    """
    check_shape(manifest)
    wrapped_key = _wrapped_key(manifest)
    for path in key_dir.glob("*.key"):
        with suppress(InputError, ValueError):
            master = bytes.fromhex(read_text(path).strip())
            key_in_hex = unseal(master, wrapped_key, None)
            if key_in_hex:
                return NpmCapsule(manifest, bytes.fromhex(key_in_hex.decode()))
    raise missing_key(f"npm ForkMind's key for capsule {manifest.id} ({project_name(project)}.key)", key_dir)


def _wrapped_key(manifest: Manifest) -> bytes:
    if manifest.crypto.wrapped_key:
        with suppress(ValueError):
            return bytes.fromhex(manifest.crypto.wrapped_key)
    raise DamagedError("its manifest has no readable key")
