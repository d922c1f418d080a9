"""The key folder. It has a shelf for each store, with its master keys, capsule keys and tombstones.

A master key's file is named for its fingerprint, so that a new one never takes an old one's place, and two
copies of the folder can be merged.
"""

import os
from contextlib import suppress
from pathlib import Path

import msgspec

from forkmind.capsules.crypto import CapsuleKeys, mac, new_key, seal, unseal
from forkmind.capsules.durable import make_folder, replace_private, sync_folder
from forkmind.capsules.models import Id
from forkmind.history.models import Model
from forkmind.wire.jsontext import dumps


class _Master(Model, frozen=True):
    format_version: int
    key: bytes


class _Entry(Model, frozen=True):
    """`mark` is the id that this content gets when it is saved here. A tombstone has no `wrapped` keys."""

    format_version: int
    mark: Id
    wrapped: bytes | None


class StoreKeys:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def _files(self, pattern: str) -> list[Path]:
        with suppress(OSError):
            return sorted(self._folder.glob(pattern))
        return []

    def masters(self) -> list[bytes]:
        found = []
        for path in self._files("master-*.key"):
            with suppress(OSError, ValueError):
                key = msgspec.json.decode(path.read_bytes(), type=_Master).key
                found += [key] if path.name == _master_name(key) else []
        return found

    def add_master(self) -> bytes:
        key = new_key()
        make_folder(self._folder)
        replace_private(self._folder / _master_name(key), dumps(_Master(1, key)))
        return key

    def _entry(self, name: str) -> _Entry | None:
        try:
            return msgspec.json.decode((self._folder / name).read_bytes(), type=_Entry)
        except (OSError, ValueError):
            return None

    def knows(self, capsule_id: str) -> bool:
        return os.path.lexists(self._folder / f"{capsule_id}.key")  # Path.exists raises in an unreadable folder.

    def keys(self, capsule_id: str) -> CapsuleKeys | None:
        entry = self._entry(f"{capsule_id}.key")
        if entry is None or entry.wrapped is None:
            return None
        opened = (unseal(mac(master, "wrap"), entry.wrapped, capsule_id.encode()) for master in self.masters())
        return next(map(CapsuleKeys.of, filter(None, opened)), None)

    def put(self, capsule_id: str, mark: str, keys: CapsuleKeys, master: bytes) -> None:
        wrapped = seal(mac(master, "wrap"), bytes(keys), capsule_id.encode())
        replace_private(self._folder / f"{capsule_id}.key", dumps(_Entry(1, mark, wrapped)))

    def destroy(self, capsule_id: str) -> None:
        """One rename both destroys the key and leaves its tombstone, so no crash can come between the two."""
        path, entry = self._folder / f"{capsule_id}.key", self._entry(f"{capsule_id}.key")
        if path.with_suffix(".forgotten").exists() and not path.exists():
            return
        make_folder(self._folder)
        old = os.open(path, os.O_WRONLY) if os.name == "posix" and path.exists() else None
        try:
            replace_private(path, dumps(_Entry(1, entry.mark if entry else capsule_id, None)))
            if old is not None and os.fstat(old).st_nlink == 0:  # Its blocks too, where writes are in place.
                os.write(old, bytes(os.fstat(old).st_size))
                os.fsync(old)
        finally:
            if old is not None:
                os.close(old)
        path.replace(path.with_suffix(".forgotten"))
        sync_folder(self._folder)

    def is_forgotten(self, capsule_id: str) -> bool:
        entry = self._entry(f"{capsule_id}.key")
        return os.path.lexists(self._folder / f"{capsule_id}.forgotten") or (
            entry is not None and entry.wrapped is None
        )

    def marks(self) -> dict[str, str]:
        """Each id that has a key, with its mark. Ids with one mark have one content."""
        entries = {path.stem: self._entry(path.name) for path in self._files("[0-9a-f]" * 12 + ".key")}
        return {name: entry.mark for name, entry in entries.items() if entry and entry.wrapped}

    def tombstones(self) -> dict[str, str]:
        """Each forgotten id, with its mark."""
        found = {}
        for path in self._files("[0-9a-f]" * 12 + ".*"):
            entry = self._entry(path.name)
            if path.suffix == ".forgotten" or (entry and entry.wrapped is None):
                found[path.stem] = entry.mark if entry else path.stem
        return found


def _master_name(key: bytes) -> str:
    return f"master-{mac(key, 'fingerprint').hex()[:12]}.key"
