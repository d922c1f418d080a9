"""The key folder, which is outside the project. It has a subfolder for each store, with these files:

- `master-FINGERPRINT.key`: a master key. Because of that name, a new one never takes an old one's place, and two
  copies of the key folder can be merged.
- `ID.key`: a capsule's keys, encrypted ("wrapped") under a master key.
- `ID.forgotten`: the tombstone of a capsule whose keys were destroyed.

A capsule's mark is the id that its content gets when it is saved in this store. That is its own id, unless it was
imported. Capsules with one mark have one content.
"""

import os
from pathlib import Path

import msgspec

from forkmind.capsules.crypto import CapsuleKeys, mac, new_key, seal, unseal
from forkmind.capsules.durable import make_folder, replace_private, sync_folder
from forkmind.capsules.models import ID_DIGITS, Id
from forkmind.history.models import Model
from forkmind.wire.jsontext import dumps

_FORMAT_VERSION = 1
_ID_GLOB = "[0-9a-f]" * ID_DIGITS


class _MasterFile(Model, frozen=True, kw_only=True):
    """The file of a master key."""

    format_version: int
    key: bytes


class _KeyEntry(Model, frozen=True, kw_only=True):
    """The file of one capsule: its keys, or its tombstone, which has no `wrapped` keys."""

    format_version: int
    mark: Id
    wrapped: bytes | None


class StoreKeys:
    """One store's master keys, capsule keys and tombstones."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def masters(self) -> list[bytes]:
        """Return every master key that is readable and matches its file's name."""
        masters = []
        for path in self._files("master-*.key"):
            try:
                key = msgspec.json.decode(path.read_bytes(), type=_MasterFile).key
            except (OSError, ValueError):
                continue
            if path.name == _master_file_name(key):
                masters.append(key)
        return masters

    def add_master(self) -> bytes:
        key = new_key()
        make_folder(self._folder)
        file = _MasterFile(format_version=_FORMAT_VERSION, key=key)
        replace_private(self._folder / _master_file_name(key), dumps(file))
        return key

    def has_entry(self, capsule_id: str) -> bool:
        """Whether the capsule has a key file here, readable or not."""
        return os.path.lexists(self._key_path(capsule_id))  # Path.exists raises in an unreadable folder.

    def capsule_keys(self, capsule_id: str) -> CapsuleKeys | None:
        """Return a capsule's keys, or None if they are absent or no master key unwraps them."""
        entry = _read_entry(self._key_path(capsule_id))
        if entry is None or entry.wrapped is None:
            return None
        for master in self.masters():
            key_bytes = unseal(_wrapping_key(master), entry.wrapped, capsule_id.encode())
            if key_bytes:
                return CapsuleKeys.from_bytes(key_bytes)
        return None

    def put(self, capsule_id: str, mark: str, keys: CapsuleKeys, master: bytes) -> None:
        """Store a capsule's keys, wrapped under the master key."""
        wrapped = seal(_wrapping_key(master), bytes(keys), capsule_id.encode())
        entry = _KeyEntry(format_version=_FORMAT_VERSION, mark=mark, wrapped=wrapped)
        replace_private(self._key_path(capsule_id), dumps(entry))

    def destroy(self, capsule_id: str) -> None:
        """Replace a capsule's keys with a tombstone.

        One rename both destroys the keys and leaves the tombstone, so no crash can come between the two. A second
        rename then gives the tombstone its own name.
        """
        key_path = self._key_path(capsule_id)
        tombstone_path = self._tombstone_path(capsule_id)
        entry = _read_entry(key_path)
        if tombstone_path.exists() and not key_path.exists():
            return
        make_folder(self._folder)
        mark = entry.mark if entry else capsule_id
        _replace_and_wipe(key_path, dumps(_KeyEntry(format_version=_FORMAT_VERSION, mark=mark, wrapped=None)))
        key_path.replace(tombstone_path)
        sync_folder(self._folder)

    def is_forgotten(self, capsule_id: str) -> bool:
        # In the order of `destroy`'s renames, so that a tombstone cannot be missed while it moves.
        if _is_tombstone(_read_entry(self._key_path(capsule_id))):
            return True
        return os.path.lexists(self._tombstone_path(capsule_id))

    def marks(self) -> dict[str, str]:
        """Return each id that has keys, with its mark."""
        marks = {}
        for path in self._files(f"{_ID_GLOB}.key"):
            entry = _read_entry(path)
            if entry and entry.wrapped:
                marks[path.stem] = entry.mark
        return marks

    def tombstones(self) -> dict[str, str]:
        """Return each forgotten id, with its mark."""
        marks = {}
        for path in self._files(f"{_ID_GLOB}.*"):
            entry = _read_entry(path)
            if path.suffix == ".forgotten" or _is_tombstone(entry):
                marks[path.stem] = entry.mark if entry else path.stem
        return marks

    def _key_path(self, capsule_id: str) -> Path:
        return self._folder / f"{capsule_id}.key"

    def _tombstone_path(self, capsule_id: str) -> Path:
        return self._folder / f"{capsule_id}.forgotten"

    def _files(self, pattern: str) -> list[Path]:
        try:
            return sorted(self._folder.glob(pattern))
        except OSError:
            return []


def _master_file_name(key: bytes) -> str:
    fingerprint = mac(key, "fingerprint").hex()[:12]
    return f"master-{fingerprint}.key"


def _wrapping_key(master: bytes) -> bytes:
    return mac(master, "wrap")


def _read_entry(path: Path) -> _KeyEntry | None:
    try:
        return msgspec.json.decode(path.read_bytes(), type=_KeyEntry)
    except (OSError, ValueError):
        return None


def _is_tombstone(entry: _KeyEntry | None) -> bool:
    return entry is not None and entry.wrapped is None


def _replace_and_wipe(path: Path, data: bytes) -> None:
    """Replace a file, and then zero the old one, which clears its blocks on a disk that writes in place."""
    if os.name != "posix" or not path.exists():
        replace_private(path, data)
        return
    old_file = os.open(path, os.O_WRONLY)
    try:
        replace_private(path, data)
        status = os.fstat(old_file)
        if status.st_nlink == 0:  # Otherwise it lives on under another name, which is not ours to change.
            os.write(old_file, bytes(status.st_size))
            os.fsync(old_file)
    finally:
        os.close(old_file)
