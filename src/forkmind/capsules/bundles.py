"""Bundles: one capsule in one file, under a passphrase. A bundle holds the segments as stored, and their keys."""

import logging
import os
import unicodedata
from typing import Any, Literal

import msgspec
from cryptography.hazmat.primitives.kdf.scrypt import Scrypt
from msgspec.structs import replace

from forkmind.capsules.content import Content, checked_content
from forkmind.capsules.crypto import KEY_BYTES, CapsuleKeys, new_key, seal, unseal
from forkmind.capsules.errors import BundleError, DamagedError, ShortPassphraseError
from forkmind.capsules.format import ALGORITHM, NativeCapsule, capsule_id_for, seal_content
from forkmind.capsules.manifest import (
    NPM_VERSION,
    VERSION,
    Crypto,
    Manifest,
    UnlockedCapsule,
    VerifiedCapsule,
    check_shape,
)
from forkmind.capsules.models import Dag, Id, Saved
from forkmind.capsules.npmformat import NpmCapsule, npm_id
from forkmind.capsules.saving import Provenance, save
from forkmind.capsules.vault import Vault
from forkmind.errors import InputError
from forkmind.history.clock import now_us, to_iso
from forkmind.history.models import Model
from forkmind.wire.jsontext import Json, as_count, as_object, dumps

MAX_BUNDLE_BYTES = 256 << 20
MIN_PASSPHRASE_CHARACTERS = 8
_SCRYPT_N = 1 << 17
_MIN_SCRYPT_N = 1 << 15
_MAX_SCRYPT_WORK = 1 << 21  # N * r * p, which bounds the time and, at 256 MiB, the memory.
_REFUSED = "The passphrase is wrong, or the bundle was changed. Check the passphrase, or export it again."


class Kdf(Model, frozen=True, kw_only=True):
    """The parameters of the key derivation function, which turns the passphrase into a key."""

    alg: Literal["scrypt"]
    salt: str
    n: int = msgspec.field(name="N")
    r: int
    p: int


class Bundle(Model, frozen=True, kw_only=True, omit_defaults=True):
    """The JSON of a bundle file, from this ForkMind or from npm's."""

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
    keys: bytes | None = None  # Sealed under the passphrase, with the header as associated data.

    @property
    def header(self) -> bytes:
        """Everything but the segments and the keys. If any of it changes, the keys no longer unseal."""
        return dumps(replace(self, segments={}, keys=None))


def export_bundle(vault: Vault, capsule_id: str, passphrase: str) -> Json:
    """Return a capsule as a bundle, with its keys sealed under the passphrase."""
    if len(passphrase) < MIN_PASSPHRASE_CHARACTERS:
        raise ShortPassphraseError(
            f"A passphrase has at least {MIN_PASSPHRASE_CHARACTERS} characters. Choose a longer one."
        )
    capsule = vault.load(capsule_id)
    for note in capsule.notes:  # A bundle has no place for them.
        logging.getLogger("forkmind").warning("%s", note)
    if capsule.manifest.capsule_version == NPM_VERSION:
        capsule = _in_native_format(capsule)
    assert isinstance(capsule.unlocked, NativeCapsule)

    manifest = capsule.manifest
    kdf = Kdf(alg="scrypt", salt=os.urandom(16).hex(), n=_SCRYPT_N, r=8, p=1)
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
        segments=capsule.blobs,
        aliases=manifest.aliases,
    )
    key = passphrase_key(unicodedata.normalize("NFC", passphrase), kdf)
    sealed_keys = seal(key, bytes(capsule.unlocked.keys), bundle.header)
    as_json: Json = msgspec.to_builtins(replace(bundle, keys=sealed_keys))
    return as_json


def _in_native_format(npm_capsule: VerifiedCapsule) -> VerifiedCapsule:
    """Encrypt a capsule of npm ForkMind again, in memory, with new keys and the same id."""
    manifest = npm_capsule.manifest
    return seal_content(
        npm_capsule.content,
        capsule_id=manifest.id,
        keys=CapsuleKeys(data=new_key(), naming=new_key()),
        store_id="",
        created_at=manifest.created_at,
        aliases=[manifest.id],
    )


