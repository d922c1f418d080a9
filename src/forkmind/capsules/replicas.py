"""Replicas: other folders that hold the same ciphertext and manifests, and never a key."""

from pathlib import Path

from forkmind.capsules.errors import DamagedError, ForgottenError
from forkmind.capsules.folders import CapsuleFolder
from forkmind.capsules.lists import add_tombstones, replica_targets, set_replica_targets, tombstones_in
from forkmind.capsules.manifest import VerifiedCapsule
from forkmind.capsules.models import Replica, Replication, Synced
from forkmind.capsules.vault import Vault
from forkmind.errors import ForkMindError, InputError, NotFoundError, StoreError


def mirror(vault: Vault, capsule: VerifiedCapsule, notes: list[str]) -> Replication:
    """Copy a capsule to every replica. It never fails: what was not reached is added to `notes`."""
    replicated = []
    failed = []
    for replica in vault.known_replicas(notes):
        if _try_to_copy(vault, capsule, replica):
            replicated.append(replica.name)
        else:
            failed.append(replica.name)
            notes.append(
                f"The replica {replica.name} is offline or full. `forkmind context replicas sync` catches it up."
            )
    return Replication(replicated=replicated, failed=failed)


def _try_to_copy(vault: Vault, capsule: VerifiedCapsule, replica: CapsuleFolder) -> bool:
    if not replica.reachable:
        return False
    try:
        _copy(vault, capsule, replica)
    except (OSError, ForkMindError):
        return False
    return True


def _copy(vault: Vault, capsule: VerifiedCapsule, folder: CapsuleFolder) -> bool:
    """Write a capsule to a folder, and read it back. Returns whether anything had to be written."""
    written = folder.write(capsule)
    if written:
        vault.read_verified(capsule.manifest.id, [folder])
    return written


def statuses(vault: Vault) -> list[Replica]:
    """Return how many capsules each replica has and lacks, going by file names. `sync` and `verify` read the files."""
    forgotten_ids = vault.tombstones()
    own_files = {
        capsule_id: vault.local.file_names(capsule_id)
        for capsule_id in vault.local.ids()
        if capsule_id not in forgotten_ids
    }
    return [_status(replica, own_files) for replica in vault.replicas()]


def _status(replica: CapsuleFolder, own_files: dict[str, set[str]]) -> Replica:
    if not replica.reachable:
        return Replica(target=replica.name, reachable=False, capsules=0, missing=0)
    complete = 0
    for capsule_id, file_names in own_files.items():
        if replica.has(capsule_id) and replica.file_names(capsule_id) >= file_names:
            complete += 1
    return Replica(target=replica.name, reachable=True, capsules=complete, missing=len(own_files) - complete)


def add_replica(vault: Vault, folder: Path) -> Synced:
    """Make a folder a replica, and sync."""
    folder = folder.resolve()
    for own_folder in (vault.store, vault.key_dir):
        if folder.is_relative_to(own_folder.resolve()):
            raise InputError(
                f"A replica cannot be inside {own_folder}. Choose a folder elsewhere, best on another disk."
            )
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Give a folder.")
    with vault.writing():
        CapsuleFolder(folder, str(folder)).mark_as_replica()
        if _replica_at(vault, folder) is None:
            set_replica_targets(vault.store, [*replica_targets(vault.store), str(folder)])
        return sync(vault)


def remove_replica(vault: Vault, folder: Path) -> str:
    """Take a folder off the list of replicas, and return its name there. Its files stay."""
    replica = _replica_at(vault, folder)
    if replica is None:
        raise NotFoundError("replica", f"{folder} is not a replica. `forkmind context replicas list` lists them.")
    with vault.writing():
        others = [target for target in replica_targets(vault.store) if target != replica.name]
        set_replica_targets(vault.store, others)
    return replica.name


def _replica_at(vault: Vault, folder: Path) -> CapsuleFolder | None:
    for replica in vault.replicas():
        if replica.path.resolve() == folder.resolve():
            return replica
    return None


