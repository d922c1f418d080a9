"""Removing history: `rm`, `prune` and a purge.

Each has `selection` choose the attempts and `erasing` remove them, in one transaction. The file contents that no run
needs any more go next. The database's files are then scrubbed, which rewrites them so that no removed text stays in
their free space. On a disk without room for that transaction, the attempts go in portions. What fails once they are
gone is a note in the result, never an error.
"""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial
from pathlib import Path

from forkmind.errors import ForkMindError, InputError, StoreError
from forkmind.files import read_text
from forkmind.history.clock import now_us, parse_moment
from forkmind.history.files import exporting, spool
from forkmind.history.maintenance import leftovers, selection
from forkmind.history.maintenance.erasing import erase
from forkmind.history.maintenance.removal_record import record_removal
from forkmind.history.maintenance.scope import (
    KEPT_NOTE,
    RemovalScope,
    notes_on,
    notes_on_staying_runs,
    plan_with_probes,
    scope_of,
)
from forkmind.history.maintenance.selection import Selector
from forkmind.history.maintenance.unused_contents import remove_unused_contents
from forkmind.history.models import Removal
from forkmind.store import removal, run_data, staged_parts
from forkmind.store.changes import note_removal
from forkmind.store.database import Connection, Database, get_fact, set_fact
from forkmind.store.engines.sqlite import NO_ROOM_TO_REWRITE, DiskFullError, Sqlite

# A fact that is set until the files have been scrubbed, so that the next removal finishes a killed one.
_UNSCRUBBED = "unscrubbed"
_BYTES_PER_UNIT = {
    "": 1,
    "k": 10**3,
    "m": 10**6,
    "g": 10**9,
    "t": 10**12,
    "ki": 1 << 10,
    "mi": 1 << 20,
    "gi": 1 << 30,
    "ti": 1 << 40,
}
_LOG_PATIENCE_S = 10.0
_FILES_WITH_COPIES = ("regressions/*.json", "trajectories/*.json", "results/*/*.jsonl")
# Sizes are estimates. Each round removes only this much of the excess, so the limit is approached and not overshot.
_SHARE_OF_EXCESS = 0.7


def remove_ref(database: Database, ref: str, *, recursive: bool, dry_run: bool) -> Removal:
    """Remove a node with its tags, or with `@N` one attempt."""
    return _carry_out(database, partial(selection.select_ref, ref=ref, recursive=recursive), dry_run, is_by_node=True)


def purge(database: Database, node_ids: Collection[str]) -> Removal:
    """Remove these nodes, as far as nothing needs them."""
    removed = _carry_out(
        database, partial(selection.select_nodes, node_ids=set(node_ids)), dry_run=False, is_by_node=True
    )
    if removed.workspaces or removed.inputs or removed.other_calls:
        removed.notes.append(
            "The removed runs' files, piped input and other calls went with them, and no capsule holds those."
        )
    return removed


def prune(
    database: Database, older_than: str | datetime | None, run: str | None, max_size: str | int | None, dry_run: bool
) -> Removal:
    """Remove attempts by age, by run, or down to a size, as far as nothing needs them."""
    criteria = [criterion for criterion in (older_than, run, max_size) if criterion is not None]
    if len(criteria) != 1:
        raise InputError(
            "Say what to prune, with exactly one of an age, a run and a maximum size.",
            options=("older_than", "run", "max_size"),
        )
    if isinstance(older_than, str) and re.fullmatch(r"[0-9.]+ ?m", older_than.strip()):
        raise InputError(f"{older_than!r} could be minutes or months. Give days, hours or seconds, as in 180d or 360s.")
    if max_size is not None:
        return _prune_to_size(database, parse_size(max_size), dry_run)
    if older_than is not None:
        return _carry_out(database, partial(selection.select_older, cutoff_us=parse_moment(older_than)), dry_run)
    return _carry_out(database, partial(selection.select_run, ref=run or ""), dry_run)


def parse_size(size: str | int) -> int:
    """Return the bytes in a size such as 500MB. Text needs a unit, unless it is zero."""
    text = str(size).strip().lower()
    match = re.fullmatch(r"([0-9]{1,15}(?:\.[0-9]+)?) ?([kmgt]i?|)b?", text)
    if not match:
        raise InputError(f"{size!r} is not a size. Write it as in 500MB, 2GB or 1GiB.")
    number, unit = match.groups()
    lacks_unit = isinstance(size, str) and text[-1].isdigit()
    if lacks_unit and float(number) != 0:
        raise InputError(f"{size!r} has no unit. Write it as in {number}MB or {number}GB, or {number}B for bytes.")
    return int(float(number) * _BYTES_PER_UNIT[unit])


