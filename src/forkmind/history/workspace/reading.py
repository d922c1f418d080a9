"""Reads a run's workspace: how it was at the start, after a step and at the end, and what each step changed.

A run may have been imported, so whoever writes these paths to a disk must check them first.
"""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from forkmind.history.workspace.contents import read_listing
from forkmind.history.workspace.records import Delta, Entry, Repository, Start, StoredChange, Tree, decode_snapshot
from forkmind.store import workspaces
from forkmind.store.database import Connection


@dataclass(frozen=True, kw_only=True)
class PathChange:
    """How one path differs between two moments. A side is None if nothing was at the path."""

    path: str  # As `os.fsdecode` gives it, so it may hold lone surrogates.
    before: Entry | None
    after: Entry | None

    @property
    def status(self) -> Literal["added", "modified", "deleted"] | None:
        """What a user would say happened to a file or a link.

        It is None for a folder, for a path that is not stored, and when only the time changed.
        """
        if any(side and side.kind == "omitted" for side in (self.before, self.after)):
            return None
        old = _without_time(self.before)
        new = _without_time(self.after)
        if old == new:
            return None
        if old is None:
            return "added"
        return "deleted" if new is None else "modified"


def _without_time(entry: Entry | None) -> tuple[str, int, bytes] | None:
    if entry is None or entry.digest is None:
        return None
    return entry.kind, entry.mode, entry.digest


@dataclass(frozen=True, kw_only=True)
class RunWorkspace:
    """The snapshots of one run. Changes are at hand, and trees are read from the store when asked for."""

    start: Start
    deltas: list[Delta]

    @property
    def root(self) -> str:
        return os.fsdecode(self.start.root)

    @property
    def commit(self) -> str | None:
        """The commit that was checked out at the start."""
        return self.start.repository.commit if self.start.repository else None

    @property
    def is_complete(self) -> bool:
        """Whether the end was recorded. It is not while the program runs, or if ForkMind was killed or gave up."""
        return any(delta.is_end for delta in self.deltas)

    @property
    def repository_at_end(self) -> Repository | None:
        return self.deltas[-1].repository if self.deltas else None

    def changes(self) -> list[PathChange]:
        """All that differs between the start and the end, by path."""
        return _net_changes(self._stored_changes())

    def changes_by_step(self) -> dict[int, list[PathChange]]:
        """The steps that changed something, in order. Step 0 is the time before the first call."""
        by_step: dict[int, list[StoredChange]] = {}
        for change in self._stored_changes():
            by_step.setdefault(change.step, []).append(change)
        net_by_step = {step: _net_changes(by_step[step]) for step in sorted(by_step)}
        return {step: changes for step, changes in net_by_step.items() if changes}

    def changed_files(self) -> list[PathChange]:
        """Those of `changes` that a user would count: the files and links that were added, modified or deleted."""
        return [change for change in self.changes() if change.status]

    def tree_at_start(self, connection: Connection) -> Tree:
        tree, _ = read_listing(connection, self.start)
        return tree

    def tree_after(self, connection: Connection, step: int) -> Tree:
        """The tree once the program had acted on that step's reply."""
        so_far = (change for change in self._stored_changes() if change.step <= step)
        return _changed_tree(self.tree_at_start(connection), _net_changes(so_far))

    def tree_at_end(self, connection: Connection) -> Tree:
        return _changed_tree(self.tree_at_start(connection), self.changes())

    def digests(self, connection: Connection) -> set[bytes]:
        """All the contents that the run refers to, the pages of its listing included."""
        entries: list[Entry | None] = [*self.tree_at_start(connection).values()]
        for change in self._stored_changes():
            entries += [change.before, change.after]
        for repository in (self.start.repository, self.repository_at_end):
            if repository:
                entries += repository.files.values()
        return {entry.digest for entry in entries if entry and entry.digest} | set(self.start.pages)

    def _stored_changes(self) -> list[StoredChange]:
        return [change for delta in self.deltas for change in delta.changes]


def read_workspace(connection: Connection, run_id: str) -> RunWorkspace | None:
    """A run's snapshots, or None if it was recorded without."""
    records = workspaces.snapshots_of_run(connection, run_id)
    return decode_workspace(records) if records else None


def decode_workspace(records: list[bytes]) -> RunWorkspace:
    first, *later = records
    deltas = [decode_snapshot(record, Delta) for record in later]
    return RunWorkspace(start=decode_snapshot(first, Start), deltas=deltas)


def compare_trees(old: Tree, new: Tree) -> list[PathChange]:
    """All that differs between two trees, by path."""
    paths = [path for path, entry in new.items() if old.get(path) != entry]
    paths += [path for path in old if path not in new]
    return [PathChange(path=path, before=old.get(path), after=new.get(path)) for path in sorted(paths)]


def _net_changes(changes: Iterable[StoredChange]) -> list[PathChange]:
    """One change for each path, from its first state to its last."""
    first: dict[bytes, Entry | None] = {}
    last: dict[bytes, Entry | None] = {}
    for change in changes:
        first.setdefault(change.path, change.before)
        last[change.path] = change.after
    paths = [path for path in sorted(first) if first[path] != last[path]]
    return [PathChange(path=os.fsdecode(path), before=first[path], after=last[path]) for path in paths]


def _changed_tree(tree: Tree, changes: list[PathChange]) -> Tree:
    entries = tree | {change.path: change.after for change in changes}
    return {path: entry for path, entry in sorted(entries.items()) if entry}
