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
from forkmind.capsules.models import Segment
from forkmind.errors import InputError
from forkmind.files import read_text
from forkmind.wire.jsontext import Json, as_object, as_text, dumps, loads_or_text


def _segment_id(text: bytes, parents: list[str]) -> str:
    return hashlib.sha256(text + b"\0" + ",".join(sorted(parents)).encode()).hexdigest()[:12]


def npm_id(content: Content) -> str | None:
    """The id that npm ForkMind gives this content, if it can hold it."""
    if not all(isinstance(item.get("content"), str) for item in content.items):
        return None
    order: list[str] = []
    for item in content.items:
        for piece in cut(item["content"]):
            order.append(_segment_id(piece.encode(errors="surrogatepass"), order[-1:]))
    return _segment_id(dumps({"title": content.title, "order": order}), order)


def project_name(project: Path) -> str:
    return hashlib.sha256(bytes(project)).hexdigest()[:12]


@dataclass(frozen=True, repr=False)
class NpmCapsule:
    manifest: Manifest
    key: bytes

    def open(self, segment: Segment, blob: bytes) -> bytes | None:
        plain = unseal(self.key, blob, None)
        if plain is None or (segment.id, segment.sha256) != (
            _segment_id(plain, segment.parents),
            hashlib.sha256(plain).hexdigest(),
        ):
            return None
        order = [one.id for one in self.manifest.dag.segments[:-1]] if segment.id == self.manifest.id else None
        return plain if order is None or as_object(loads_or_text(plain)).get("order") == order else None

    def heading(self, root: bytes) -> Content:
        title = as_text(as_object(loads_or_text(root)).get("title"))
        return Content(title, [], self.manifest.digest, self.manifest.source_node_ids)

    def item(self, plains: Sequence[bytes]) -> Json:
        raise DamagedError("its manifest joins segments, which npm ForkMind never does")

    def piece(self, segment: Segment, plain: bytes) -> Json:
        return {"role": segment.role, "content": plain.decode(errors="replace")}


def unlock_npm(manifest: Manifest, key_dir: Path, project: Path) -> NpmCapsule:
    """The master key is named for the project's path, which may have changed since. So each is tried."""
    check_shape(manifest)
    try:
        wrapped = bytes.fromhex(manifest.crypto.wrapped_key or "-")
    except ValueError as error:
        raise DamagedError("its manifest has no readable key") from error
    for path in key_dir.glob("*.key"):
        with suppress(InputError, ValueError):
            if key := unseal(bytes.fromhex(read_text(path).strip()), wrapped, None):
                return NpmCapsule(manifest, bytes.fromhex(key.decode()))
    raise missing_key(f"npm ForkMind's key for capsule {manifest.id} ({project_name(project)}.key)", key_dir)
