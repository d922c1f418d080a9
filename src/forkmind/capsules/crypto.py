"""Encryption with AES-256-GCM, and keyed hashes. A blob is a 12-byte nonce, the ciphertext and a 16-byte tag."""

import hmac
import os
from dataclasses import dataclass

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

KEY_BYTES = 32
_NONCE_BYTES = 12


@dataclass(frozen=True, kw_only=True, repr=False)
class CapsuleKeys:
    """The two keys of one capsule."""

    data: bytes  # Encrypts the segments and signs the manifest. It is random.
    naming: bytes  # Makes the ids. It comes from the master key and the content, so equal content gets equal ids.

    def __bytes__(self) -> bytes:
        return self.data + self.naming

    @staticmethod
    def from_bytes(joined: bytes) -> "CapsuleKeys":
        return CapsuleKeys(data=joined[:KEY_BYTES], naming=joined[KEY_BYTES:])


def new_key() -> bytes:
    return os.urandom(KEY_BYTES)


def mac(key: bytes, purpose: str, data: bytes = b"") -> bytes:
    """Return an HMAC of the data. Each purpose gives unrelated results, so this also derives one key from another."""
    return hmac.digest(key, purpose.encode() + b"\0" + data, "sha256")


def seal(key: bytes, plaintext: bytes, associated_data: bytes) -> bytes:
    """Encrypt into a blob, which unseals only with the same associated data."""
    nonce = os.urandom(_NONCE_BYTES)
    return nonce + AESGCM(key).encrypt(nonce, plaintext, associated_data)


def unseal(key: bytes, blob: bytes, associated_data: bytes | None) -> bytes | None:
    """Decrypt a blob. Returns None unless the key, the blob and the associated data are all as they were."""
    nonce = blob[:_NONCE_BYTES]
    ciphertext = blob[_NONCE_BYTES:]
    try:
        return AESGCM(key).decrypt(nonce, ciphertext, associated_data)
    except (InvalidTag, ValueError):
        return None
