"""A project's capsules with their keys, tombstones and replicas. Every read goes through `gather`, and is verified."""

import logging
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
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
from forkmind.capsules.manifest import NPM_VERSION, Manifest, Unlocked, Whole
from forkmind.capsules.models import ID_PATTERN
from forkmind.capsules.npmformat import project_name, unlock_npm
from forkmind.errors import InputError, StoreError
from forkmind.settings import Settings
from forkmind.store.folder import check_format, create_folder, store_id

log = logging.getLogger("forkmind")

_PATIENCE_S = 120


def valid_id(given: str) -> str:
    if not re.fullmatch(ID_PATTERN, capsule_id := given.strip().lower()):
        raise InvalidIdError(f"{given[:40]!r} is not a capsule id. Give the 12 hex digits from its handle.")
    return capsule_id


class Vault:
    def __init__(self, settings: Settings) -> None:
        self.store, self.key_dir = settings.store_dir, settings.key_dir
        check_format(self.store)
        self.local = CapsuleFolder(self.store / "contexts", "this project")
        self._lock = FileLock(self.store / "contexts.lock", timeout=_PATIENCE_S)

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Writers take turns, across processes. Readers do not wait."""
        try:
            if self.key_dir.resolve().is_relative_to(self.store.resolve()):
                raise InputError(f"The key folder is inside {self.store}. Set FORKMIND_KEY_DIR to a folder outside it.")
            create_folder(self.store)
            make_folder(self.local.folder)
            with self._lock:
                yield
        except Timeout as error:
            raise StoreError("Another process is writing capsules. Try again when it has finished.") from error
        except OSError as error:
            raise StoreError(f"Cannot write capsules: {error}. Check the free space and the permissions.") from error

    def replica(self, target: str) -> CapsuleFolder:
        return CapsuleFolder(self.store.parent / Path(target).expanduser(), target)

    def replicas(self) -> list[CapsuleFolder]:
        return list(map(self.replica, replica_targets(self.store)))

    def known_replicas(self, notes: list[str] | None = None) -> list[CapsuleFolder]:
        """For what must work without replicas. A damaged list names none, and `notes` is told why."""
        try:
            return self.replicas()
        except StoreError as error:
            if notes is not None:
                notes.append(f"No replica was reached: {error}")
            return []

    def places_in_reach(self) -> list[CapsuleFolder]:
        return [self.local, *(replica for replica in self.known_replicas() if replica.reachable)]

    @property
    def shelf(self) -> StoreKeys:
        return StoreKeys(self.key_dir / (store_id(self.store) or "none"))

    @property
    def npm_shelf(self) -> StoreKeys:
        """Tombstones for npm ForkMind's capsules, whose backups have no store id."""
        return StoreKeys(self.key_dir / f"npm-{project_name(self.store.parent)}")

    def shelf_of(self, manifest: Manifest) -> StoreKeys:
        """This store's, unless the capsule comes from a store that had another id."""
        if manifest.capsule_version == NPM_VERSION:
            return self.npm_shelf
        own, named = self.shelf, manifest.crypto.store_id
        ours = not named or own.knows(manifest.id) or own.is_forgotten(manifest.id)
        return own if ours else StoreKeys(self.key_dir / str(named))

    def shelves_that_forgot(self, ids: Collection[str]) -> list[StoreKeys]:
        """An adopted capsule's tombstone is on the shelf of the store that saved it."""
        return list(map(StoreKeys, {path.parent for path in self.key_dir.glob("*/*.forgotten") if path.stem in ids}))

    def tombstones(self) -> set[str]:
        return tombstones_in(self.store) | self.shelf.tombstones().keys() | self.npm_shelf.tombstones().keys()

    def refuse_forgotten(self, capsule_id: str) -> None:
        if capsule_id in tombstones_in(self.store) or any(
            shelf.is_forgotten(capsule_id) for shelf in (self.shelf, self.npm_shelf)
        ):
            raise forgotten(capsule_id)

    def resolve(self, given: str) -> str:
        """The id that a capsule has now, given that or an alias."""
        self.refuse_forgotten(capsule_id := valid_id(given))
        if not self.local.has(capsule_id):
            for place in self.places_in_reach():
                for manifest in place.manifests():
                    if capsule_id in manifest.aliases:
                        self.refuse_forgotten(manifest.id)
                        return manifest.id
        return capsule_id

    def unlock(self, manifest: Manifest) -> Unlocked:
        shelf = self.shelf_of(manifest)
        if shelf.is_forgotten(manifest.id):
            raise forgotten(manifest.id)
        if manifest.capsule_version == NPM_VERSION and not self.shelf.knows(manifest.id):
            return unlock_npm(manifest, self.key_dir, self.store.parent)
        if manifest.capsule_version == NPM_VERSION:
            raise DamagedError("its manifest is of an older format than its key")
        if (keys := shelf.keys(manifest.id)) is None:
            raise missing_key(f"The key of capsule {manifest.id}", self.key_dir)
        return NativeCapsule(manifest, keys).check()

    def gather(
        self,
        capsule_id: str,
        places: Sequence[CapsuleFolder],
        wanted: Callable[[Manifest], Collection[str]] | None = None,
    ) -> Whole:
        """Each file from the first place where it verifies. Writes nothing. `wanted` chooses the segments."""
        places = [place for place in places if place.has(capsule_id)]
        faults: list[MissingKeyError | DamagedError] = []
        for place in places:
            try:
                manifest, data = place.manifest(capsule_id)
                whole = Whole(self.unlock(manifest), data, {}, {})
                chosen = None if wanted is None else set(wanted(manifest))
                for segment in (one for one in manifest.dag.segments if chosen is None or one.id in chosen):
                    for blob in (source.blob(capsule_id, segment.id) for source in places):
                        if (plain := whole.unlocked.open(segment, blob)) is not None:
                            whole.blobs[segment.id], whole.plains[segment.id] = blob, plain
                            break
                    else:
                        raise DamagedError(f"segment {segment.id} is missing or was changed")
                return whole
            except (MissingKeyError, DamagedError) as fault:
                faults.append(fault)
            except StoreError:  # A newer version's manifest. In a replica, the next one may do.
                if place is self.local or place is places[-1]:
                    raise
        self.refuse_forgotten(capsule_id)  # It may have gone while it was being read.
        faults.sort(key=lambda fault: isinstance(fault, DamagedError))  # A copy that lacks only its key may be sound.
        raise next(iter(faults), no_such_capsule(capsule_id))

    def sources(self, capsule_id: str) -> list[CapsuleFolder]:
        found = [self.local]
        for replica in self.known_replicas():
            with suppress(OSError, StoreError):
                if replica.has(capsule_id) and capsule_id in tombstones_in(replica.folder):
                    continue
            found.append(replica)
        return found

    def load(self, given: str, wanted: Callable[[Manifest], Collection[str]] | None = None) -> Whole:
        """From this project's copy, which is healed from the replicas when it does not verify."""
        capsule_id = self.resolve(given)
        with suppress(DamagedError, MissingKeyError):
            if self.local.has(capsule_id):
                return self.gather(capsule_id, [self.local], wanted)
        notes: list[str] = []
        self.known_replicas(notes)
        try:
            whole = self.gather(capsule_id, self.sources(capsule_id))
        except DamagedError as error:
            with suppress(DamagedError):  # The wanted segments may be sound though others are lost.
                if wanted:
                    return self.gather(capsule_id, self.sources(capsule_id), wanted)
            raise DamagedError(
                f"Capsule {capsule_id} is damaged: {error}, and no replica has a sound copy. "
                + next(iter(notes), "Reconnect a replica, import a bundle of it, or restore its folder from a backup.")
            ) from error
        try:
            with self.writing():
                self.refuse_forgotten(capsule_id)
                self.local.write(whole)
            log.warning("Capsule %s was damaged or missing here, and is healed from a replica.", capsule_id)
        except StoreError as error:
            log.warning("Capsule %s was read from a replica, and is still damaged here. %s", capsule_id, error)
        return whole
