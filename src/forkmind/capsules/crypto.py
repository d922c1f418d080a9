"""AES-256-GCM and HMAC. A blob is a 12-byte nonce, the ciphertext and a 16-byte tag."""

import hmac
import os
from dataclasses import dataclass

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

KEY_BYTES = 32
_NONCE_BYTES = 12


@dataclass(frozen=True, repr=False)
class CapsuleKeys:
    """`data` is random. `naming` comes from the master key and the content, so equal content gets equal ids."""

    data: bytes
    naming: bytes

    def __bytes__(self) -> bytes:
        return self.data + self.naming

    @staticmethod
    def of(joined: bytes) -> "CapsuleKeys":
        return CapsuleKeys(joined[:KEY_BYTES], joined[KEY_BYTES:])


def new_key() -> bytes:
    return os.urandom(KEY_BYTES)


def mac(key: bytes, purpose: str, data: bytes = b"") -> bytes:
    return hmac.digest(key, purpose.encode() + b"\0" + data, "sha256")


def seal(key: bytes, plain: bytes, context: bytes) -> bytes:
    nonce = os.urandom(_NONCE_BYTES)
    return nonce + AESGCM(key).encrypt(nonce, plain, context)


def unseal(key: bytes, blob: bytes, context: bytes | None) -> bytes | None:
    """None unless the key, the blob and the context are all as they were."""
    try:
        return AESGCM(key).decrypt(blob[:_NONCE_BYTES], blob[_NONCE_BYTES:], context)
    except (InvalidTag, ValueError):
        return None
