"""The vault: a project's capsules, with their keys, tombstones and replicas.

Every read of a capsule's content goes through `Vault.read_verified`.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from filelock import FileLock, Timeout

from forkmind.capsules.durable import make_folder
from forkmind.capsules.errors import (
    DamagedError,
    InvalidIdError,
    MissingKeyError,
    forgotten,
    missing_key,
    no_such_capsule,
)
from forkmind.capsules.folders import CapsuleFolder
from forkmind.capsules.format import NativeCapsule
from forkmind.capsules.keyring import StoreKeys
from forkmind.capsules.lists import replica_targets, tombstones_in
from forkmind.capsules.manifest import NPM_VERSION, Manifest, UnlockedCapsule, VerifiedCapsule, decode_manifest
from forkmind.capsules.models import ID_PATTERN, Segment
from forkmind.capsules.npmformat import project_name, unlock_npm
from forkmind.errors import InputError, StoreError
from forkmind.settings import Settings
from forkmind.store.folder import check_format, create_folder, store_id

_LOCK_TIMEOUT_S = 120


def valid_id(text: str) -> str:
    """Return the capsule id that a user typed, without spaces or capitals."""
    capsule_id = text.strip().lower()
    if not re.fullmatch(ID_PATTERN, capsule_id):
        raise InvalidIdError(f"{text[:40]!r} is not a capsule id. Give the 12 hex digits from its handle.")
    return capsule_id


class Vault:
    """Finds, unlocks and verifies one project's capsules. It caches nothing, so any number may share a store."""

    def __init__(self, settings: Settings) -> None:
        self.store = settings.store_dir
        self.key_dir = settings.key_dir
        check_format(self.store)
        self.local = CapsuleFolder(self.store / "contexts", "this project")
        self._lock = FileLock(self.store / "contexts.lock", timeout=_LOCK_TIMEOUT_S)

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Hold the write lock, by which writers take turns across processes. Readers do not wait."""
        try:
            if self.key_dir.resolve().is_relative_to(self.store.resolve()):
                raise InputError(f"The key folder is inside {self.store}. Set FORKMIND_KEY_DIR to a folder outside it.")
            create_folder(self.store)
            make_folder(self.local.path)
            with self._lock:
                yield
        except Timeout as error:
            raise StoreError("Another process is writing capsules. Try again when it has finished.") from error
        except OSError as error:
            raise StoreError(f"Cannot write capsules: {error}. Check the free space and the permissions.") from error

    # Where the ciphertext is.

    def replica(self, target: str) -> CapsuleFolder:
        """Return the replica at a path from the list. A relative path starts at the project."""
        return CapsuleFolder(self.store.parent / Path(target).expanduser(), target)

    def replicas(self) -> list[CapsuleFolder]:
        return [self.replica(target) for target in replica_targets(self.store)]

    def known_replicas(self, notes: list[str] | None = None) -> list[CapsuleFolder]:
        """Return the replicas, for what must also work without them. A damaged list gives none, and adds a note."""
        try:
            return self.replicas()
        except StoreError as error:
            if notes is not None:
                notes.append(f"No replica was reached: {error}")
            return []

    def folders_in_reach(self) -> list[CapsuleFolder]:
        online = [replica for replica in self.known_replicas() if replica.reachable]
        return [self.local, *online]

    def sources(self, capsule_id: str) -> list[CapsuleFolder]:
        """Return the folders to read a capsule from: the project's, then each replica that has not forgotten it."""
        replicas = [replica for replica in self.known_replicas() if not _holds_forgotten_copy(replica, capsule_id)]
        return [self.local, *replicas]

    # Where the keys and the tombstones are.

    @property
    def store_keys(self) -> StoreKeys:
        """This store's part of the key folder."""
        return StoreKeys(self.key_dir / (store_id(self.store) or "none"))

    @property
    def npm_keys(self) -> StoreKeys:
        """The part that has the tombstones of npm ForkMind's capsules, whose backups have no store id."""
        return StoreKeys(self.key_dir / f"npm-{project_name(self.store.parent)}")

    def keys_for(self, manifest: Manifest) -> StoreKeys:
        """Return the part that is in charge of a capsule: this store's, unless it comes from one with another id."""
        if manifest.capsule_version == NPM_VERSION:
            return self.npm_keys
        own_keys = self.store_keys
        saved_by = manifest.crypto.store_id
        if not saved_by or own_keys.has_entry(manifest.id) or own_keys.is_forgotten(manifest.id):
            return own_keys
        return StoreKeys(self.key_dir / saved_by)

    def keys_that_forgot(self, ids: Collection[str]) -> list[StoreKeys]:
        """Return the parts with a tombstone for any of these. An adopted capsule's is with the store that saved it."""
        folders = {path.parent for path in self.key_dir.glob("*/*.forgotten") if path.stem in ids}
        return [StoreKeys(folder) for folder in folders]

    def tombstones(self) -> set[str]:
        """Return every forgotten id, from the store's list and from the key folder."""
        ids = tombstones_in(self.store)
        ids.update(self.store_keys.tombstones())
        ids.update(self.npm_keys.tombstones())
        return ids

    def refuse_forgotten(self, capsule_id: str) -> None:
        if capsule_id in tombstones_in(self.store):
            raise forgotten(capsule_id)
        if self.store_keys.is_forgotten(capsule_id) or self.npm_keys.is_forgotten(capsule_id):
            raise forgotten(capsule_id)

    # Reading.

    def resolve(self, id_or_alias: str) -> str:
        """Return the id that a capsule has now."""
        capsule_id = valid_id(id_or_alias)
        self.refuse_forgotten(capsule_id)
        if self.local.has(capsule_id):
            return capsule_id
        for folder in self.folders_in_reach():
            for manifest in folder.manifests():
                if capsule_id in manifest.aliases:
                    self.refuse_forgotten(manifest.id)
                    return manifest.id
        return capsule_id

    def unlock(self, manifest: Manifest) -> UnlockedCapsule:
        """Find a capsule's key, and check its manifest."""
        owner = self.keys_for(manifest)
        if owner.is_forgotten(manifest.id):
            raise forgotten(manifest.id)
        if manifest.capsule_version == NPM_VERSION:
            if self.store_keys.has_entry(manifest.id):
                raise DamagedError("its manifest is of an older format than its key")
            return unlock_npm(manifest, self.key_dir, self.store.parent)

        keys = owner.capsule_keys(manifest.id)
        if keys is None:
            raise missing_key(f"The key of capsule {manifest.id}", self.key_dir)
        capsule = NativeCapsule(manifest, keys)
        capsule.check_manifest()
        return capsule

    def read_verified(
        self, capsule_id: str, folders: Sequence[CapsuleFolder], segment_ids: Collection[str] | None = None
    ) -> VerifiedCapsule:
        """Read a capsule, taking each file from the first folder where it verifies. Writes nothing.

        With `segment_ids`, only those segments are read. The root segment has the capsule's own id.
        """
        holders = [folder for folder in folders if folder.has(capsule_id)]
        missing_keys: list[MissingKeyError] = []
        damage: list[DamagedError] = []
        for folder in holders:
            try:
                return self._read_with_manifest(folder.manifest_file(capsule_id), capsule_id, holders, segment_ids)
            except MissingKeyError as error:
                missing_keys.append(error)
            except DamagedError as error:
                damage.append(error)
            except StoreError:  # A newer version's manifest. In a replica, the next one may do.
                if folder is self.local or folder is holders[-1]:
                    raise

        self.refuse_forgotten(capsule_id)  # It may have gone while it was being read.
        if missing_keys:  # Before damage, since a copy that lacks only its key may be sound.
            raise missing_keys[0]
        if damage:
            raise damage[0]
        raise no_such_capsule(capsule_id)

    def _read_with_manifest(
        self,
        manifest_file: bytes,
        capsule_id: str,
        folders: Sequence[CapsuleFolder],
        segment_ids: Collection[str] | None,
    ) -> VerifiedCapsule:
        manifest = decode_manifest(manifest_file, capsule_id)
        unlocked = self.unlock(manifest)
        segments = manifest.dag.segments
        if segment_ids is not None:
            wanted_ids = set(segment_ids)
            segments = [segment for segment in segments if segment.id in wanted_ids]

        blobs = {}
        plaintexts = {}
        for segment in segments:
            blob, plaintext = _read_segment(unlocked, segment, folders)
            blobs[segment.id] = blob
            plaintexts[segment.id] = plaintext
        return VerifiedCapsule(unlocked=unlocked, manifest_file=manifest_file, blobs=blobs, plaintexts=plaintexts)

    def load(self, id_or_alias: str, segment_ids: Collection[str] | None = None) -> VerifiedCapsule:
        """Read this project's copy of a capsule. If it does not verify, heal it from the replicas, with a note."""
        capsule_id = self.resolve(id_or_alias)
        if self.local.has(capsule_id):
            with suppress(DamagedError, MissingKeyError):
                return self.read_verified(capsule_id, [self.local], segment_ids)

        try:
            capsule = self.read_verified(capsule_id, self.sources(capsule_id))
        except DamagedError as error:
            if segment_ids is not None:  # Those may be sound, though others are lost.
                with suppress(DamagedError):
                    partial = self.read_verified(capsule_id, self.sources(capsule_id), segment_ids)
                    note = f"Capsule {capsule_id} was read from a replica, and cannot be healed: {error}."
                    return replace(partial, notes=(note,))
            raise DamagedError(
                f"Capsule {capsule_id} is damaged: {error}, and no replica has a sound copy. {self._damage_remedy()}"
            ) from error
        note = self._heal(capsule)
        return replace(capsule, notes=(note,))

    def _damage_remedy(self) -> str:
        """Say why no replica could be tried, or else how to get a sound copy."""
        notes: list[str] = []
        self.known_replicas(notes)
        if notes:
            return notes[0]
        return "Reconnect a replica, import a bundle of it, or restore its folder from a backup."

    def _heal(self, capsule: VerifiedCapsule) -> str:
        """Repair the project's copy, and say how that went. If that cannot be written, the read still succeeds."""
        capsule_id = capsule.manifest.id
        try:
            with self.writing():
                self.refuse_forgotten(capsule_id)
                self.local.write(capsule)
        except StoreError as error:
            return f"Capsule {capsule_id} was read from a replica, and is still damaged here. {error}"
        return f"Capsule {capsule_id} was damaged or missing here, and is healed from a replica."


def _holds_forgotten_copy(replica: CapsuleFolder, capsule_id: str) -> bool:
    try:
        return replica.has(capsule_id) and capsule_id in tombstones_in(replica.path)
    except (OSError, StoreError):
        return False


def _read_segment(unlocked: UnlockedCapsule, segment: Segment, folders: Sequence[CapsuleFolder]) -> tuple[bytes, bytes]:
    """Return a segment's blob and plaintext, from the first folder where it verifies."""
    for folder in folders:
        blob = folder.blob(unlocked.manifest.id, segment.id)
        plaintext = unlocked.decrypt(segment, blob)
        if plaintext is not None:
            return blob, plaintext
    raise DamagedError(f"segment {segment.id} is missing or was changed")
