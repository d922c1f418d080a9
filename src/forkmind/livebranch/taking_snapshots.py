"""The supervisor's part in taking a snapshot: it copies the agent's files. The agent then forks by itself."""

import secrets
import time
from pathlib import Path

from forkmind.errors import InputError
from forkmind.livebranch import results, workspaces
from forkmind.livebranch.agent.link import BranchError
from forkmind.livebranch.members import Agent, Snapshot, Workspace
from forkmind.livebranch.process_tree import ProcessTree
from forkmind.timetravel.restore.folders import remove_tree


async def add_snapshot(tree: ProcessTree, agent: Agent, workspace_path: str | None, databases: list[str]) -> Snapshot:
    """Copy an agent's workspace and SQLite databases, and add a snapshot of it to the tree.

    The agent is paused meanwhile, so whatever can wait is left until after it has its answer.
    """
    workspace = _choose_workspace(agent, workspace_path)
    if workspace:
        _check_workspace(tree, agent, workspace)
        databases = [path for path in databases if not Path(path).is_relative_to(workspace.path)]
    snapshot_id = secrets.token_hex(4)
    snapshot = Snapshot(
        id=snapshot_id,
        source=agent,
        node=agent.last_node,
        steps=agent.steps,
        folder=tree.temp_folder.path / snapshot_id,
        results=results.results_folder(tree.settings.store_dir) / snapshot_id,
        workspace=workspace,
        databases=databases,
    )
    if workspace or databases:
        started = time.perf_counter()
        try:
            tree.temp_folder.open()
            await tree.temp_folder.run_copy(_copy_files, snapshot, tree.settings.store_dir)
        except OSError as error:
            remove_tree(snapshot.folder)
            raise BranchError(
                f"Cannot copy the workspace: {error}. Check its permissions, and the space in TMPDIR."
            ) from error
        snapshot.copy_ms = round((time.perf_counter() - started) * 1000, 2)
    tree.snapshots[snapshot_id] = snapshot
    return snapshot


def _choose_workspace(agent: Agent, workspace_path: str | None) -> Workspace | None:
    """Return the workspace that the agent named, or else the one that it already has."""
    if workspace_path is None:
        return agent.workspace
    path = Path(workspace_path)
    if agent.workspace and path.is_relative_to(agent.workspace.path):
        return agent.workspace.subfolder(path)
    return Workspace.real_folder(path)


def _check_workspace(tree: ProcessTree, agent: Agent, workspace: Workspace) -> None:
    path = workspace.path
    if not workspace.view.is_dir():
        raise InputError(f"The workspace {path} is not a folder. Make it first, or name another.")
    holds_copies = tree.temp_folder.path.is_relative_to(path)
    if agent.is_child and agent.workspace and agent.workspace.path.parent.is_relative_to(path):
        holds_copies = True
    if holds_copies:
        raise InputError(
            f"The workspace {path} holds ForkMind's temporary folder, or this child's own workspace. "
            "Name a smaller one, or set TMPDIR to a folder outside it."
        )


def _copy_files(snapshot: Snapshot, store: Path) -> None:
    snapshot.folder.mkdir()
    if snapshot.workspace:
        workspaces.copy_tree(snapshot.workspace.view, snapshot.base, store, snapshot.workspace.path)
    for number, path in enumerate(snapshot.databases):
        workspaces.copy_database(Path(path), snapshot.folder / f"{number}.db")
