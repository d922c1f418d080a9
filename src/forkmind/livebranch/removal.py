"""Killing agents, and removing children, snapshots or a whole process tree.

`keep_copies` says whether the copies of changed files stay in the results folder, for `live diff` and `live keep`.
"""

import asyncio
import os
import signal
from contextlib import suppress
from pathlib import Path

from forkmind.livebranch import results
from forkmind.livebranch.agent.link import RUN
from forkmind.livebranch.members import Agent, Snapshot
from forkmind.livebranch.process_tree import ProcessTree
from forkmind.livebranch.processes import belongs_to, descendants, kill_all, kill_marked
from forkmind.livebranch.waiting import wait_for_all
from forkmind.timetravel.restore.folders import remove_tree

_GRACE_S = 2


async def kill_agents(tree: ProcessTree, agents: list[Agent]) -> None:
    """End agents with SIGTERM, and then with SIGKILL. The processes of their tools go with them."""
    for agent in agents:
        if not agent.ended.is_set():
            agent.killed = True
        if agent.is_child and not agent.pid:  # It will not be started, or is refused when it reports.
            tree.mark_ended(agent, -signal.SIGKILL)
    await _note_tools(tree, agents)
    for signal_number in (signal.SIGTERM, signal.SIGKILL):
        for agent in agents:
            _send_signal(agent, signal_number)
        await wait_for_all(*(agent.ended for agent in agents), timeout_s=_GRACE_S)
    for agent in agents:
        tree.mark_ended(agent, -signal.SIGKILL)
    await kill_tools(tree, agents)


async def _note_tools(tree: ProcessTree, agents: list[Agent]) -> None:
    """List what runs below each agent. Once it has died, nothing leads to a tool with an environment of its own."""
    running = {agent.pid: agent for agent in agents if agent.pid and not agent.ended.is_set()}
    if not running:
        return
    tools_by_pid = await asyncio.to_thread(descendants, running)
    branch_pids = _pids_of_branches(tree, but_for=agents)
    for pid, agent in running.items():
        agent.tools += [tool for tool in tools_by_pid[pid] if not belongs_to(tool, branch_pids, below=pid)]


async def kill_tools(tree: ProcessTree, agents: list[Agent]) -> None:
    """Kill the processes that these agents have started, but not their snapshots or what came of those."""
    await asyncio.to_thread(kill_all, [tool for agent in agents for tool in agent.tools])
    child_runs = [agent.run.id for agent in agents if agent.is_child]
    if child_runs:
        await asyncio.to_thread(kill_marked, RUN, *child_runs)
    # To the system, a fork has the environment that its program began with. So branches bear the source's mark too.
    if tree.source in agents and tree.source.pid:
        branch_pids = _pids_of_branches(tree, but_for=agents)
        await asyncio.to_thread(kill_marked, RUN, tree.source.run.id, sparing=branch_pids)


def _pids_of_branches(tree: ProcessTree, but_for: list[Agent]) -> set[int]:
    """Return the process ids of the snapshots and the children."""
    children = {agent for agent in tree.agents.values() if agent.is_child}.difference(but_for)
    pids = [child.pid for child in children] + [snapshot.pid for snapshot in tree.snapshots.values()]
    return {pid for pid in pids if pid}


def _send_signal(agent: Agent, signal_number: int) -> None:
    if not agent.pid or agent.ended.is_set():
        return
    with suppress(OSError):
        if agent.is_child:  # Each child leads a process group of its own.
            os.killpg(agent.pid, signal_number)
        else:
            os.kill(agent.pid, signal_number)


async def remove_children(tree: ProcessTree, children: list[Agent], keep_copies: bool) -> None:
    """Kill and remove children, with the snapshots that were taken of them. Their results are written first."""
    await kill_agents(tree, children)
    await tree.temp_folder.finish_copies()
    await _remove_snapshots_of(tree, children, keep_copies)
    parent_snapshots = {child.snapshot for child in children if child.snapshot}
    for snapshot in parent_snapshots:
        await tree.save_results_or_warn(snapshot)
    async with tree.results_lock:
        for child in children:
            await _remove_child(tree, child, keep_copies)
        if keep_copies:
            return
        childless = [snapshot for snapshot in parent_snapshots if not snapshot.children]
        for snapshot in childless:
            for name in results.COPY_FOLDERS:
                await _remove_folder(snapshot.results / name)


async def _remove_child(tree: ProcessTree, child: Agent, keep_copies: bool) -> None:
    was_in_tree = tree.agents.pop(child.run.id, None) is not None
    if not was_in_tree or child.snapshot is None:
        return
    child.snapshot.children.remove(child)
    if child.workspace:
        child.workspace.release()
    await _remove_folder(child.folder)
    if not keep_copies:
        await _remove_folder(child.snapshot.results / "files" / child.name)


async def remove_snapshot(tree: ProcessTree, snapshot: Snapshot, keep_copies: bool) -> None:
    """Remove a snapshot with its children, and end its process."""
    await remove_children(tree, list(snapshot.children), keep_copies)
    tree.snapshots.pop(snapshot.id, None)
    if snapshot.orders:
        snapshot.orders.write_eof()
        await wait_for_all(snapshot.gone, timeout_s=_GRACE_S)
    await _remove_folder(snapshot.folder)


async def _remove_snapshots_of(tree: ProcessTree, sources: list[Agent], keep_copies: bool) -> None:
    snapshots = [snapshot for snapshot in tree.snapshots.values() if snapshot.source in sources]
    for snapshot in snapshots:
        await remove_snapshot(tree, snapshot, keep_copies)


async def close_tree(tree: ProcessTree, keep_copies: bool) -> None:
    """Remove every snapshot and child, and the temporary folder. The source agent is not killed."""
    tree.temp_folder.refuse_new_work()
    await tree.temp_folder.finish_copies()
    await _remove_snapshots_of(tree, [tree.source], keep_copies)
    tree.cancel_background_work()
    await tree.temp_folder.remove()


async def _remove_folder(folder: Path) -> None:
    await asyncio.to_thread(remove_tree, folder)
