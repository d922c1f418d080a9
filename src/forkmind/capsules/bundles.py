"""Bundles: one capsule in one file, under a passphrase. A bundle holds the segments as stored, and their keys."""

import os
import unicodedata
from typing import Any, Literal

import msgspec
from cryptography.hazmat.primitives.kdf.scrypt import Scrypt
from msgspec.structs import replace

from forkmind.capsules.content import Content, checked
from forkmind.capsules.crypto import KEY_BYTES, CapsuleKeys, new_key, seal, unseal
from forkmind.capsules.errors import BundleError, DamagedError, ShortPassphraseError
from forkmind.capsules.format import ALGORITHM, NativeCapsule, capsule_id_for, seal_content
from forkmind.capsules.manifest import NPM_VERSION, VERSION, Crypto, Manifest, Unlocked, Whole, check_shape
from forkmind.capsules.models import Dag, Id, Saved
from forkmind.capsules.npmformat import NpmCapsule, npm_id
from forkmind.capsules.saving import Provenance, save
from forkmind.capsules.vault import Vault
from forkmind.errors import InputError
from forkmind.history.clock import now_us, to_iso
from forkmind.history.models import Model
from forkmind.wire.jsontext import Json, as_count, as_object, dumps

MAX_BUNDLE_BYTES = 256 << 20
_MIN_PASSPHRASE = 8
_COST, _MIN_COST = 1 << 17, 1 << 15
_MAX_WORK = 1 << 21  # N * r * p, which bounds the time and, at 256 MiB, the memory.
_REFUSED = "The passphrase is wrong, or the bundle was changed. Check the passphrase, or export it again."


class Kdf(Model, frozen=True):
    alg: Literal["scrypt"]
    salt: str
    n: int = msgspec.field(name="N")
    r: int
    p: int


class Bundle(Model, frozen=True, omit_defaults=True):
    format: Literal["forkmind-capsule-export"]
    export_version: int
    capsule_version: int
    id: Id
    title: str | None
    digest: str | None
    created_at: str
    exported_at: str
    size: int = msgspec.field(name="bytes")
    dag: Dag
    kdf: Kdf
    segments: dict[str, bytes]
    aliases: list[Id] = []
    keys: bytes | None = None  # Sealed under the passphrase, with all the rest but the segments as associated data.

    @property
    def header(self) -> bytes:
        return dumps(replace(self, segments={}, keys=None))


def _passphrase_key(passphrase: str, kdf: Kdf) -> bytes:
    if not (
        kdf.n >= _MIN_COST and kdf.n.bit_count() == 1 and min(kdf.r, kdf.p) >= 1 and kdf.n * kdf.r * kdf.p <= _MAX_WORK
    ):
        raise BundleError(
            f"The bundle asks for scrypt with N={kdf.n}, r={kdf.r} and p={kdf.p}. N must be a power of two from "
            f"{_MIN_COST}, and their product at most {_MAX_WORK}. Export it again."
        )
    return Scrypt(bytes.fromhex(kdf.salt), KEY_BYTES, kdf.n, kdf.r, kdf.p).derive(passphrase.encode(errors="replace"))


def export_bundle(vault: Vault, capsule_id: str, passphrase: str) -> Json:
    if len(passphrase) < _MIN_PASSPHRASE:
        raise ShortPassphraseError(f"A passphrase has at least {_MIN_PASSPHRASE} characters. Choose a longer one.")
    whole = vault.load(capsule_id)
    if (old := whole.manifest).capsule_version == NPM_VERSION:
        whole = seal_content(whole.content, old.id, CapsuleKeys(new_key(), new_key()), "", old.created_at, [old.id])
    assert isinstance(whole.unlocked, NativeCapsule)
    manifest, kdf = whole.manifest, Kdf("scrypt", os.urandom(16).hex(), _COST, 8, 1)
    bundle = Bundle(
        format="forkmind-capsule-export",
        export_version=VERSION,
        capsule_version=VERSION,
        id=manifest.id,
        title=manifest.title,
        digest=manifest.digest,
        created_at=manifest.created_at,
        exported_at=to_iso(now_us()),
        size=manifest.bytes,
        dag=manifest.dag,
        kdf=kdf,
        segments=whole.blobs,
        aliases=manifest.aliases,
    )
    key = _passphrase_key(unicodedata.normalize("NFC", passphrase), kdf)
    plain: Json = msgspec.to_builtins(replace(bundle, keys=seal(key, bytes(whole.unlocked.keys), bundle.header)))
    return plain


def _open(bundle: Bundle, passphrase: str) -> tuple[Content, Provenance]:
    manifest = Manifest(
        *(bundle.capsule_version, bundle.id, bundle.created_at, bundle.title, bundle.digest, bundle.size),
        *(bundle.dag, Crypto(ALGORITHM)),
    )
    check_shape(manifest)
    keys: CapsuleKeys | None = None
    unlocked: Unlocked
    if bundle.export_version == NPM_VERSION:
        unlocked = NpmCapsule(manifest, _passphrase_key(passphrase, bundle.kdf))
    else:
        key = _passphrase_key(unicodedata.normalize("NFC", passphrase), bundle.kdf)
        if (joined := unseal(key, bundle.keys or b"", bundle.header)) is None:
            raise BundleError(_REFUSED)
        unlocked = NativeCapsule(manifest, keys := CapsuleKeys.of(joined))
    whole = Whole(unlocked, b"", {}, {})
    for segment in bundle.dag.segments:
        if (plain := unlocked.open(segment, bundle.segments.get(segment.id, b""))) is None:
            raise BundleError(_REFUSED)
        whole.plains[segment.id] = plain
    read = whole.content
    if keys is None:  # npm ForkMind had no limits on titles and digests, and its ids were checked one by one.
        return read, Provenance(bundle.id, None, bundle.created_at, [bundle.id])
    checked(read.items, sources=read.source_node_ids)
    old_id = npm_id(read)
    if bundle.id not in (capsule_id_for(keys.naming, read), old_id) or set(bundle.aliases) - {old_id}:
        raise BundleError("The bundle's id is not that of its content. Export it again.")
    return read, Provenance(bundle.id, keys, bundle.created_at, bundle.aliases)


def import_bundle(vault: Vault, value: Any, passphrase: str) -> Saved:
    """Everything is verified before anything is written."""
    if (as_count(as_object(value).get("exportVersion")) or 0) > VERSION:
        raise BundleError("This bundle was written by a newer ForkMind. Upgrade ForkMind to import it.")
    try:
        content, provenance = _open(msgspec.convert(value, Bundle), passphrase)
    except BundleError:
        raise
    except (ValueError, KeyError, TypeError, InputError, DamagedError) as error:
        raise BundleError(f"This is not a whole capsule bundle: {error}. Export it again.") from error
    return save(vault, content, provenance)
