"""Listing, restoring and verifying capsules. Nothing is returned from a segment that did not verify."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from forkmind.capsules.errors import DamagedError, ForgottenError, MissingKeyError, no_such_capsule
from forkmind.capsules.folders import CapsuleFolder
from forkmind.capsules.manifest import is_acyclic, parents_resolve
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
    Segment,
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


def list_capsules(vault: Vault, query: str = "", limit: int = MAX_LIMIT, cursor: str | None = None) -> CapsulePage:
    """Return a page of capsules, newest first. `query` is looked for in ids, titles and digests."""
    folded_query = fold(query)
    matching = [capsule for capsule in _all_capsules(vault) if _matches(capsule, folded_query)]
    matching.sort(key=lambda capsule: capsule.created_at, reverse=True)
    page = page_of(matching, limit, cursor)
    return CapsulePage(capsules=page.items, next_cursor=page.next_cursor)


def _matches(capsule: Capsule, folded_query: str) -> bool:
    texts = [capsule.id, *capsule.aliases, capsule.title or "", capsule.digest or ""]
    return any(folded_query in fold(text) for text in texts)


def stats(vault: Vault) -> CapsuleStats:
    capsules = list(_all_capsules(vault))
    total_bytes = sum(capsule.bytes for capsule in capsules)
    return CapsuleStats(
        total=len(capsules),
        bytes=total_bytes,
        tokens_estimated=tokens_in(total_bytes),
        with_digest=sum(capsule.digest is not None for capsule in capsules),
        forgotten=len(vault.tombstones()),
        replicas=statuses(vault),
    )


def _all_capsules(vault: Vault) -> Iterator[Capsule]:
    """Yield the project's capsules, locked and damaged ones too. Only their manifests and roots are checked."""
    forgotten_ids = vault.tombstones()
    for capsule_id in vault.local.ids():
        if capsule_id in forgotten_ids:
            continue
        try:
            capsule = vault.read_verified(capsule_id, [vault.local], segment_ids=[capsule_id])
            yield capsule.manifest.describe(capsule.heading)
        except (ForgottenError, NotFoundError):
            continue
        except MissingKeyError as error:
            unverified = vault.local.manifest(capsule_id).describe()
            yield replace(unverified, state="locked", problem=str(error))
        except DamagedError as error:
            yield _damaged(capsule_id, f"Capsule {capsule_id} is damaged: {error}.")
        except ForkMindError as error:
            yield _damaged(capsule_id, str(error))


def _damaged(capsule_id: str, problem: str) -> Capsule:
    """Return the entry for a capsule of which only the id is known."""
    return Capsule(
        capsule_version=0,
        id=capsule_id,
        created_at="",
        title=None,
        digest=None,
        source_node_ids=[],
        bytes=0,
        dag=Dag(root=capsule_id, segments=[]),
        aliases=[],
        state="damaged",
        problem=problem,
    )


def describe(vault: Vault, capsule_id: str) -> Capsule:
    """Return a capsule's description. Every segment is checked: an agent takes this as leave to drop the context."""
    capsule = vault.load(capsule_id)
    return replace(capsule.manifest.describe(capsule.heading), notes=list(capsule.notes))


def restore(vault: Vault, capsule_id: str, grep: str | None = None) -> Restored:
    """Return a capsule's items, each with its segments' ids. With `grep`, only those with that text, in any case."""
    if grep == "":
        raise InputError("The text to look for is empty. Give some, or leave it out to restore everything.")
    capsule = vault.load(capsule_id)
    items = []
    for item, item_segments in zip(capsule.content.items, capsule.segments_by_item, strict=True):
        if grep is None or _holds_text(item, fold(grep)):
            items.append(_with_segment_ids(item, item_segments))
    return Restored(
        id=capsule.manifest.id,
        title=capsule.content.title,
        digest=capsule.manifest.digest,
        items=items,
        notes=list(capsule.notes),
    )


def _with_segment_ids(item: Json, item_segments: list[Segment]) -> Json:
    labels: Json = {"segmentId": item_segments[0].id}
    if len(item_segments) > 1:
        labels["segmentIds"] = [segment.id for segment in item_segments]
    return labels | item


def _holds_text(item: Json, folded_text: str) -> bool:
    """Whether the text is in any of an item's values but its role."""
    values = [value for name, value in item.items() if name != "role"]
    return any(folded_text in fold(text) for text in _texts_in(values))