def _prune_to_size(database: Database, limit_bytes: int, dry_run: bool) -> Removal:
    """Remove the oldest branches, in rounds, until the database fits or nothing more can go."""
    total = Removal(dry_run=dry_run, nodes=0, attempts=0, runs=0, kept=0, notes=[])
    if not dry_run and database.exists:
        check_unambiguous(database)
        _store_spool(database)
        if database.engine.disk_bytes() > limit_bytes:
            _scrub(database, total.notes)  # That alone may be enough.
        if database.engine.data_bytes() <= limit_bytes:
            total.notes.extend(leftovers.remove_abandoned_files(database.folder))
            return total
        total.notes.clear()
    while True:
        size = database.engine.data_bytes()
        if size <= limit_bytes:
            return total
        share = 1 - limit_bytes / size
        if not dry_run:
            share *= _SHARE_OF_EXCESS
        removed = _carry_out(database, partial(selection.select_oldest_share, share=share), dry_run)

        has_removed = bool(removed.attempts or removed.runs or removed.other_calls)
        notes = [note for note in total.notes if not has_removed or not note.startswith(NO_ROOM_TO_REWRITE)]
        notes += [note for note in removed.notes if not note.startswith(KEPT_NOTE)]
        if dry_run:
            notes.append("This is an estimate.")
        if not has_removed:
            notes.append(f"It still takes {size:,} bytes. What is left is tagged, in a chat, or the empty tables.")
        total = Removal(
            dry_run=dry_run,
            nodes=total.nodes + removed.nodes,
            attempts=total.attempts + removed.attempts,
            runs=total.runs + removed.runs,
            other_calls=total.other_calls + removed.other_calls,
            inputs=total.inputs + removed.inputs,
            workspaces=total.workspaces + removed.workspaces,
            kept=removed.kept,
            notes=list(dict.fromkeys(notes)),  # Each once, in order.
        )
        if dry_run or not has_removed:
            return total


def check_unambiguous(database: Database) -> None:
    """Refuse to remove anything while the project also has a second history, which would keep the text."""
    if database.passed_over:
        raise InputError(f"There are two histories here, so nothing is removed. {database.passed_over}")


@dataclass(kw_only=True)
class _Progress:
    """What the committed transactions of one removal have done."""

    is_by_node: bool  # The user named the nodes, and no age, run or size.
    scopes: list[RemovalScope] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    stale_node_files: list[str] = field(default_factory=list)
    continuing_ids: set[str] = field(default_factory=set)  # Of calls in flight that repeat what was removed.
    needs_scrub: bool = False


def _carry_out(database: Database, select: Selector, dry_run: bool, *, is_by_node: bool = False) -> Removal:
    check_unambiguous(database)
    progress = _Progress(is_by_node=is_by_node)
    if dry_run or not database.exists:  # Writing would create the store.
        with database.read() as connection:
            scope = scope_of(connection, select)
            progress.scopes.append(scope)
            progress.notes.extend(notes_on(connection, scope))
        progress.continuing_ids = leftovers.continuing_in_flight(database.folder, _node_ids([scope]))
    else:
        _store_spool(database)
        try:
            _remove(database, select, progress)
        except DiskFullError:
            _remove_in_portions(database, select, progress)
        _clean_up(database, progress)
    if not dry_run:
        with _noting_failure("Looking for half-written files", progress.notes):
            progress.notes.extend(leftovers.remove_abandoned_files(database.folder))

    notes = progress.notes
    for path in _files_made_from(database.folder, _node_ids(progress.scopes)):
        notes.append(f"{path} was made from this history, and has its own copy of the text.")
    if any(scope.has_work for scope in progress.scopes):
        notes.extend(leftovers.notes_on_kept_files(database.folder))
    if progress.continuing_ids:
        notes.append(
            "Calls in flight repeat the text, and are recorded with it. Remove these nodes too once they have ended: "
            f"{', '.join(sorted(progress.continuing_ids))}."
        )
    return Removal(
        dry_run=dry_run,
        nodes=sum(len(scope.node_seqs) for scope in progress.scopes),
        attempts=sum(len(scope.attempts) for scope in progress.scopes),
        runs=sum(len(scope.run_ids) for scope in progress.scopes),
        other_calls=sum(len(scope.other_call_ids) for scope in progress.scopes),
        inputs=sum(scope.inputs for scope in progress.scopes),
        workspaces=sum(scope.workspaces for scope in progress.scopes),
        kept=sum(scope.kept for scope in progress.scopes),
        notes=list(dict.fromkeys(notes)),
    )


def _store_spool(database: Database) -> None:
    """Store the calls that wait, so that the removal sees them. On a full disk they go on waiting."""
    with suppress(StoreError, OSError):
        spool.drain(database, on_damaged=lambda problem: None)  # The notes name the files that were set aside.


