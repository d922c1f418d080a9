"""Listing, restoring and verifying. Nothing is returned from a segment that did not verify."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from forkmind.capsules.errors import DamagedError, ForgottenError, MissingKeyError, no_such_capsule
from forkmind.capsules.folders import CapsuleFolder
from forkmind.capsules.manifest import Whole, is_acyclic, parents_resolve
from forkmind.capsules.models import (
    Capsule,
    CapsuleCheck,
    CapsulePage,
    CapsuleStats,
    Copy,
    CopyState,
    Dag,
    Messages,
    Restored,
    tokens_in,
)
from forkmind.capsules.replicas import statuses
from forkmind.capsules.vault import Vault
from forkmind.errors import ForkMindError, InputError, NotFoundError
from forkmind.history.paging import MAX_LIMIT, page_of
from forkmind.store.search.folding import fold
from forkmind.wire.dialects import dialect_named
from forkmind.wire.jsontext import Json, loads_or_text
from forkmind.wire.transcripts import dialect_of, sendable, unknown_roles


def _all_capsules(vault: Vault) -> Iterator[Capsule]:
    """Checks manifests and roots. The other segments are not read."""
    gone = vault.tombstones()
    for capsule_id in (one for one in vault.local.ids() if one not in gone):
        try:
            whole = vault.gather(capsule_id, [vault.local], lambda manifest: [manifest.id])
            yield whole.manifest.describe(whole.heading)
        except (ForgottenError, NotFoundError):
            continue
        except ForkMindError as error:
            listed = Capsule(0, capsule_id, "", None, None, [], 0, Dag(capsule_id, []), [])
            if isinstance(error, MissingKeyError):
                yield replace(vault.local.manifest(capsule_id)[0].describe(), state="locked", problem=str(error))
            else:
                problem = (
                    f"Capsule {capsule_id} is damaged: {error}." if isinstance(error, DamagedError) else str(error)
                )
                yield replace(listed, state="damaged", problem=problem)


def list_capsules(vault: Vault, query: str = "", limit: int = MAX_LIMIT, cursor: str | None = None) -> CapsulePage:
    """Newest first. `query` is looked for in ids, titles and digests."""
    needle = fold(query)
    found = [
        one
        for one in _all_capsules(vault)
        if any(needle in fold(text or "") for text in (one.id, *one.aliases, one.title, one.digest))
    ]
    found.sort(key=lambda one: one.created_at, reverse=True)
    page = page_of(found, limit, cursor)
    return CapsulePage(page.items, page.next_cursor)


def stats(vault: Vault) -> CapsuleStats:
    found = list(_all_capsules(vault))
    size, with_digest = sum(one.bytes for one in found), sum(one.digest is not None for one in found)
    return CapsuleStats(len(found), size, tokens_in(size), with_digest, len(vault.tombstones()), statuses(vault))


def describe(vault: Vault, capsule_id: str) -> Capsule:
    """Checks every segment, since an agent takes this as proof that it may drop the context."""
    whole = vault.load(capsule_id)
    return whole.manifest.describe(whole.heading)


def _texts(value: Any) -> Iterator[str]:
    """Every value, as it reads. Tool arguments are JSON within JSON."""
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _texts(inner)
    elif value is not None:
        yield (text := str(value))
        if (
            text.startswith(("{", "["))
            and "\\" in text
            and not isinstance(inner := loads_or_text(text.encode(errors="replace")), str)
        ):
            yield from _texts(inner)


def _labelled(whole: Whole) -> Iterator[Json]:
    for group, item in zip(whole.groups, whole.content.items, strict=True):
        ids = {"segmentIds": [segment.id for segment in group]} if group[1:] else {}
        yield {"segmentId": group[0].id, **ids, **item}


def restore(vault: Vault, capsule_id: str, grep: str | None = None) -> Restored:
    """With `grep`, only the items that hold that text, in any case."""
    if grep == "":
        raise InputError("The text to look for is empty. Give some, or leave it out to restore everything.")
    whole = vault.load(capsule_id)
    items = list(_labelled(whole))
    if grep:
        needle = fold(grep)
        said = ({k: v for k, v in item.items() if k != "role"} for item in whole.content.items)
        items = [
            item for item, own in zip(items, said, strict=True) if any(needle in fold(text) for text in _texts(own))
        ]
    return Restored(whole.manifest.id, whole.content.title, whole.manifest.digest, items)


def segments(vault: Vault, capsule_id: str, segment_ids: Sequence[str]) -> list[Json]:
    """Decrypts only these. A piece of a split item has `part` and `parts`."""
    whole = vault.load(capsule_id, lambda manifest: segment_ids)
    places = {one.id: (one, at, len(group)) for group in whole.groups for at, one in enumerate(group, 1)}
    found = []
    for segment_id in segment_ids:
        if segment_id not in places:
            remedy = f"`forkmind context show {capsule_id} --digest-only` lists them."
            raise NotFoundError(
                "segment", f"Capsule {capsule_id} has no segment {segment_id[:40]!r} with content. {remedy}"
            )
        segment, part, parts = places[segment_id]
        piece = whole.unlocked.piece(segment, whole.plains[segment_id])
        found.append({"segmentId": segment_id, **piece, **({"part": part, "parts": parts} if parts > 1 else {})})
    return found


def messages(vault: Vault, capsule_id: str, dialect: str | None = None) -> Messages:
    """Ready to send: in the dialect asked for, or else as they were saved."""
    asked = dialect_named(dialect) if dialect else None
    content = (whole := vault.load(capsule_id)).content
    recorded = dialect_named(content.dialect) if content.dialect else None
    system, history, lost = sendable(content.items, recorded or dialect_of(content.items), asked or recorded)
    notes = [f"Not carried into the {dialect} dialect: {', '.join(lost)}."] if lost else []
    if roles := unknown_roles(content.items):
        notes.append(f"No provider has these roles, so they became user: {', '.join(roles)}.")
    return Messages(whole.manifest.id, content.title, history, system, notes)


def _copy_state(vault: Vault, capsule_id: str, replica: CapsuleFolder) -> CopyState:
    if not replica.has(capsule_id):
        return "absent" if replica.reachable else "offline"
    try:
        vault.gather(capsule_id, [replica])
    except ForkMindError:
        return "damaged"
    return "ok"


def verify(vault: Vault, given: str) -> CapsuleCheck:
    """Reports, and heals nothing."""
    capsule_id = vault.resolve(given)
    copies = [Copy(replica.name, _copy_state(vault, capsule_id, replica)) for replica in vault.known_replicas()]
    acyclic = resolved = False
    problems = []
    with suppress(DamagedError):
        dag = vault.local.manifest(capsule_id)[0].dag
        acyclic, resolved = is_acyclic(dag), parents_resolve(dag)
    try:
        vault.gather(capsule_id, [vault.local])
    except DamagedError as error:
        problems.append(f"Capsule {capsule_id} is damaged: {error}.")
    except NotFoundError:
        if all(copy.state in ("absent", "offline") for copy in copies):
            raise no_such_capsule(capsule_id) from None
        problems.append(f"Capsule {capsule_id} is missing from this project.")
    if problems:
        with suppress(DamagedError, NotFoundError):  # Raises if the replicas' copies lack only their key.
            vault.gather(capsule_id, vault.sources(capsule_id), lambda manifest: [])
    if problems and any(copy.state == "ok" for copy in copies):
        problems.append("A replica has a sound copy. Restoring it, or `forkmind context replicas sync`, heals it.")
    return CapsuleCheck(not problems, acyclic, resolved, not problems, problems, copies)
