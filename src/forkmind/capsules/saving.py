"""Saving a capsule. The key is written first, then the capsule appears whole, and then it is read back."""

import json
from contextlib import suppress
from dataclasses import dataclass, field, replace

from forkmind.capsules.content import Content, checked_content
from forkmind.capsules.crypto import CapsuleKeys, new_key
from forkmind.capsules.errors import DamagedError, ForgottenError, MissingKeyError, missing_key
from forkmind.capsules.format import capsule_id_for, naming_key, seal_content
from forkmind.capsules.keyring import StoreKeys
from forkmind.capsules.manifest import NPM_VERSION, VerifiedCapsule
from forkmind.capsules.models import Replication, Saved, Upgrade, tokens_in
from forkmind.capsules.npmformat import npm_id
from forkmind.capsules.replicas import mirror
from forkmind.capsules.vault import Vault
from forkmind.errors import ForkMindError, InputError, NotFoundError
from forkmind.history.clock import now_us, to_iso
from forkmind.history.maintenance import retention
from forkmind.history.maintenance.purge_remainder import LeftOut, left_out_of
from forkmind.history.read.refs import resolve
from forkmind.history.read.transcript import conversation_at
from forkmind.store import graph
from forkmind.store.database import Database
from forkmind.store.folder import store_id


@dataclass(frozen=True, kw_only=True)
class Provenance:
    """What a capsule brings along when it has been stored before: from a bundle, or in npm ForkMind's format."""

    id: str | None = None  # Set for an import, which keeps its id.
    keys: CapsuleKeys | None = None
    created_at: str | None = None
    aliases: list[str] = field(default_factory=list)


def save(vault: Vault, content: Content, provenance: Provenance | None = None) -> Saved:
    """Store content as a capsule, and copy it to the replicas. Saving it again gives the same capsule."""
    notes: list[str] = []
    with vault.writing():
        capsule = _store(vault, content, provenance or Provenance(), notes)
        replication = mirror(vault, capsule, notes)
    return _receipt(capsule, replication, notes)


def _receipt(capsule: VerifiedCapsule, replication: Replication, notes: list[str]) -> Saved:
    manifest = capsule.manifest
    quoted_title = json.dumps(capsule.heading.title, ensure_ascii=False)
    return Saved(
        id=manifest.id,
        digest=manifest.digest,
        segments=len(manifest.dag.segments),
        bytes=manifest.bytes,
        tokens_estimated=tokens_in(manifest.bytes),
        replication=replication,
        handle=f"[capsule {manifest.id} · {quoted_title} · restore via forkmind_context_restore]",
        notes=notes,
    )


def _store(vault: Vault, content: Content, provenance: Provenance, notes: list[str]) -> VerifiedCapsule:
    """Write the project's own copy, unless a sound one is there already. `keyring` says what a mark is."""
    _refuse_forgotten(vault, content, provenance)
    importing = provenance.id is not None
    store_keys = vault.store_keys
    masters_by_mark = _masters_by_mark(_master_keys(vault, importing, notes), content)
    mark = _choose_mark(store_keys, list(masters_by_mark))
    capsule_id = _choose_id(vault, provenance, mark, set(masters_by_mark))

    aliases = provenance.aliases
    created_at = provenance.created_at or to_iso(now_us())
    existing = _sound_copy(vault, capsule_id, importing)
    if existing:
        notes.extend(existing.notes)
        _compare_with_existing(existing, content, capsule_id, notes)
        new_aliases = set(aliases) - set(existing.manifest.aliases)
        if not new_aliases or existing.manifest.capsule_version == NPM_VERSION:
            return existing
        # It is written again as it was, only to add the aliases.
        content = existing.content
        created_at = existing.manifest.created_at
        aliases = sorted({*aliases, *existing.manifest.aliases})

    keys = store_keys.capsule_keys(capsule_id)
    if keys is None:
        master = masters_by_mark[mark]
        keys = provenance.keys or CapsuleKeys(data=new_key(), naming=naming_key(master, content))
        store_keys.put(capsule_id, mark, keys, master)
    sealed = seal_content(
        content,
        capsule_id=capsule_id,
        keys=keys,
        store_id=store_id(vault.store) or "",
        created_at=created_at,
        aliases=aliases,
    )
    vault.local.write(sealed)
    return _read_back(vault, capsule_id, content)


