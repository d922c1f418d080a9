"""Folders of capsules: the project's own, and its replicas. Nothing here needs a key."""

import os
import re
import shutil
from contextlib import suppress
from pathlib import Path

from forkmind.capsules.durable import make_folder, replace_private, sync_folder, write_private
from forkmind.capsules.errors import DamagedError
from forkmind.capsules.manifest import Manifest, Whole, decode_manifest
from forkmind.capsules.models import ID_PATTERN
from forkmind.errors import ForkMindError, StoreError

MANIFEST = "manifest.json"
_MARKER = "forkmind-replica.json"
_OURS = re.compile(rf"\.?(manifest\.json|seg-{ID_PATTERN}\.enc)(\.partial)?")


def _segment_file(segment_id: str) -> str:
    return f"seg-{segment_id}.enc"


class CapsuleFolder:
    def __init__(self, folder: Path, name: str) -> None:
        self.folder, self.name = folder, name

    @property
    def reachable(self) -> bool:
        """For a replica. The mount point of an absent disk is an empty folder, and so has no marker."""
        with suppress(OSError, StoreError):
            return (self.folder / _MARKER).is_file() or bool(self.ids())
        return False

    def mark_as_replica(self) -> None:
        make_folder(self.folder)
        if not (self.folder / _MARKER).exists():
            replace_private(self.folder / _MARKER, b'{"formatVersion": 1}\n')

    def ids(self) -> list[str]:
        try:
            names = [path.name for path in self.folder.iterdir()]
        except (FileNotFoundError, NotADirectoryError):
            return []
        except OSError as error:
            raise StoreError(f"Cannot list {self.folder}: {error.strerror}. Check its disk and permissions.") from error
        return sorted(name for name in names if re.fullmatch(ID_PATTERN, name) and self.has(name))

    def has(self, capsule_id: str) -> bool:
        with suppress(OSError):
            return (self.folder / capsule_id).is_dir()
        return False

    def files(self, capsule_id: str) -> set[str]:
        with suppress(OSError):
            return {path.name for path in (self.folder / capsule_id).iterdir() if _OURS.fullmatch(path.name)}
        return set()

    def _read(self, capsule_id: str, name: str) -> bytes | None:
        with suppress(OSError):
            return (self.folder / capsule_id / name).read_bytes()
        return None

    def blob(self, capsule_id: str, segment_id: str) -> bytes:
        return self._read(capsule_id, _segment_file(segment_id)) or b""

    def manifest(self, capsule_id: str) -> tuple[Manifest, bytes]:
        if (data := self._read(capsule_id, MANIFEST)) is None:
            raise DamagedError("its manifest is missing or cannot be read")
        return decode_manifest(data, capsule_id), data

    def manifests(self) -> list[Manifest]:
        """Those that can be read, unverified."""
        found = []
        with suppress(StoreError):
            for capsule_id in self.ids():
                with suppress(ForkMindError):
                    found.append(self.manifest(capsule_id)[0])
        return found

    def write(self, whole: Whole) -> bool:
        """Make this copy equal to a verified one. A new copy appears at once. True if anything was written."""
        capsule_id = whole.manifest.id
        folder = self.folder / capsule_id
        files = {**{_segment_file(name): blob for name, blob in whole.blobs.items()}, MANIFEST: whole.manifest_file}
        if self.has(capsule_id):
            wrong = [name for name, data in files.items() if self._read(capsule_id, name) != data]
            for name in wrong:
                replace_private(folder / name, files[name])
            for name in self.files(capsule_id) - files.keys():
                (folder / name).unlink()
            return bool(wrong)
        partial = self.folder / f".{capsule_id}.partial"
        _remove(partial)
        partial.mkdir(mode=0o700)  # Without parents: a replica that has gone is not made again.
        try:
            for name, data in files.items():
                write_private(partial / name, data)
            sync_folder(partial)
            partial.rename(folder)
        finally:
            _remove(partial)
        sync_folder(self.folder)
        return True

    def shred(self, capsule_id: str) -> bool:
        """True if there was anything to remove."""
        partial = self.folder / f".{capsule_id}.partial"
        had = _remove(partial)
        if self.has(capsule_id):
            had = True
            (self.folder / capsule_id).rename(partial)
            _remove(partial)
        if had:
            sync_folder(self.folder)
        return had


def _remove(path: Path) -> bool:
    """A capsule's folder, or whatever has its name. Behind a link, only a capsule's files are removed."""
    if not os.path.lexists(path):
        return False
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
        return True
    for file in path.glob("*"):
        if _OURS.fullmatch(file.name):
            file.unlink()
    path.unlink()
    return True