def import_bundle(vault: Vault, value: Any, passphrase: str) -> Saved:
    """Save the capsule in a bundle under its own id. Everything is verified before anything is written."""
    export_version = as_count(as_object(value).get("exportVersion")) or 0
    if export_version > VERSION:
        raise BundleError("This bundle was written by a newer ForkMind. Upgrade ForkMind to import it.")
    try:
        bundle = msgspec.convert(value, Bundle)
        if bundle.export_version == NPM_VERSION:
            content, provenance = _open_npm(bundle, passphrase)
        else:
            content, provenance = _open_native(bundle, passphrase)
    except BundleError:
        raise
    except (ValueError, KeyError, TypeError, InputError, DamagedError) as error:
        raise BundleError(f"This is not a whole capsule bundle: {error}. Export it again.") from error
    return save(vault, content, provenance)


def _open_npm(bundle: Bundle, passphrase: str) -> tuple[Content, Provenance]:
    """Decrypt a bundle of npm ForkMind, whose segments are encrypted with the passphrase's key itself.

    The content needs no further check: npm ForkMind had no limits on titles and digests, and each of its ids is
    checked as its segment is decrypted.
    """
    manifest = _manifest_of(bundle)
    key = passphrase_key(passphrase, bundle.kdf)
    content = _decrypt(bundle, NpmCapsule(manifest, key))
    return content, Provenance(id=bundle.id, created_at=bundle.created_at, aliases=[bundle.id])


def _open_native(bundle: Bundle, passphrase: str) -> tuple[Content, Provenance]:
    """Decrypt a bundle of this ForkMind, and check that its id and aliases are those of its content."""
    manifest = _manifest_of(bundle)
    key = passphrase_key(unicodedata.normalize("NFC", passphrase), bundle.kdf)
    key_bytes = unseal(key, bundle.keys or b"", bundle.header)
    if key_bytes is None:
        raise BundleError(_REFUSED)
    keys = CapsuleKeys.from_bytes(key_bytes)
    content = _decrypt(bundle, NativeCapsule(manifest, keys))
    checked_content(content.items, sources=content.source_node_ids)

    id_in_npm = npm_id(content)
    id_fits = bundle.id in (capsule_id_for(keys.naming, content), id_in_npm)
    aliases_fit = all(alias == id_in_npm for alias in bundle.aliases)
    if not (id_fits and aliases_fit):
        raise BundleError("The bundle's id is not that of its content. Export it again.")
    return content, Provenance(id=bundle.id, keys=keys, created_at=bundle.created_at, aliases=bundle.aliases)


def _manifest_of(bundle: Bundle) -> Manifest:
    manifest = Manifest(
        capsule_version=bundle.capsule_version,
        id=bundle.id,
        created_at=bundle.created_at,
        title=bundle.title,
        digest=bundle.digest,
        bytes=bundle.size,
        dag=bundle.dag,
        crypto=Crypto(alg=ALGORITHM),
    )
    check_shape(manifest)
    return manifest


def _decrypt(bundle: Bundle, unlocked: UnlockedCapsule) -> Content:
    plaintexts = {}
    for segment in bundle.dag.segments:
        plaintext = unlocked.decrypt(segment, bundle.segments.get(segment.id, b""))
        if plaintext is None:
            raise BundleError(_REFUSED)
        plaintexts[segment.id] = plaintext
    return VerifiedCapsule(unlocked=unlocked, manifest_file=b"", blobs={}, plaintexts=plaintexts).content


def passphrase_key(passphrase: str, kdf: Kdf) -> bytes:
    """Derive the key, unless the bundle asks for parameters that are weak or would take too much."""
    n_is_valid = kdf.n >= _MIN_SCRYPT_N and kdf.n.bit_count() == 1
    work = kdf.n * kdf.r * kdf.p
    if not n_is_valid or kdf.r < 1 or kdf.p < 1 or work > _MAX_SCRYPT_WORK:
        raise BundleError(
            f"The bundle asks for scrypt with N={kdf.n}, r={kdf.r} and p={kdf.p}. N must be a power of two from "
            f"{_MIN_SCRYPT_N}, and their product at most {_MAX_SCRYPT_WORK}. Export it again."
        )
    scrypt = Scrypt(salt=bytes.fromhex(kdf.salt), length=KEY_BYTES, n=kdf.n, r=kdf.r, p=kdf.p)
    return scrypt.derive(passphrase.encode(errors="replace"))
