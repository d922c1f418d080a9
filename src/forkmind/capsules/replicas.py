"""Replicas: other folders that hold the same ciphertext and manifests, and never a key."""

from contextlib import suppress
from pathlib import Path

from forkmind.capsules.errors import DamagedError, ForgottenError
from forkmind.capsules.folders import CapsuleFolder
from forkmind.capsules.lists import add_tombstones, replica_targets, set_replica_targets, tombstones_in
from forkmind.capsules.manifest import Whole
from forkmind.capsules.models import Replica, Replication, Synced
from forkmind.capsules.vault import Vault
from forkmind.errors import ForkMindError, InputError, NotFoundError, StoreError


def mirror(vault: Vault, whole: Whole, notes: list[str] | None = None) -> Replication:
    """Never fails. `notes` is told what was not reached."""
    result, notes = Replication([], []), [] if notes is None else notes
    for replica in vault.known_replicas(notes):
        done = False
        with suppress(OSError, ForkMindError):
            if replica.reachable:
                _copy(vault, whole, replica)
                done = True
        (result.replicated if done else result.failed).append(replica.name)
    notes += [
        f"The replica {name} is offline or full. `forkmind context replicas sync` catches it up."
        for name in result.failed
    ]
    return result


def _copy(vault: Vault, whole: Whole, place: CapsuleFolder) -> bool:
    if written := place.write(whole):
        vault.gather(whole.manifest.id, [place])
    return written


def statuses(vault: Vault) -> list[Replica]:
    """By the names of the files. `sync` and `verify` read them."""
    gone = vault.tombstones()
    own = {one: vault.local.files(one) for one in vault.local.ids() if one not in gone}
    found = []
    for replica in vault.replicas():
        held = sum(replica.has(one) and replica.files(one) >= files for one, files in own.items())
        found.append(Replica(replica.name, *((True, held, len(own) - held) if replica.reachable else (False, 0, 0))))
    return found


def add_replica(vault: Vault, folder: Path) -> Synced:
    folder = folder.resolve()
    for own in (vault.store, vault.key_dir):
        if folder.is_relative_to(own.resolve()):
            raise InputError(f"A replica cannot be inside {own}. Choose a folder elsewhere, best on another disk.")
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Give a folder.")
    with vault.writing():
        CapsuleFolder(folder, str(folder)).mark_as_replica()
        if all(replica.folder.resolve() != folder for replica in vault.replicas()):
            set_replica_targets(vault.store, [*replica_targets(vault.store), str(folder)])
        return sync(vault)


def remove_replica(vault: Vault, folder: Path) -> str:
    """Its files stay."""
    for replica in vault.replicas():
        if replica.folder.resolve() == folder.resolve():
            with vault.writing():
                set_replica_targets(vault.store, [one for one in replica_targets(vault.store) if one != replica.name])
            return replica.name
    raise NotFoundError("replica", f"{folder} is not a replica. `forkmind context replicas list` lists them.")


def carry_tombstones(replica: CapsuleFolder, ids: set[str]) -> int:
    """Tombstones only travel outwards: a replica's cannot be authenticated, so they never destroy a key."""
    try:
        add_tombstones(replica.folder, ids, mend=True)
    finally:  # A full disk has no room for the list, and can still drop the ciphertext.
        shredded = sum(map(replica.shred, ids))
    return shredded


def sync(vault: Vault, adopt: bool = False) -> Synced:
    """Make every copy in reach equal to a verified one. `adopt` also takes in capsules of other store ids."""
    problems: list[str] = []
    copied = shredded = 0
    with vault.writing():
        gone, online, elsewhere = vault.tombstones(), [], set[str]()
        add_tombstones(vault.store, gone, mend=True)
        shredded += sum(map(vault.local.shred, gone))
        for replica in vault.replicas():
            try:
                if replica.reachable:
                    replica.mark_as_replica()
                    shredded += carry_tombstones(replica, gone)
                    elsewhere |= set(replica.ids()) - tombstones_in(replica.folder)
                    online.append(replica)
                else:
                    problems.append(f"{replica.name} is offline. If it was emptied on purpose, add it again.")
            except OSError as error:
                problems.append(f"{replica.name} cannot be written: {error.strerror}. Check its space and permissions.")
            except StoreError as error:
                problems.append(str(error))
        own = set(vault.local.ids())
        replaced = {alias for manifest in vault.local.manifests() for alias in manifest.aliases}
        strangers = {one for one in elsewhere - own - replaced if not vault.shelf.knows(one)}
        ids = own | ((elsewhere - replaced) - (set() if adopt else strangers))
        for capsule_id in sorted(ids):
            try:
                whole = vault.gather(capsule_id, vault.sources(capsule_id))
            except ForgottenError:
                continue
            except ForkMindError as error:
                damaged = isinstance(error, DamagedError)
                problems.append(f"No copy of capsule {capsule_id} verifies: {error}." if damaged else str(error))
                continue
            for place in (vault.local, *online):
                try:
                    copied += _copy(vault, whole, place)
                    for alias in set(whole.manifest.aliases) - {capsule_id}:
                        place.shred(alias)
                except (OSError, ForkMindError) as error:
                    problems.append(f"Capsule {capsule_id} could not be copied to {place.name}: {error}.")
        targets = len(vault.replicas())
    notes = []
    if strangers and not adopt:
        notes.append(
            f"The replicas hold {len(strangers)} of another project's capsules. "
            f"If this project's folder was lost and they are its own, sync with --adopt."
        )
    return Synced(targets, len(ids), copied, len(problems), shredded, problems, notes)