def _remove(database: Database, select: Selector, progress: _Progress) -> None:
    """Remove what is selected, in one transaction."""
    stale_node_files = []
    with database.write() as connection:
        scope = scope_of(connection, select)
        notes = notes_on(connection, scope)
        progress.continuing_ids |= leftovers.continuing_in_flight(database.folder, _node_ids([scope]))
        expired_parts = staged_parts.remove_expired(connection, now_us())
        has_work = scope.has_work or bool(expired_parts or get_fact(connection, _UNSCRUBBED))
        if has_work:
            removal.overwrite_deleted(connection)
            record_removal(connection, scope, is_by_node=progress.is_by_node)
            if scope.attempts:
                stale_node_files = erase(connection, database.folder, scope.attempts, scope.node_seqs)
            run_data.remove_other_calls(connection, scope.other_call_ids)
            _remove_runs(connection, database.folder, scope.run_ids)
            set_fact(connection, _UNSCRUBBED, "1")
            note_removal(connection)
    progress.scopes.append(scope)
    progress.notes.extend(notes)
    progress.stale_node_files.extend(stale_node_files)
    progress.needs_scrub |= has_work


def _remove_in_portions(database: Database, select: Selector, progress: _Progress) -> None:
    """Remove children before their parents, in transactions whose log the disk has room for."""
    assert isinstance(database.engine, Sqlite)
    database.engine.empty_log(_LOG_PATIENCE_S)
    with database.read() as connection:
        plan = plan_with_probes(connection, list(removal.outlines(connection)), select)
    waiting = sorted(plan.attempts, key=lambda attempt: attempt.node_seq, reverse=True)
    size = max(1, len(waiting) // 2)
    while waiting:
        seqs = {attempt.seq for attempt in waiting[:size]}
        portion = partial(selection.select_portion, seqs=seqs, spared_run_ids=plan.spared_run_ids)
        try:
            _remove(database, portion, progress)
        except DiskFullError:
            if size == 1:
                break
            size //= 2
        else:
            waiting = waiting[size:]
        finally:
            with suppress(StoreError):
                database.engine.empty_log(_LOG_PATIENCE_S)
    if waiting:
        removed = sum(len(scope.attempts) for scope in progress.scopes)
        if progress.needs_scrub:
            _clean_up(database, progress)
        raise DiskFullError(
            f"Removing needs some free space, and the disk of {database.engine.name} has too little. "
            f"Of {len(plan.attempts):,} attempts, {removed:,} were removed. Free some space, and remove the rest."
        )
    _remove(database, lambda _connection, _stored: replace(plan, attempts=[]), progress)  # All but the attempts.


def _clean_up(database: Database, progress: _Progress) -> None:
    """Do what follows the commit."""
    with _noting_failure("Looking for runs that stay", progress.notes), database.read() as connection:
        asked_run_ids = {run_id for scope in progress.scopes for run_id in scope.asked_run_ids}
        progress.notes.extend(notes_on_staying_runs(connection, asked_run_ids))
    if progress.needs_scrub:
        _scrub(database, progress.notes)
        with _noting_failure("Writing the node files again", progress.notes):
            exporting.mirror(database, progress.stale_node_files)
    if node_ids := _node_ids(progress.scopes):
        with _noting_failure("Looking for calls in flight", progress.notes):
            progress.continuing_ids |= leftovers.continuing_since(database, node_ids)


@contextmanager
def _noting_failure(step: str, notes: list[str]) -> Iterator[None]:
    try:
        yield
    except (ForkMindError, OSError) as error:
        notes.append(f"{step} failed, which undoes nothing. {error}")


def _node_ids(scopes: list[RemovalScope]) -> set[str]:
    """The ids of the nodes that go."""
    return {attempt.node_id for scope in scopes for attempt in scope.attempts if attempt.node_seq in scope.node_seqs}


def _remove_runs(connection: Connection, folder: Path, run_ids: set[str]) -> None:
    removal.remove_runs(connection, run_ids)
    run_data.remove_of_runs(connection, run_ids)
    for run_id in run_ids:
        (folder / "runs" / f"{run_id}.json").unlink(missing_ok=True)


def _scrub(database: Database, notes: list[str]) -> None:
    """Delete unused file contents, and rewrite the database's files.

    If text may remain, note that, and on SQLite leave it for the next removal.
    """
    with _noting_failure("Clearing the text from the database's free space", notes):
        remove_unused_contents(database)
        warning = database.engine.scrub()
        if warning:
            notes.append(warning)
        if warning is None or database.is_remote:
            with database.write() as connection:
                set_fact(connection, _UNSCRUBBED, "")


def _files_made_from(folder: Path, node_ids: set[str]) -> Iterator[Path]:
    """Yield the pinned tests and live results that name any of these nodes."""
    if not node_ids:
        return
    for pattern in _FILES_WITH_COPIES:
        for path in folder.glob(pattern):
            try:
                text = read_text(path)
            except InputError:
                continue
            quoted_ids = re.findall(r'"([\w-]{8,64})"', text)
            if node_ids.intersection(quoted_ids):
                yield path