def _texts_in(value: Any) -> Iterator[str]:
    """Yield every value inside a JSON value, as it reads."""
    if value is None:
        return
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        for element in value:
            yield from _texts_in(element)
        return
    text = str(value)
    yield text
    # Tool arguments are JSON within JSON, where an escape can hide the text that is looked for.
    if text.startswith(("{", "[")) and "\\" in text:
        decoded = loads_or_text(text.encode(errors="replace"))
        if not isinstance(decoded, str):
            yield from _texts_in(decoded)


def segments(vault: Vault, capsule_id: str, segment_ids: Sequence[str]) -> list[Json]:
    """Return these segments, and decrypt no others. A piece of a split item has `part` and `parts`.

    If reading them healed the capsule, the first has `segmentNotes`.
    """
    capsule = vault.load(capsule_id, segment_ids)
    by_id: dict[str, Segment] = {}
    numbering: dict[str, Json] = {}
    for item_segments in capsule.segments_by_item:
        for part, segment in enumerate(item_segments, 1):
            by_id[segment.id] = segment
            if len(item_segments) > 1:
                numbering[segment.id] = {"part": part, "parts": len(item_segments)}

    pieces = []
    for segment_id in segment_ids:
        if segment_id not in by_id:
            raise NotFoundError(
                "segment",
                f"Capsule {capsule_id} has no segment {segment_id[:40]!r} with content. "
                f"`forkmind context show {capsule_id} --digest-only` lists them.",
            )
        piece = capsule.unlocked.piece(by_id[segment_id], capsule.plaintexts[segment_id])
        pieces.append({"segmentId": segment_id, **piece, **numbering.get(segment_id, {})})
    if pieces and capsule.notes:
        pieces[0]["segmentNotes"] = list(capsule.notes)
    return pieces


def messages(vault: Vault, capsule_id: str, dialect: str | None = None) -> Messages:
    """Return a capsule's messages, ready to send: in the dialect asked for, or else as they were saved."""
    target = dialect_named(dialect) if dialect else None
    capsule = vault.load(capsule_id)
    content = capsule.content
    recorded = dialect_named(content.dialect) if content.dialect else None
    source = recorded or dialect_of(content.items)
    system, history, lost = sendable(content.items, source, target or recorded)

    notes = list(capsule.notes)
    if lost:
        notes.append(f"Not carried into the {dialect} dialect: {', '.join(lost)}.")
    if roles := unknown_roles(content.items, source):
        notes.append(f"No provider has these roles, so they became user: {', '.join(roles)}.")
    return Messages(id=capsule.manifest.id, title=content.title, messages=history, system=system, notes=notes)


def verify(vault: Vault, id_or_alias: str) -> CapsuleCheck:
    """Check the project's copy of a capsule, and each replica's. It reports, and heals nothing."""
    capsule_id = vault.resolve(id_or_alias)
    copies = [
        Copy(target=replica.name, state=_copy_state(vault, capsule_id, replica)) for replica in vault.known_replicas()
    ]
    acyclic = False
    parents_resolved = False
    with suppress(DamagedError):
        dag = vault.local.manifest(capsule_id).dag
        acyclic = is_acyclic(dag)
        parents_resolved = parents_resolve(dag)

    problems = []
    if problem := _local_problem(vault, capsule_id, copies):
        problems.append(problem)
        _refuse_missing_key(vault, capsule_id)
        if any(copy.state == "ok" for copy in copies):
            problems.append("A replica has a sound copy. Restoring it, or `forkmind context replicas sync`, heals it.")
    return CapsuleCheck(
        ok=not problems,
        acyclic=acyclic,
        parents_resolved=parents_resolved,
        hashes_valid=not problems,
        problems=problems,
        replicas=copies,
    )


def _copy_state(vault: Vault, capsule_id: str, replica: CapsuleFolder) -> CopyState:
    if not replica.has(capsule_id):
        return "absent" if replica.reachable else "offline"
    try:
        vault.read_verified(capsule_id, [replica])
    except ForkMindError:
        return "damaged"
    return "ok"


def _local_problem(vault: Vault, capsule_id: str, copies: list[Copy]) -> str | None:
    """Return what is wrong with the project's own copy, if anything."""
    try:
        vault.read_verified(capsule_id, [vault.local])
    except DamagedError as error:
        return f"Capsule {capsule_id} is damaged: {error}."
    except NotFoundError:
        if all(copy.state in ("absent", "offline") for copy in copies):
            raise no_such_capsule(capsule_id) from None
        return f"Capsule {capsule_id} is missing from this project."
    return None


def _refuse_missing_key(vault: Vault, capsule_id: str) -> None:
    """Raise MissingKeyError if the replicas' copies lack only their key, so that they are not called damaged."""
    with suppress(DamagedError, NotFoundError):
        vault.read_verified(capsule_id, vault.sources(capsule_id), segment_ids=[])
