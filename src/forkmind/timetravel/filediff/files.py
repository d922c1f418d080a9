"""The files that a step or a run changed, and those in which two runs' results differ, each with its diff."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from forkmind.errors import InputError
from forkmind.history.models import Model, Page
from forkmind.history.paging import DEFAULT_LIMIT, page_of
from forkmind.history.read.excerpts import as_text
from forkmind.history.read.node_or_run import RUN_PREFIX, node_or_run
from forkmind.history.read.run_details import shown_path
from forkmind.history.read.runs import find_run
from forkmind.history.records import AttemptMeta, RunRecord, decode_record
from forkmind.history.workspace.contents import read_content
from forkmind.history.workspace.reading import PathChange, compare_trees, read_workspace
from forkmind.history.workspace.records import Entry
from forkmind.store.database import Connection, Database

_MAX_DIFFED_BYTES = 1 << 20
_MAX_DIFFED_LINES = 50_000
_SHORT_PATCH_CHARACTERS = 20_000

Patches = Literal["none", "short", "full"]


class ChangedFile(Model, frozen=True, kw_only=True):
    """A file or a link that differs. A size is null on the side that lacks the file.

    `patch` is the hunks of a unified diff. `notes` say what it cannot show, or why there is none.
    """

    path: str
    op: Literal["added", "changed", "removed"]
    bytes_before: int | None
    bytes_after: int | None
    patch: str | None
    notes: list[str]


class ChangedFiles(Model, frozen=True, kw_only=True):
    """A page of changed files, by path. `total` counts those of all pages."""

    items: list[ChangedFile]
    total: int
    next_cursor: str | None
    notes: list[str]


@dataclass(frozen=True, kw_only=True)
class FileSelection:
    """Which of the changed files to give, and how much of their diffs. Without a limit, it is all of them."""

    patches: Patches = "short"
    limit: int | None = DEFAULT_LIMIT
    cursor: str | None = None


def changed_files(
    database: Database, ref: str, selection: FileSelection, against: str | None = None
) -> ChangedFiles | None:
    """The files that a step or a run changed, or None if its workspace was not recorded.

    With `against`, both are runs, and the changes lead from the result of `ref` to that of `against`.
    """
    if selection.patches not in ("none", "short", "full"):
        raise InputError(f"{selection.patches!r} does not say how much of a diff to give. Use none, short or full.")
    with database.read() as connection:
        if against is not None:
            first, second = [find_run(connection, name.removeprefix(RUN_PREFIX)) for name in (ref, against)]
            return differing_files(connection, first, second, selection)
        found = node_or_run(connection, ref)
        if isinstance(found, RunRecord):
            return _files_of_run(connection, found, selection)
        meta = decode_record(found.attempt.sending, AttemptMeta)
        return files_of_step(connection, meta.run, meta.step, selection)


def files_of_step(
    connection: Connection, run_id: str | None, step: int | None, selection: FileSelection
) -> ChangedFiles | None:
    """What changed once this step's call had begun, and before the next had."""
    if run_id is None or step is None:
        return None
    workspace = read_workspace(connection, run_id)
    if workspace is None:
        return None
    return _selected(connection, workspace.changes_by_step().get(step, []), selection, notes=[])


def differing_files(
    connection: Connection, first: RunRecord, second: RunRecord, selection: FileSelection
) -> ChangedFiles | None:
    """How the workspaces differ at the two runs' ends, or None unless both were recorded."""
    workspace_a = read_workspace(connection, first.id)
    workspace_b = read_workspace(connection, second.id)
    if workspace_a is None or workspace_b is None:
        return None
    sides = ((first, workspace_a), (second, workspace_b))
    notes = [_no_end_note(run) for run, workspace in sides if not workspace.is_complete]
    changes = compare_trees(workspace_a.tree_at_end(connection), workspace_b.tree_at_end(connection))
    return _selected(connection, changes, selection, notes)


