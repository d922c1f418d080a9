"""The supervisor's part in starting a child. The fork itself happens in the snapshot, in `agent/forking.py`.

1. `add_children` enters the children in the tree.
2. `send_orders` prepares each one's folder, run and port, and sends the snapshot an order to fork it.
3. `admit_child` answers the new process when it reports, and gives it its workspace.
"""

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from forkmind.capture.launch.embedded_proxy import new_run
from forkmind.errors import ForkMindError
from forkmind.livebranch import workspaces
from forkmind.livebranch.agent.link import NOT_STARTED, BranchError, Order
from forkmind.livebranch.members import Agent, Snapshot, Workspace
from forkmind.livebranch.names import check_child_names
from forkmind.livebranch.process_tree import ProcessTree
from forkmind.livebranch.waiting import wait_for_all
from forkmind.offload.hook import offload_hooks

_FREEZE_PATIENCE_S = 120


def add_children(tree: ProcessTree, snapshot: Snapshot, hints: Mapping[str, str | None]) -> list[Agent]:
    """Add a child for each name in `hints`. They exist from here on, though their processes do not yet."""
    check_child_names(hints, taken=[child.name for child in snapshot.children])
    children = [_new_child(snapshot, name, hint) for name, hint in hints.items()]
    snapshot.children += children
    for child in children:
        tree.agents[child.run.id] = child
    return children


def _new_child(snapshot: Snapshot, name: str, hint: str | None) -> Agent:
    source = snapshot.source
    run_name = None if name == "last" else name  # As a ref, `last` means the latest run.
    run = new_run(run_name, source.run.command, source.run.cwd)
    run.provider = source.run.provider
    run.upstream = source.run.upstream
    run.branch_of = source.run.id
    run.offload = source.run.offload
    run.redirects_native_clients = source.run.redirects_native_clients
    return Agent(
        run=run,
        name=name,
        database=source.database,
        folder=snapshot.folder / run.id,
        hint=hint or None,
        snapshot=snapshot,
        last_node=snapshot.node,
    )


async def prepare_order(tree: ProcessTree, child: Agent) -> Order:
    """Make a child's folder, its databases, its run and its port, and return the order that describes them."""
    snapshot = child.snapshot
    assert snapshot
    tree.temp_folder.open()
    child.folder.mkdir(parents=True)
    if snapshot.workspace:
        tree.start_overlay_probe()
    databases = {}
    for number, path in enumerate(snapshot.databases):
        own_copy = child.folder / f"{number}.db"
        await tree.temp_folder.run_copy(workspaces.copy_database, snapshot.folder / own_copy.name, own_copy)
        databases[path] = str(own_copy)
    tree.save_run(child)
    child.hooks += offload_hooks(tree.settings, child.run.offload)
    port = await tree.proxy.add_port(child.run.id, child.hooks)
    child.proxy = port.proxy
    child.close_port = port.close
    return Order(
        id=child.run.id,
        name=child.name,
        hint=child.hint,
        port=port.number,
        url=port.proxy.url,
        folder=str(child.folder),
        databases=databases,
        base=str(snapshot.base),
        workspace=str(snapshot.workspace.path) if snapshot.workspace else None,
        overlay=await tree.overlays_work(),
        offloads=child.run.offload is not None,
    )


async def send_orders(tree: ProcessTree, snapshot: Snapshot, children: list[Agent]) -> None:
    """Tell the snapshot to fork each child. One that cannot be started ends, with the reason in its log."""
    await wait_for_all(snapshot.paused, snapshot.frozen, timeout_s=_FREEZE_PATIENCE_S)
    for child in children:
        if child.ended.is_set():
            continue
        try:
            await _send_order(tree, snapshot, child)
        except (ForkMindError, OSError) as error:
            with suppress(OSError):
                child.log_file.write_text(f"forkmind: This child did not start. {error}\n")
            tree.mark_ended(child, NOT_STARTED)


async def _send_order(tree: ProcessTree, snapshot: Snapshot, child: Agent) -> None:
    order = await prepare_order(tree, child)
    if child.ended.is_set():  # It was killed meanwhile.
        child.close_port()
        return
    if snapshot.orders is None:
        raise BranchError("Its snapshot's process has ended. Take another snapshot.")
    snapshot.orders.write(json.dumps(order).encode() + b"\n")


async def admit_child(tree: ProcessTree, child: Agent, pid: int, mounted: bool) -> str | None:
    """Note that a child's process runs, and return the path of its workspace.

    `mounted` says that the child has mounted an overlay. Otherwise it gets a plain copy.
    """
    snapshot = child.snapshot
    assert snapshot
    if child.ended.is_set():
        raise BranchError("This child was killed before it started.")
    child.pid = pid
    if snapshot.workspace and mounted:
        child.workspace = _hold_overlay(snapshot, snapshot.workspace, pid)
    elif snapshot.workspace:
        child.workspace = await _copy_workspace(tree, snapshot, snapshot.workspace, child)
    if child.killed or child.ended.is_set():
        raise BranchError("This child was killed while it started.")
    child.state = "running"
    child.started.set()
    return child.describe().workspace


def _hold_overlay(snapshot: Snapshot, source: Workspace, pid: int) -> Workspace:
    """Open the child's mount and its namespaces, so that they outlive its process."""
    mount = os.open(f"/proc/{pid}/root{source.path}", os.O_RDONLY)
    user_namespace = os.open(f"/proc/{pid}/ns/user", os.O_RDONLY)
    mount_namespace = os.open(f"/proc/{pid}/ns/mnt", os.O_RDONLY)
    return Workspace(
        path=source.path,
        view=Path(f"/proc/self/fd/{mount}"),
        origin=source.origin,
        baseline=snapshot.baseline,
        kind="overlay",
        descriptors=[mount, user_namespace, mount_namespace],
    )


async def _copy_workspace(tree: ProcessTree, snapshot: Snapshot, source: Workspace, child: Agent) -> Workspace:
    copy = child.path_for_copy_of(source)
    await tree.temp_folder.run_copy(workspaces.copy_tree, snapshot.base, copy, tree.settings.store_dir, source.path)
    return Workspace(path=copy, view=copy, origin=source.origin, baseline=snapshot.baseline, kind="copy")
