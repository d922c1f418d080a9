"""Folders of capsules: the project's own, and its replicas. Nothing here needs a key.

Each capsule is a subfolder named by its id, with a manifest and one encrypted file for each segment.
"""

import os
import re
import shutil
from contextlib import suppress
from pathlib import Path

from forkmind.capsules.durable import make_folder, replace_private, sync_folder, write_private
from forkmind.capsules.errors import DamagedError
from forkmind.capsules.manifest import Manifest, VerifiedCapsule, decode_manifest
from forkmind.capsules.models import ID_PATTERN
from forkmind.errors import ForkMindError, StoreError

MANIFEST = "manifest.json"
_REPLICA_MARKER = "forkmind-replica.json"
_CAPSULE_FILE = re.compile(rf"\.?(manifest\.json|seg-{ID_PATTERN}\.enc)(\.partial)?")


def _segment_file(segment_id: str) -> str:
    return f"seg-{segment_id}.enc"


class CapsuleFolder:
    """One folder that holds capsules. `name` is what messages call it."""

    def __init__(self, path: Path, name: str) -> None:
        self.path = path
        self.name = name

    @property
    def reachable(self) -> bool:
        """Whether a replica is there. The mount point of an absent disk is an empty folder, and so has no marker."""
        try:
            return (self.path / _REPLICA_MARKER).is_file() or bool(self.ids())
        except (OSError, StoreError):
            return False

    def mark_as_replica(self) -> None:
        make_folder(self.path)
        marker = self.path / _REPLICA_MARKER
        if not marker.exists():
            replace_private(marker, b'{"formatVersion": 1}\n')

    def ids(self) -> list[str]:
        """Return the ids of the capsules here, sorted."""
        try:
            names = [entry.name for entry in self.path.iterdir()]
        except (FileNotFoundError, NotADirectoryError):
            return []
        except OSError as error:
            raise StoreError(f"Cannot list {self.path}: {error.strerror}. Check its disk and permissions.") from error
        return sorted(name for name in names if re.fullmatch(ID_PATTERN, name) and self.has(name))

    def has(self, capsule_id: str) -> bool:
        try:
            return (self.path / capsule_id).is_dir()
        except OSError:
            return False

    def file_names(self, capsule_id: str) -> set[str]:
        """Return the names of a capsule's own files, unfinished ones included."""
        try:
            return {file.name for file in (self.path / capsule_id).iterdir() if _CAPSULE_FILE.fullmatch(file.name)}
        except OSError:
            return set()

    def _read(self, capsule_id: str, name: str) -> bytes | None:
        try:
            return (self.path / capsule_id / name).read_bytes()
        except OSError:
            return None

    def blob(self, capsule_id: str, segment_id: str) -> bytes:
        """Return a segment as stored. One that cannot be read is empty, and so fails to decrypt."""
        return self._read(capsule_id, _segment_file(segment_id)) or b""

    def manifest_file(self, capsule_id: str) -> bytes:
        data = self._read(capsule_id, MANIFEST)
        if data is None:
            raise DamagedError("its manifest is missing or cannot be read")
        return data

    def manifest(self, capsule_id: str) -> Manifest:
        """Return a capsule's manifest, unverified."""
        return decode_manifest(self.manifest_file(capsule_id), capsule_id)

    def manifests(self) -> list[Manifest]:
        """Return every manifest that can be read, unverified."""
        try:
            ids = self.ids()
        except StoreError:
            return []
        manifests = []
        for capsule_id in ids:
            with suppress(ForkMindError):
                manifests.append(self.manifest(capsule_id))
        return manifests

    def write(self, capsule: VerifiedCapsule) -> bool:
        """Make the copy here equal to a verified one. Returns whether anything was written."""
        capsule_id = capsule.manifest.id
        files = {_segment_file(segment_id): blob for segment_id, blob in capsule.blobs.items()}
        files[MANIFEST] = capsule.manifest_file
        if self.has(capsule_id):
            return self._repair(capsule_id, files)
        self._create(capsule_id, files)
        return True

    def _repair(self, capsule_id: str, files: dict[str, bytes]) -> bool:
        """Replace the files that differ, and remove those that do not belong. Returns whether any differed."""
        folder = self.path / capsule_id
        differing = [name for name, data in files.items() if self._read(capsule_id, name) != data]
        for name in differing:
            replace_private(folder / name, files[name])
        for name in self.file_names(capsule_id) - files.keys():
            (folder / name).unlink()
        return bool(differing)

    def _create(self, capsule_id: str, files: dict[str, bytes]) -> None:
        """Write a new copy under a hidden name, and then make it appear at once."""
        partial = self._partial_path(capsule_id)
        _remove(partial)
        partial.mkdir(mode=0o700)  # Without parents: a replica that has gone is not made again.
        try:
            for name, data in files.items():
                write_private(partial / name, data)
            sync_folder(partial)
            partial.rename(self.path / capsule_id)
        finally:
            _remove(partial)
        sync_folder(self.path)

    def shred(self, capsule_id: str) -> bool:
        """Remove a capsule's files, finished or not. Returns whether there were any."""
        partial = self._partial_path(capsule_id)
        removed = _remove(partial)
        if self.has(capsule_id):
            (self.path / capsule_id).rename(partial)  # So that it disappears at once.
            _remove(partial)
            removed = True
        if removed:
            sync_folder(self.path)
        return removed

    def _partial_path(self, capsule_id: str) -> Path:
        return self.path / f".{capsule_id}.partial"


def _remove(path: Path) -> bool:
    """Remove a capsule's folder, or whatever has its name. Returns whether it existed.

    Behind a link, only a capsule's files are removed.
    """
    if not os.path.lexists(path):
        return False
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
        return True
    for file in path.glob("*"):
        if _CAPSULE_FILE.fullmatch(file.name):
            file.unlink()
    path.unlink()
    return True
