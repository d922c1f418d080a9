"""A file of any size under a passphrase, with the cipher and the key derivation of bundles.

After a head with the salt come blobs of 1 MiB each, and then one shorter blob. Each is sealed with the head and its
own number, so none can be moved, and a file that lacks its short blob was cut.
"""

import io
import os
import tempfile
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from typing import IO, Any

from forkmind.capsules.bundles import MIN_PASSPHRASE_CHARACTERS, Kdf, passphrase_key
from forkmind.capsules.crypto import seal, unseal
from forkmind.errors import ForkMindError, InputError

_NAME = b"forkmind-sealed\n"
_VERSION = (1).to_bytes(4, "little")
_SALT_BYTES = 16
_CHUNK_BYTES = 1 << 20
_BLOB_BYTES = 12 + _CHUNK_BYTES + 16  # With its nonce and its tag.


def is_sealed(stream: io.BufferedReader) -> bool:
    """Whether a stream starts as a sealed file does. Nothing is consumed."""
    return stream.peek(len(_NAME)).startswith(_NAME)


def check_passphrase(passphrase: str) -> None:
    if len(passphrase) < MIN_PASSPHRASE_CHARACTERS:
        raise InputError(f"A passphrase has at least {MIN_PASSPHRASE_CHARACTERS} characters. Choose a longer one.")


def _key_for(passphrase: str, salt: bytes) -> bytes:
    kdf = Kdf(alg="scrypt", salt=salt.hex(), n=1 << 17, r=8, p=1)  # The version fixes these.
    return passphrase_key(unicodedata.normalize("NFC", passphrase), kdf)


def _place(head: bytes, number: int) -> bytes:
    return head + number.to_bytes(8, "little")


class _SealingWriter(io.RawIOBase):
    """Encrypts what is written to it. Without `finish`, no reader takes the result."""

    def __init__(self, out: IO[bytes], passphrase: str) -> None:
        salt = os.urandom(_SALT_BYTES)
        self._out = out
        self._key = _key_for(passphrase, salt)
        self._head = _NAME + _VERSION + salt
        self._numbers = count()
        self._waiting = bytearray()
        out.write(self._head)

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._waiting += data
        while len(self._waiting) >= _CHUNK_BYTES:
            self._seal_next()
        return len(data)

    def finish(self) -> None:
        self._seal_next()

    def _seal_next(self) -> None:
        chunk = bytes(self._waiting[:_CHUNK_BYTES])
        del self._waiting[:_CHUNK_BYTES]
        self._out.write(seal(self._key, chunk, _place(self._head, next(self._numbers))))


@contextmanager
def sealing(out: IO[bytes], passphrase: str) -> Iterator[IO[bytes]]:
    """A stream whose bytes reach `out` encrypted."""
    check_passphrase(passphrase)
    writer = _SealingWriter(out, passphrase)
    with io.BufferedWriter(writer) as stream:
        yield stream
    writer.finish()


@contextmanager
def unsealed(stream: IO[bytes], passphrase: str, name: str) -> Iterator[io.BufferedReader]:
    """What a sealed file holds, once all of it has proved whole. It waits in a temporary file without a name."""
    with tempfile.TemporaryFile(buffering=0) as scratch:
        try:
            with open(scratch.fileno(), "wb", closefd=False) as plain:
                plain.writelines(_chunks(stream, passphrase, name))
        except OSError as error:
            raise ForkMindError(
                f"{name} cannot be decrypted into the temporary folder ({error.strerror}). "
                "Free some space there, or set TMPDIR."
            ) from error
        scratch.seek(0)
        yield io.BufferedReader(scratch)


def _chunks(stream: IO[bytes], passphrase: str, name: str) -> Iterator[bytes]:
    start = stream.read(len(_NAME + _VERSION))
    salt = stream.read(_SALT_BYTES)
    if salt and start != _NAME + _VERSION:
        raise InputError(f"{name} was encrypted by a newer ForkMind. Upgrade ForkMind to read it.")
    key = _key_for(passphrase, salt)
    for number in count():
        blob = stream.read(_BLOB_BYTES)
        chunk = unseal(key, blob, _place(start + salt, number))
        if chunk is None and number == 0:
            raise InputError(f"The passphrase is wrong, or {name} was changed. Check the passphrase, or copy it again.")
        if chunk is None:
            raise InputError(f"{name} was cut short or altered. Copy or share it again.")
        yield chunk
        if len(blob) < _BLOB_BYTES:
            return