def carry_tombstones(replica: CapsuleFolder, ids: set[str]) -> int:
    """List these ids as forgotten in a replica, and remove its copies of them. Returns how many it had.

    Tombstones only travel outwards: a replica's cannot be authenticated, so they never destroy a key.
    """
    try:
        add_tombstones(replica.path, ids, mend=True)
    finally:  # A full disk has no room for the list, and can still drop the ciphertext.
        shredded = _shred_all(replica, ids)
    return shredded


def _shred_all(folder: CapsuleFolder, ids: set[str]) -> int:
    shredded = 0
    for capsule_id in ids:
        if folder.shred(capsule_id):
            shredded += 1
    return shredded


def sync(vault: Vault, adopt: bool = False) -> Synced:
    """Make every copy in reach equal to a verified one. `adopt` also takes in capsules of other store ids."""
    with vault.writing():
        return _SyncPass(vault).run(adopt)


class _SyncPass:
    """One pass over the project and its replicas. A problem with one folder or capsule is noted, and stops nothing."""

    def __init__(self, vault: Vault) -> None:
        self._vault = vault
        self._online: list[CapsuleFolder] = []
        self._ids_in_replicas: set[str] = set()
        self._problems: list[str] = []
        self._copied = 0
        self._shredded = 0

    def run(self, adopt: bool) -> Synced:
        vault = self._vault
        forgotten_ids = vault.tombstones()
        add_tombstones(vault.store, forgotten_ids, mend=True)
        self._shredded += _shred_all(vault.local, forgotten_ids)
        for replica in vault.replicas():
            self._visit(replica, forgotten_ids)

        own_ids = set(vault.local.ids())
        upgraded_ids = {alias for manifest in vault.local.manifests() for alias in manifest.aliases}
        only_in_replicas = self._ids_in_replicas - own_ids - upgraded_ids
        foreign_ids = {capsule_id for capsule_id in only_in_replicas if not vault.store_keys.has_entry(capsule_id)}
        ids = own_ids | only_in_replicas
        notes = []
        if foreign_ids and not adopt:
            ids -= foreign_ids
            notes.append(
                f"The replicas hold {len(foreign_ids)} of another project's capsules. If this project's folder "
                "was lost and they are its own, adopt them with `forkmind context replicas sync --adopt`."
            )

        for capsule_id in sorted(ids):
            if capsule := self._read(capsule_id):
                self._copy_everywhere(capsule)
        return Synced(
            targets=len(vault.replicas()),
            capsules=len(ids),
            copied=self._copied,
            failed=len(self._problems),
            shredded=self._shredded,
            problems=self._problems,
            notes=notes,
        )

    def _visit(self, replica: CapsuleFolder, forgotten_ids: set[str]) -> None:
        """Remove the forgotten capsules from a replica, and note which it has left."""
        if not replica.reachable:
            self._problems.append(f"{replica.name} is offline. If it was emptied on purpose, add it again.")
            return
        try:
            replica.mark_as_replica()
            self._shredded += carry_tombstones(replica, forgotten_ids)
            self._ids_in_replicas |= set(replica.ids()) - tombstones_in(replica.path)
        except OSError as error:
            self._problems.append(
                f"{replica.name} cannot be written: {error.strerror}. Check its space and permissions."
            )
        except StoreError as error:
            self._problems.append(str(error))
        else:
            self._online.append(replica)

    def _read(self, capsule_id: str) -> VerifiedCapsule | None:
        try:
            return self._vault.read_verified(capsule_id, self._vault.sources(capsule_id))
        except ForgottenError:
            pass
        except DamagedError as error:
            self._problems.append(f"No copy of capsule {capsule_id} verifies: {error}.")
        except ForkMindError as error:
            self._problems.append(str(error))
        return None

    def _copy_everywhere(self, capsule: VerifiedCapsule) -> None:
        """Repair each copy, and remove any that is still in npm ForkMind's format under an old id."""
        capsule_id = capsule.manifest.id
        old_ids = set(capsule.manifest.aliases) - {capsule_id}
        for folder in (self._vault.local, *self._online):
            try:
                if _copy(self._vault, capsule, folder):
                    self._copied += 1
                _shred_all(folder, old_ids)
            except (OSError, ForkMindError) as error:
                self._problems.append(f"Capsule {capsule_id} could not be copied to {folder.name}: {error}.")
