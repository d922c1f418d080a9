"""Finding what else in a project holds a capsule's text, and so would keep it if the capsule were forgotten.

Nothing here writes, heals or quotes the text. What cannot be read is reported as unchecked, and never as clean.
"""

from collections.abc import Iterator
from contextlib import suppress

import msgspec

from forkmind.capsules.errors import DamagedError, ForgottenError, MissingKeyError
from forkmind.capsules.models import Holder, HolderKind, Holders
from forkmind.capsules.quotes import Quotes
from forkmind.capsules.vault import Vault
from forkmind.errors import ForkMindError, StoreError
from forkmind.history import space_records
from forkmind.history.read.refs import nodes_with_id
from forkmind.store import runs
from forkmind.store.database import Database
from forkmind.store.search.scanning import marked_nodes
from forkmind.wire.jsontext import loads

_Place = tuple[HolderKind, str, int]  # Its kind, its name and its marks.

_FOLDERS_WITH_TEXT = ("regressions", "trajectories", "results", "nodes", "runs", "spool")
_MAX_FILE_BYTES = 256 << 20
_ALL_RUNS = (1 << 31) - 1
_NAMES_IN_A_NOTE = 50
_OPENINGS: dict[HolderKind, str] = {
    "node": "The history still holds this text, unencrypted, in the nodes",
    "run": "It is in the command lines of the runs",
    "session": "It is in the chat sessions",
    "checkpoint": "It is in the checkpoints",
    "file": "It is in the files",
    "capsule": "It is in the capsules",
}


def find_holders(vault: Vault, database: Database, id_or_alias: str) -> Holders:
    """Return the nodes, runs, chats, checkpoints, files and other capsules that hold some of a capsule's text."""
    capsule_id = vault.resolve(id_or_alias)
    source_node_ids = stored_source_nodes(vault, database, capsule_id)
    try:
        content = vault.read_verified(capsule_id, vault.sources(capsule_id)).content
    except (DamagedError, MissingKeyError, StoreError) as error:
        sources = [Holder(kind="node", name=node_id, items=None) for node_id in source_node_ids]
        return _report(capsule_id, None, sources, unchecked=[cannot_tell(error)])

    quotes = Quotes(content)
    unchecked: list[str] = []
    places = [
        *_places_in_history(database, quotes, unchecked),
        *_files(vault, quotes, unchecked),
        *_other_capsules(vault, capsule_id, quotes, unchecked),
    ]
    holders = []
    unnamed = 0
    for kind, name, marks in places:
        if marks & quotes.telling or (kind == "node" and name in source_node_ids):
            holders.append(Holder(kind=kind, name=name, items=marks.bit_count()))
        elif marks:
            unnamed += 1
    return _report(capsule_id, len(content.items), holders, unchecked, unnamed)


def cannot_tell(error: ForkMindError) -> str:
    """Say that a capsule's text could not be looked for, and why."""
    return f"ForkMind cannot tell what else holds this capsule's text, because {_why_unreadable(error)}."


def _why_unreadable(error: ForkMindError) -> str:
    match error:
        case MissingKeyError():
            return "it is locked: its key is missing"
        case DamagedError():
            return "it is damaged"
        case ForgottenError():
            return "it was forgotten already"
        case _:
            return "it cannot be read"


def stored_source_nodes(vault: Vault, database: Database, id_or_alias: str) -> list[str]:
    """Return the nodes that the capsule was made from and that the history still has, if that can be read."""
    with suppress(ForkMindError):
        capsule_id = vault.resolve(id_or_alias)
        capsule = vault.read_verified(capsule_id, vault.sources(capsule_id), segment_ids=[capsule_id])
        with database.read() as connection:
            return [node_id for node_id in capsule.heading.source_node_ids if nodes_with_id(connection, node_id)]
    return []


def _report(
    capsule_id: str, items: int | None, holders: list[Holder], unchecked: list[str], unnamed: int = 0
) -> Holders:
    notes = []
    for kind, opening in _OPENINGS.items():
        names = [holder.name for holder in holders if holder.kind == kind]
        if not names:
            continue
        listed = ", ".join(names[:_NAMES_IN_A_NOTE])
        if len(names) > _NAMES_IN_A_NOTE:
            listed += f" and {len(names) - _NAMES_IN_A_NOTE:,} more"
        notes.append(f"{opening} {listed}.")
    if unnamed:
        notes.append(f"Other places that share only its system prompt, or a text as short as a word: {unnamed:,}.")
    notes.extend(unchecked)
    return Holders(id=capsule_id, items=items, holders=holders, unchecked=unchecked, notes=notes, unnamed=unnamed)


def _places_in_history(database: Database, quotes: Quotes, unchecked: list[str]) -> Iterator[_Place]:
    if database.passed_over:
        unchecked.append(f"ForkMind cannot tell whether a second history holds the text. {database.passed_over}")
    try:
        with database.read() as connection:
            for node_id, marks in marked_nodes(connection, quotes.marks_in_bytes).items():
                yield "node", node_id, marks
            for run in map(loads, runs.list_runs(connection, None, _ALL_RUNS)):
                yield "run", run["id"], quotes.marks_in(run.get("command"))
            for session in space_records.all_sessions(connection):
                said = [[turn.message, turn.reply] for turn in space_records.turns_of(connection, session.id)]
                yield "session", session.name, quotes.marks_in([session.title, said])
            for space in space_records.all_spaces(connection):
                for checkpoint in space_records.checkpoints_of(connection, space.id).values():
                    yield "checkpoint", checkpoint.id, quotes.marks_in(msgspec.to_builtins(checkpoint))
    except ForkMindError as error:
        unchecked.append(f"ForkMind cannot tell whether the history holds the text. {error}")


def _files(vault: Vault, quotes: Quotes, unchecked: list[str]) -> Iterator[_Place]:
    """Yield the store's files that are not in its database: pinned tests, live results, and calls kept as files."""
    for folder in _FOLDERS_WITH_TEXT:
        for path in sorted((vault.store / folder).rglob("*")):
            name = str(path.relative_to(vault.store.parent))
            try:
                if not path.is_file():
                    continue
                if path.stat().st_size > _MAX_FILE_BYTES:
                    unchecked.append(f"ForkMind cannot tell whether {name} holds the text, because it is too large.")
                    continue
                yield "file", name, quotes.marks_in_bytes(path.read_bytes())
            except OSError as error:
                unchecked.append(f"ForkMind cannot tell whether {name} holds the text: {error.strerror}.")


def _other_capsules(vault: Vault, capsule_id: str, quotes: Quotes, unchecked: list[str]) -> Iterator[_Place]:
    for other_id in sorted(set(vault.local.ids()) - vault.tombstones() - {capsule_id}):
        try:
            other = vault.read_verified(other_id, vault.sources(other_id)).content
        except ForgottenError:
            continue
        except ForkMindError as error:
            reason = _why_unreadable(error)
            unchecked.append(f"ForkMind cannot tell whether capsule {other_id} holds the text, because {reason}.")
        else:
            yield "capsule", other_id, quotes.marks_in([other.title, other.digest, other.items])
