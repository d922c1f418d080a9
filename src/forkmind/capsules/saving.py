"""Saving. The key is written first, then the capsule appears whole, and then it is read back."""

import json
from contextlib import suppress
from dataclasses import dataclass, field

from forkmind.capsules.content import Content, checked
from forkmind.capsules.crypto import CapsuleKeys, new_key
from forkmind.capsules.errors import DamagedError, ForgottenError, MissingKeyError, missing_key
from forkmind.capsules.format import capsule_id_for, naming_key, seal_content
from forkmind.capsules.manifest import NPM_VERSION, Whole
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
from forkmind.store.database import Database
from forkmind.store.folder import store_id


@dataclass(frozen=True)
class Provenance:
    """What a capsule brings along when it has been stored before."""

    id: str | None = None
    keys: CapsuleKeys | None = None
    created_at: str | None = None
    aliases: list[str] = field(default_factory=list)


def save(vault: Vault, content: Content, provenance: Provenance | None = None) -> Saved:
    notes: list[str] = []
    with vault.writing():
        whole = _store(vault, content, provenance or Provenance(), notes)
        replication = mirror(vault, whole, notes)
    return _receipt(whole, replication, notes)


def _receipt(whole: Whole, replication: Replication, notes: list[str]) -> Saved:
    manifest, title = whole.manifest, json.dumps(whole.heading.title, ensure_ascii=False)
    handle = f"[capsule {manifest.id} · {title} · restore via forkmind_context_restore]"
    size, count = manifest.bytes, len(manifest.dag.segments)
    return Saved(manifest.id, manifest.digest, count, size, tokens_in(size), replication, handle, notes)


def _masters(vault: Vault, importing: bool, notes: list[str]) -> list[bytes]:
    if masters := vault.shelf.masters():
        return masters
    own, gone = store_id(vault.store), vault.tombstones()
    if any(one.crypto.store_id == own and one.id not in gone for one in vault.local.manifests()):
        if not importing:
            lost = missing_key("The master key of this project's capsules", vault.key_dir)
            raise MissingKeyError(f"{lost} If the keys are lost for good, forget those capsules to start again.")
        notes.append(
            f"{vault.key_dir} had no master key for this project, so it has a new one. Older capsules need the old."
        )
    return [vault.shelf.add_master()]


def _marks(masters: list[bytes], content: Content) -> dict[str, bytes]:
    """The id that the content gets under each master key."""
    return {capsule_id_for(naming_key(master, content), content): master for master in masters}


def _refuse_forgotten(vault: Vault, content: Content, provenance: Provenance) -> None:
    gone = vault.tombstones()
    names = {*provenance.aliases, provenance.id, npm_id(content)}
    for shelf in (vault.shelf, *vault.shelves_that_forgot(gone)):
        names |= _marks(shelf.masters(), content).keys()
        gone |= {mark for one, mark in shelf.tombstones().items() if one in gone}
    if names & gone:
        raise ForgottenError(
            "This capsule was forgotten, and cannot be stored again. To keep the text after all, "
            "save it under another title."
        )


def _store(vault: Vault, content: Content, provenance: Provenance, notes: list[str]) -> Whole:
    _refuse_forgotten(vault, content, provenance)
    shelf, marks = vault.shelf, _marks(_masters(vault, provenance.id is not None, notes), content)
    mark = next(filter(shelf.knows, marks), next(iter(marks)))
    if provenance.id or shelf.knows(mark):
        capsule_id = vault.resolve(provenance.id) if provenance.id else mark
    else:  # It may have been imported, under the id that it had elsewhere.
        capsule_id = next((one for one, its_mark in shelf.marks().items() if its_mark in marks), mark)
    aliases, created_at = provenance.aliases, provenance.created_at or to_iso(now_us())
    try:
        known = vault.load(capsule_id)
    except MissingKeyError:
        if provenance.id is None:
            raise
    except (NotFoundError, DamagedError):
        pass
    else:
        if known.content.text != content.text:
            raise InputError(f"Another capsule already has the id {capsule_id}. Save this one under another title.")
        if known.manifest.digest != content.digest:
            notes.append(
                f"It was saved before, and keeps {'its digest' if known.manifest.digest else 'having no digest'}."
            )
        if known.manifest.capsule_version == NPM_VERSION or set(aliases) <= set(known.manifest.aliases):
            return known
        content, created_at, aliases = (
            known.content,
            known.manifest.created_at,
            sorted({*aliases, *known.manifest.aliases}),
        )
    if (keys := shelf.keys(capsule_id)) is None:
        keys = provenance.keys or CapsuleKeys(new_key(), naming_key(marks[mark], content))
        shelf.put(capsule_id, mark, keys, marks[mark])
    vault.local.write(seal_content(content, capsule_id, keys, store_id(vault.store) or "", created_at, aliases))
    with suppress(DamagedError):
        if (stored := vault.gather(capsule_id, [vault.local])).content.text == content.text:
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
    """The conversation as the model saw it at that node, and its reply. `purge` then removes its nodes."""
    if purge:
        retention.check_unambiguous(database)
    with database.read() as connection:
        conversation = conversation_at(connection, found := resolve(connection, ref))
        left_out = left_out_of(connection, found, conversation) if purge else None
    dialect, items, ids, answered = conversation
    title = title or f"lineage {ids[0]}→{ids[-1]} ({len(ids)} turn{'s' * (len(ids) > 1)})"
    saved = save(vault, checked(items, title, digest, ids, dialect.name))
    if not answered:
        saved.notes.append(f"Node {ids[-1]} has no complete reply, so the capsule ends with its request.")
    if left_out is not None:  # `save` has read every segment back.
        saved.notes.extend(_purge(vault, database, saved.id, ids, left_out))
    return saved


def _purge(vault: Vault, database: Database, capsule_id: str, ids: list[str], left_out: LeftOut) -> list[str]:
    """What the capsule lacks is first saved in a second one, so that the first stays ready to send."""
    notes = [f"Node {one} stays, since its request cannot be read into a capsule." for one in left_out.unreadable]
    if left_out.items:
        rest = save(vault, checked(left_out.items, f"left out of {capsule_id}", None, ids))
        notes += [
            f"What these nodes said beyond that conversation is in {rest.handle}",
            *rest.notes,
        ]
    removed = retention.purge(database, set(ids) - set(left_out.unreadable))
    also = f"Attempts that went with them: {removed.attempts:,}. Runs left empty, and removed: {removed.runs:,}."
    return [*notes, f"Removed {removed.nodes} of its {len(ids)} nodes from the history. {also}", *removed.notes]


def upgrade(vault: Vault, ids: list[str]) -> Upgrade:
    """Save npm ForkMind's capsules again in this format, and remove the old copies. Without `ids`, all of them."""
    gone, result = vault.tombstones(), Upgrade({}, [])
    old = [one.id for one in vault.local.manifests() if one.capsule_version == NPM_VERSION and one.id not in gone]
    for given in ids or old:
        try:
            with vault.writing():
                manifest = (whole := vault.load(given)).manifest
                if manifest.capsule_version == NPM_VERSION:
                    saved = save(
                        vault, whole.content, Provenance(created_at=manifest.created_at, aliases=[manifest.id])
                    )
                    for place in (*map(vault.replica, saved.replication.replicated), vault.local):
                        place.shred(manifest.id)
                    result.upgraded[manifest.id] = saved.id
        except ForkMindError as error:
            if ids:
                raise
            result.problems.append(str(error))
    return result
