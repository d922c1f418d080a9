"""Keeping a control's own work apart from what `live keep` copies over it.

A control works in the real workspace, so its changes are whatever has changed there. Before a child's changes are
copied in, the control's versions of those paths are set aside. They count for as long as the kept versions stay.
"""

from contextlib import suppress
from pathlib import Path

from forkmind.livebranch import workspaces
from forkmind.livebranch.members import Overwritten, Snapshot
from forkmind.livebranch.models import FileChange


def set_aside(snapshot: Snapshot, own_changes: list[FileChange], kept: dict[Path, str | None]) -> None:
    """Note what is about to be kept. `kept` has a fingerprint for each absolute path, or None for one that goes."""
    workspace = snapshot.workspace
    if workspace is None or workspace.view != workspace.origin:  # A child's own copy is never kept into.
        return
    own_by_path = {change.path: change for change in own_changes}
    incoming = {
        str(path.relative_to(workspace.origin)): after
        for path, after in kept.items()
        if workspace.origin in path.parents
    }
    for path in own_by_path.keys() - incoming.keys():
        if any(str(parent) in incoming for parent in Path(path).parents):  # It goes with its folder.
            incoming[path] = None

    already_aside = still_overwritten(snapshot)
    for path, after in incoming.items():
        own_change = own_by_path.get(path)
        if own_change and own_change.after and path not in already_aside:
            with suppress(FileNotFoundError):
                (snapshot.set_aside / path).unlink()
            with suppress(FileNotFoundError):
                workspaces.copy_entry(workspace.view / path, snapshot.set_aside / path)
        snapshot.overwritten[path] = Overwritten(kept=after, own_change=own_change)


def still_overwritten(snapshot: Snapshot) -> dict[str, Overwritten]:
    """Return the kept paths that have not been changed again."""
    workspace = snapshot.workspace
    if workspace is None:
        return {}
    return {
        path: overwritten
        for path, overwritten in list(snapshot.overwritten.items())
        if workspaces.fingerprint(workspace.view, path, workspace.path) == overwritten.kept
    }


def without_kept(snapshot: Snapshot, changes: list[FileChange]) -> list[FileChange]:
    """Turn the changes in the real workspace into those that the control made."""
    overwritten = still_overwritten(snapshot)
    own = [change for change in changes if change.path not in overwritten]
    own += [entry.own_change for entry in overwritten.values() if entry.own_change]
    return sorted(own, key=lambda change: change.path)
