"""Forgetting: the key, then the tombstones, then the ciphertext. A second forget finishes what a crash left."""

from contextlib import suppress

from msgspec.structs import replace

from forkmind.capsules.errors import ConfirmationError, no_such_capsule
from forkmind.capsules.folders import CapsuleFolder
from forkmind.capsules.lists import add_tombstones
from forkmind.capsules.manifest import NPM_VERSION, Manifest
from forkmind.capsules.models import Forgotten
from forkmind.capsules.replicas import carry_tombstones
from forkmind.capsules.vault import Vault, valid_id
from forkmind.errors import ForkMindError, StoreError
from forkmind.history.read.refs import nodes_with_id
from forkmind.store.database import Database

_OLD_BACKUPS = (
    "This capsule was once stored in npm ForkMind's format, which keeps the key in the manifest. "
    "Backups from that time can still be read with the old master key, so delete them too."
)


def _manifests(vault: Vault, capsule_id: str) -> list[Manifest]:
    """Of every copy, under its id and its aliases. An alias counts only in a manifest that verifies."""
    found = []
    for place in vault.places_in_reach():
        for manifest in place.manifests():
            if capsule_id in (manifest.id, *manifest.aliases):
                try:
                    vault.unlock(manifest)
                except ForkMindError:
                    if manifest.id != capsule_id and not vault.shelf_of(manifest).is_forgotten(manifest.id):
                        continue
                    manifest = manifest if vault.shelf_of(manifest).is_forgotten(manifest.id) else _bare(manifest)
                found.append(manifest)
    return found


def _bare(manifest: Manifest) -> Manifest:
    """Without aliases that may be forged, but still marked as having had one."""
    return replace(manifest, aliases=[manifest.id] if manifest.aliases else [])


def _source_nodes(vault: Vault, database: Database, capsule_id: str) -> list[str]:
    with suppress(ForkMindError):
        capsule_id = vault.resolve(capsule_id)
        whole = vault.gather(capsule_id, vault.sources(capsule_id), lambda manifest: [manifest.id])
        with database.read() as connection:
            return [node_id for node_id in whole.heading.source_node_ids if nodes_with_id(connection, node_id)]
    return []


def _twins(vault: Vault, ids: set[str]) -> list[str]:
    """An import keeps its id, even where the same content was saved under another."""
    marks = vault.shelf.marks()
    doomed = {marks[one] for one in ids if one in marks}
    return [one for one, mark in marks.items() if mark in doomed and one not in ids]


def _clear_locally(vault: Vault, ids: set[str], notes: list[str]) -> None:
    """The key is gone by now, so a failure here stops nothing else."""
    try:
        try:
            add_tombstones(vault.store, ids)
        finally:
            for one in ids:
                vault.local.shred(one)
    except OSError as error:
        notes.append(f"Its key is destroyed, but {vault.store} was not fully updated: {error}. Forget it again.")


def _cleared(replica: CapsuleFolder, ids: set[str]) -> bool:
    with suppress(OSError, StoreError):
        if replica.reachable:
            carry_tombstones(replica, ids)
            return True
    return False


def forget(vault: Vault, database: Database, given: str, confirm: str | None) -> Forgotten:
    capsule_id = valid_id(given)
    if confirm != given:
        raise ConfirmationError(f"Forgetting cannot be undone. Confirm it by giving the id again: --confirm {given}.")
    notes: list[str] = []
    with vault.writing():
        manifests, replicas = _manifests(vault, capsule_id), vault.known_replicas(notes)
        held = any(place.has(capsule_id) for place in (vault.local, *replicas)) or vault.shelf.knows(capsule_id)
        if not (manifests or held or capsule_id in vault.tombstones()):
            raise no_such_capsule(capsule_id)
        sources = _source_nodes(vault, database, capsule_id)
        old_ids = {alias for one in manifests for alias in one.aliases}
        old_ids |= {one.id for one in manifests if one.capsule_version == NPM_VERSION}
        ids = {capsule_id, *old_ids, *(one.id for one in manifests)}
        twins = _twins(vault, ids)
        for shelf, doomed in (
            *[(vault.shelf_of(one), one.id) for one in manifests if one.capsule_version > NPM_VERSION],
            *[(vault.shelf, one) for one in ids],
            *[(vault.npm_shelf, one) for one in old_ids],
        ):
            shelf.destroy(doomed)
        _clear_locally(vault, ids, notes)
        unreachable = [replica.name for replica in replicas if not _cleared(replica, ids)]
    notes += [_OLD_BACKUPS] if old_ids else []
    notes += [f"Capsule {twin} has the same title and items, and is kept. Forget it too." for twin in twins]
    if unreachable:
        notes.append(
            f"Not reached: {', '.join(unreachable)}. "
            f"`forkmind context replicas sync` removes the ciphertext there later."
        )
    if sources:
        notes.append(f"The history still holds this text, unencrypted, in the nodes {', '.join(sources)}.")
    return Forgotten(capsule_id, True, unreachable, sources, notes)
