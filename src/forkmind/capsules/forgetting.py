"""Forgetting a capsule for good.

The key is destroyed first, then the tombstones are written, and then the ciphertext is removed. A tombstone is the
record that an id was forgotten. Forgetting a second time finishes what a crash left.
"""

from msgspec.structs import replace

from forkmind.capsules.errors import ConfirmationError, no_such_capsule
from forkmind.capsules.folders import CapsuleFolder
from forkmind.capsules.holders import cannot_tell, find_holders, stored_source_nodes
from forkmind.capsules.lists import add_tombstones
from forkmind.capsules.manifest import NPM_VERSION, Manifest
from forkmind.capsules.models import Forgotten, Holders
from forkmind.capsules.replicas import carry_tombstones
from forkmind.capsules.vault import Vault, valid_id
from forkmind.errors import ForkMindError, StoreError
from forkmind.store.database import Database

_OLD_BACKUPS = (
    "This capsule was once stored in npm ForkMind's format, which keeps the key in the manifest. "
    "Backups from that time can still be read with the old master key, so delete them too."
)


def forget(vault: Vault, database: Database, id_or_alias: str, confirm: str | None) -> Forgotten:
    """Destroy a capsule's key, and every copy in reach. The result's notes say where its text may remain."""
    capsule_id = valid_id(id_or_alias)
    if confirm != id_or_alias:
        raise ConfirmationError(
            f"Forgetting cannot be undone. Confirm it by giving the id again: {id_or_alias}. "
            "A dry run names what else holds its text.",
            options=("confirm", "dry_run"),
        )
    remaining = _what_remains(vault, database, capsule_id)
    notes: list[str] = []
    with vault.writing():
        manifests = _manifests_of(vault, capsule_id)
        replicas = vault.known_replicas(notes)
        if not manifests and not _left_a_trace(vault, replicas, capsule_id):
            raise no_such_capsule(capsule_id)

        npm_ids = _npm_ids(manifests)
        all_ids = {capsule_id} | npm_ids | {manifest.id for manifest in manifests}
        # These two can be learned only while the key exists.
        source_node_ids = stored_source_nodes(vault, database, capsule_id)
        duplicates = _ids_with_same_content(vault, all_ids)

        _destroy_keys(vault, manifests, all_ids, npm_ids)
        _clear_project(vault, all_ids, notes)
        unreachable = _clear_replicas(replicas, all_ids)

    if npm_ids:
        notes.append(_OLD_BACKUPS)
    for duplicate in duplicates:
        notes.append(f"Capsule {duplicate} has the same title and items, and is kept. Forget it too.")
    if unreachable:
        notes.append(
            f"Not reached: {', '.join(unreachable)}. "
            f"`forkmind context replicas sync` removes the ciphertext there later."
        )
    return Forgotten(
        id=capsule_id,
        forgotten=True,
        unreachable=unreachable,
        source_node_ids=source_node_ids,
        notes=[*notes, *remaining.notes],
        holders=remaining.holders,
        unchecked=remaining.unchecked,
    )


def _what_remains(vault: Vault, database: Database, capsule_id: str) -> Holders:
    """Look for the capsule's text, while its key exists. Not being able to never stops the forgetting."""
    try:
        return find_holders(vault, database, capsule_id)
    except ForkMindError as error:
        reason = cannot_tell(error)
        return Holders(id=capsule_id, items=None, holders=[], unchecked=[reason], notes=[reason])


def _manifests_of(vault: Vault, capsule_id: str) -> list[Manifest]:
    """Return the manifest of every copy in reach that has this id, as its own or as an alias."""
    manifests = []
    for folder in vault.folders_in_reach():
        for manifest in folder.manifests():
            if capsule_id not in (manifest.id, *manifest.aliases):
                continue
            if _aliases_are_trusted(vault, manifest):
                manifests.append(manifest)
            elif manifest.id == capsule_id:
                manifests.append(_without_aliases(manifest))
    return manifests


def _aliases_are_trusted(vault: Vault, manifest: Manifest) -> bool:
    """An alias may be forged. It counts only if the manifest verifies, or if its key was destroyed already."""
    try:
        vault.unlock(manifest)
    except ForkMindError:
        return vault.keys_for(manifest).is_forgotten(manifest.id)
    return True


def _without_aliases(manifest: Manifest) -> Manifest:
    """Drop the aliases. The capsule's own id takes their place, to show that it was once in npm ForkMind's format."""
    if not manifest.aliases:
        return manifest
    return replace(manifest, aliases=[manifest.id])


def _left_a_trace(vault: Vault, replicas: list[CapsuleFolder], capsule_id: str) -> bool:
    """Whether a capsule with no readable manifest still has a folder, a key or a tombstone."""
    if any(folder.has(capsule_id) for folder in (vault.local, *replicas)):
        return True
    return vault.store_keys.has_entry(capsule_id) or capsule_id in vault.tombstones()


def _npm_ids(manifests: list[Manifest]) -> set[str]:
    """Return the ids that the capsule has or had in npm ForkMind's format."""
    ids = set()
    for manifest in manifests:
        ids.update(manifest.aliases)
        if manifest.capsule_version == NPM_VERSION:
            ids.add(manifest.id)
    return ids


def _ids_with_same_content(vault: Vault, ids: set[str]) -> list[str]:
    """Return the other capsules with this content. An import keeps its id, even if the content was saved already."""
    marks = vault.store_keys.marks()
    forgotten_marks = {marks[capsule_id] for capsule_id in ids if capsule_id in marks}
    return [capsule_id for capsule_id, mark in marks.items() if mark in forgotten_marks and capsule_id not in ids]


def _destroy_keys(vault: Vault, manifests: list[Manifest], all_ids: set[str], npm_ids: set[str]) -> None:
    """Destroy the key wherever it is kept, and leave a tombstone in the key folder for each id."""
    # Chosen before anything is destroyed, since a tombstone changes where `keys_for` looks.
    owners = [
        (vault.keys_for(manifest), manifest.id) for manifest in manifests if manifest.capsule_version > NPM_VERSION
    ]
    for keys, capsule_id in owners:
        keys.destroy(capsule_id)
    for capsule_id in all_ids:
        vault.store_keys.destroy(capsule_id)
    for capsule_id in npm_ids:
        vault.npm_keys.destroy(capsule_id)


def _clear_project(vault: Vault, ids: set[str], notes: list[str]) -> None:
    """Write the project's tombstones and remove its copy. The key is gone by now, so a failure is only a note."""
    try:
        try:
            add_tombstones(vault.store, ids)
        finally:  # A full disk has no room for the list, and can still drop the ciphertext.
            for capsule_id in ids:
                vault.local.shred(capsule_id)
    except OSError as error:
        notes.append(f"Its key is destroyed, but {vault.store} was not fully updated: {error}. Forget it again.")


def _clear_replicas(replicas: list[CapsuleFolder], ids: set[str]) -> list[str]:
    """Write each replica's tombstones and remove its copy. Returns the names of those where that failed."""
    unreachable = []
    for replica in replicas:
        if not replica.reachable:
            unreachable.append(replica.name)
            continue
        try:
            carry_tombstones(replica, ids)
        except (OSError, StoreError):
            unreachable.append(replica.name)
    return unreachable