def _files_of_run(connection: Connection, run: RunRecord, selection: FileSelection) -> ChangedFiles | None:
    workspace = read_workspace(connection, run.id)
    if workspace is None:
        return None
    notes = [] if workspace.is_complete else [_no_end_note(run)]
    return _selected(connection, workspace.changes(), selection, notes)


def _no_end_note(run: RunRecord) -> str:
    return f"The end of run {run.id} is not recorded, so its files are those of its last snapshot."


def _selected(
    connection: Connection, changes: Sequence[PathChange], selection: FileSelection, notes: list[str]
) -> ChangedFiles:
    of_files = [change for change in changes if change.status]
    page = Page(of_files, None) if selection.limit is None else page_of(of_files, selection.limit, selection.cursor)
    items = [_changed_file(connection, change, selection.patches) for change in page.items]
    return ChangedFiles(items=items, total=len(of_files), next_cursor=page.next_cursor, notes=notes)


def _changed_file(connection: Connection, change: PathChange, patches: Patches) -> ChangedFile:
    before = _if_it_has_content(change.before)
    after = _if_it_has_content(change.after)
    patch = None
    notes = _notes_on_kind_and_mode(before, after)
    if patches != "none":
        patch, note = _patch_and_note(connection, before, after, patches)
        if note:
            notes.append(note)
    op: Literal["added", "changed", "removed"] = "changed"
    if before is None:
        op = "added"
    elif after is None:
        op = "removed"
    return ChangedFile(
        path=shown_path(change.path),
        op=op,
        bytes_before=before.size if before else None,
        bytes_after=after.size if after else None,
        patch=patch,
        notes=notes,
    )


def _if_it_has_content(entry: Entry | None) -> Entry | None:
    """A folder that a file replaced, or the reverse, counts as no file."""
    return entry if entry and entry.digest else None


def _notes_on_kind_and_mode(before: Entry | None, after: Entry | None) -> list[str]:
    if before and after and before.kind != after.kind:
        return [f"It was a {before.kind}, and is a {after.kind}."]
    if any(entry and entry.kind == "link" for entry in (before, after)):
        return ["It is a symbolic link."]
    if before and after and before.mode != after.mode:
        return [f"Its mode went from {before.mode:o} to {after.mode:o}."]
    return []


def _patch_and_note(
    connection: Connection, before: Entry | None, after: Entry | None, patches: Patches
) -> tuple[str | None, str | None]:
    """The diff if there is one, and a sentence on what it leaves out."""
    from forkmind.timetravel.filediff.patches import unified_patch  # Slow to import, and a list of names needs none.

    if before and after and before.digest == after.digest:
        return None, None
    if any(entry and entry.size > _MAX_DIFFED_BYTES for entry in (before, after)):
        return None, f"It is over {_MAX_DIFFED_BYTES >> 20} MiB, so its text is not compared."
    old = _text_of(connection, before)
    new = _text_of(connection, after)
    if old is None or new is None:
        return None, "It is binary."
    if max(old.count("\n"), new.count("\n")) > _MAX_DIFFED_LINES:
        return None, f"It has over {_MAX_DIFFED_LINES:,} lines, so its text is not compared."
    if not old and not new:
        return None, "It is empty."
    patch = unified_patch(old, new)
    if patches == "short" and len(patch) > _SHORT_PATCH_CHARACTERS:
        note = f"The diff is cut at {_SHORT_PATCH_CHARACTERS:,} of its {len(patch):,} characters."
        return patch[:_SHORT_PATCH_CHARACTERS], note
    if old != new and old.replace("\r\n", "\n") == new.replace("\r\n", "\n"):
        return patch, "Only its line ends differ."
    return patch, None


def _text_of(connection: Connection, entry: Entry | None) -> str | None:
    if entry is None or entry.digest is None:
        return ""
    text = as_text(read_content(connection, entry.digest))
    return f"{text}\n" if entry.kind == "link" else text