def _refuse_forgotten(vault: Vault, content: Content, provenance: Provenance) -> None:
    """Raise ForgottenError if this content was forgotten, under any id that it has or could have."""
    forgotten_ids = vault.tombstones()
    possible_ids = {*provenance.aliases, provenance.id, npm_id(content)}
    for keys in (vault.store_keys, *vault.keys_that_forgot(forgotten_ids)):
        possible_ids.update(_masters_by_mark(keys.masters(), content))
        forgotten_marks = {mark for capsule_id, mark in keys.tombstones().items() if capsule_id in forgotten_ids}
        forgotten_ids |= forgotten_marks
    if possible_ids & forgotten_ids:
        raise ForgottenError(
            "This capsule was forgotten, and cannot be stored again. To keep the text after all, "
            "save it under another title."
        )


def _master_keys(vault: Vault, importing: bool, notes: list[str]) -> list[bytes]:
    """Return the store's master keys, making the first if need be. Only an import replaces one that was lost."""
    if masters := vault.store_keys.masters():
        return masters
    if _has_own_capsules(vault):
        if not importing:
            lost = missing_key("The master key of this project's capsules", vault.key_dir)
            raise MissingKeyError(f"{lost} If the keys are lost for good, forget those capsules to start again.")
        notes.append(
            f"{vault.key_dir} had no master key for this project, so it has a new one. Older capsules need the old."
        )
    return [vault.store_keys.add_master()]


def _has_own_capsules(vault: Vault) -> bool:
    """Whether any capsule here was saved under this store's id, and so shows that it once had a master key."""
    own_store_id = store_id(vault.store)
    forgotten_ids = vault.tombstones()
    for manifest in vault.local.manifests():
        if manifest.crypto.store_id == own_store_id and manifest.id not in forgotten_ids:
            return True
    return False


def _masters_by_mark(masters: list[bytes], content: Content) -> dict[str, bytes]:
    """Return each master key, under the id that the content gets from it."""
    return {capsule_id_for(naming_key(master, content), content): master for master in masters}


def _choose_mark(store_keys: StoreKeys, marks: list[str]) -> str:
    """Return the mark that the content was saved under before, or else the first."""
    for mark in marks:
        if store_keys.has_entry(mark):
            return mark
    return marks[0]


def _choose_id(vault: Vault, provenance: Provenance, mark: str, all_marks: set[str]) -> str:
    """Return the capsule's id. That is its mark, unless it is being imported or is here only as an earlier import."""
    if provenance.id:
        return vault.resolve(provenance.id)
    store_keys = vault.store_keys
    if store_keys.has_entry(mark):
        return mark
    for imported_id, imported_mark in store_keys.marks().items():
        if imported_mark in all_marks:
            return imported_id
    return mark


def _sound_copy(vault: Vault, capsule_id: str, importing: bool) -> VerifiedCapsule | None:
    """Return the capsule with this id, or None if it is to be written anew."""
    try:
        return vault.load(capsule_id)
    except (NotFoundError, DamagedError):
        return None
    except MissingKeyError:
        if importing:  # A bundle is the way to restore a capsule whose key was lost.
            return None
        raise


def _compare_with_existing(existing: VerifiedCapsule, content: Content, capsule_id: str, notes: list[str]) -> None:
    """Refuse other content under the same id, and note a new digest that is not taken."""
    if existing.content.identity != content.identity:
        raise InputError(f"Another capsule already has the id {capsule_id}. Save this one under another title.")
    if existing.manifest.digest != content.digest:
        kept = "its digest" if existing.manifest.digest else "having no digest"
        notes.append(f"It was saved before, and keeps {kept}.")


def _read_back(vault: Vault, capsule_id: str, content: Content) -> VerifiedCapsule:
    with suppress(DamagedError):
        stored = vault.read_verified(capsule_id, [vault.local])
        if stored.content.identity == content.identity:
            return stored
    raise DamagedError(
        f"Capsule {capsule_id} did not read back as it was written. Keep the context, and check the disk."
    )


def save_node(
    vault: Vault,
    database: Database,
    ref: str,
    title: str | None = None,
    digest: str | None = None,
    *,
    purge: bool = False,
) -> Saved:
    """Save the conversation as the model saw it at a node, and its reply. `purge` then removes its nodes."""
    if purge:
        retention.check_unambiguous(database)
    with database.read() as connection:
        located = resolve(connection, ref)
        conversation = conversation_at(connection, located)
        left_out = left_out_of(connection, located, conversation) if purge else None

    node_ids = conversation.node_ids
    content = checked_content(
        conversation.items, title or _default_title(node_ids), digest, node_ids, conversation.dialect.name
    )
    saved = save(vault, replace(content, source_attempt_id=located.attempt.id))
    if not conversation.answered:
        saved.notes.append(f"Node {node_ids[-1]} has no complete reply, so the capsule ends with its request.")
    if left_out is not None:  # It is safe to purge, since `save` has read every segment back.
        saved.notes.extend(_purge(vault, database, saved.id, node_ids, left_out))
    return saved


def _default_title(node_ids: list[str]) -> str:
    turns = "turns" if len(node_ids) > 1 else "turn"
    return f"lineage {node_ids[0]}→{node_ids[-1]} ({len(node_ids)} {turns})"


def _purge(vault: Vault, database: Database, capsule_id: str, node_ids: list[str], left_out: LeftOut) -> list[str]:
    """Remove a saved conversation's nodes from the history, and return notes on what happened.

    What the capsule lacks is first saved in a second one, so that the first stays ready to send.
    """
    notes = []
    for node_id in left_out.unreadable:
        notes.append(f"Node {node_id} stays, since its request cannot be read into a capsule.")
    if left_out.items:
        second = save(vault, checked_content(left_out.items, title=f"left out of {capsule_id}", sources=node_ids))
        notes.append(f"What these nodes said beyond that conversation is in {second.handle}")
        notes.extend(second.notes)

    removed = retention.purge(database, set(node_ids) - set(left_out.unreadable))
    with database.read() as connection:  # `removed` also counts the nodes of blame's probes.
        staying_count = len(graph.all_node_ids(connection).intersection(node_ids))
    notes.append(
        f"Removed {len(node_ids) - staying_count} of its {len(node_ids)} nodes from the history. "
        f"Attempts that went with them: {removed.attempts:,}. Runs left empty, and removed: {removed.runs:,}."
    )
    notes.extend(removed.notes)
    return notes


def upgrade(vault: Vault, ids: list[str]) -> Upgrade:
    """Save npm ForkMind's capsules again in this format, and remove the old copies.

    Without `ids` it does all of them, and reports failures in the result. With `ids`, the first failure is raised.
    """
    result = Upgrade(upgraded={}, problems=[])
    all_npm_ids = _npm_capsule_ids(vault)
    for id_or_alias in ids or all_npm_ids:
        try:
            with vault.writing():
                capsule = vault.load(id_or_alias)
                if capsule.manifest.capsule_version == NPM_VERSION:
                    result.upgraded[capsule.manifest.id] = _upgrade_capsule(vault, capsule)
        except ForkMindError as error:
            if ids:
                raise
            result.problems.append(str(error))
    return result


def _npm_capsule_ids(vault: Vault) -> list[str]:
    forgotten_ids = vault.tombstones()
    return [
        manifest.id
        for manifest in vault.local.manifests()
        if manifest.capsule_version == NPM_VERSION and manifest.id not in forgotten_ids
    ]


def _upgrade_capsule(vault: Vault, capsule: VerifiedCapsule) -> str:
    """Save one capsule again, and return its new id. The old copy goes only where the new one has arrived."""
    old_id = capsule.manifest.id
    saved = save(vault, capsule.content, Provenance(created_at=capsule.manifest.created_at, aliases=[old_id]))
    for target in saved.replication.replicated:
        vault.replica(target).shred(old_id)
    vault.local.shred(old_id)
    return saved.id
