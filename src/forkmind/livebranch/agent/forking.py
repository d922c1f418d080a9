"""Where snapshots and children are forked.

1. `fork_snapshot` forks the agent. The parent returns at once, and the fork is the snapshot.
2. The snapshot lets go of the outside world, in `_disconnect`.
3. The snapshot waits in `_fork_children`, and forks a child for each order from the supervisor.
4. Each child connects again, in `_become_child`, and returns from `fork_snapshot` into the agent's code.

The order of the steps within each of these matters.
"""

import gc
import json
import os
import select
import signal
import socket
import sys
import traceback
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from forkmind.livebranch.agent import child_setup, databases, descriptors, heap, loops, threads
from forkmind.livebranch.agent.databases import SqliteConnection
from forkmind.livebranch.agent.descriptors import Descriptor, SharedMapping
from forkmind.livebranch.agent.link import NOT_STARTED, Link, Order

_REAP_EVERY_S = 0.02
_SETUP_FAILED = 70  # The exit code of a snapshot or a child that fails before the agent's code goes on.


@dataclass(kw_only=True)
class Inventory:
    """What a fork would get wrong, noted just before it."""

    thread_pools: list[Any]
    running_loop: Any
    descriptors: list[Descriptor]
    connections: list[SqliteConnection]
    sqlite_descriptors: set[int]  # The numbers of those that belong to the connections.
    cwd: str

    @staticmethod
    def take(ignore_threads: list[str], patience_s: float) -> "Inventory":
        """Look over this process. Raises BranchError where forking is unsafe."""
        running_loop = loops.running_loop()
        thread_pools = threads.wait_for_idle_pools(ignore_threads, patience_s)
        heap.flush((sys.stdout, sys.stderr))
        open_descriptors = descriptors.survey(child_setup.proxy_ports())
        connections, sqlite_descriptors = databases.survey(open_descriptors)
        return Inventory(
            thread_pools=thread_pools,
            running_loop=running_loop,
            descriptors=open_descriptors,
            connections=connections,
            sqlite_descriptors=sqlite_descriptors,
            cwd=os.getcwd(),  # noqa: PTH109
        )

    def database_paths(self) -> list[str]:
        """Return the files of the open SQLite databases."""
        return sorted({path for connection in self.connections for path in connection.real_paths()})

    def descriptors_outside_sqlite(self) -> list[Descriptor]:
        return [descriptor for descriptor in self.descriptors if descriptor.number not in self.sqlite_descriptors]


def fork_snapshot(link: Link, snapshot: str, workspace: str | None, inventory: Inventory) -> int:
    """Fork a snapshot. Return its process id in the caller, and 0 in each child that is ever forked from it."""
    unlinked_copies = {
        descriptor.number: descriptors.private_copy(descriptor.number)
        for descriptor in inventory.descriptors
        if descriptor.kind == "unlinked"
    }
    with ExitStack() as closed_in_parent:
        for copy in unlinked_copies.values():
            closed_in_parent.callback(os.close, copy)
        # Made before the fork, so that the supervisor sees it close however early the snapshot dies.
        channel = closed_in_parent.enter_context(link.send("frozen", snapshot=snapshot))
        pid = os.fork()
        if pid:
            return pid
        closed_in_parent.pop_all()
    try:
        # From here on, this is the snapshot.
        gc.freeze()  # Collecting would write to every page, and so copy the heap.
        signal_mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        os.setsid()
        _disconnect(inventory, workspace, unlinked_copies)
        poller_count = sum(descriptor.kind == "poller" for descriptor in inventory.descriptors)
        open_loops = loops.open_loops(inventory.running_loop, poller_count)
        mappings = descriptors.shared_mappings()
        on_child_exit = signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        order = _fork_children(channel)

        # From here on, this is a child.
        signal.signal(signal.SIGCHLD, on_child_exit)
        _become_child(link, order, inventory, mappings)
        loops.renew(open_loops, inventory.running_loop)
        signal.pthread_sigmask(signal.SIG_SETMASK, signal_mask)
    except BaseException:
        traceback.print_exc()
        heap.flush([sys.stderr])
        os._exit(_SETUP_FAILED)
    return 0


def _disconnect(inventory: Inventory, workspace: str | None, unlinked_copies: dict[int, int]) -> None:
    """Cut the snapshot off from all that it shares with its parent: descriptors, databases, threads and finalizers."""
    descriptors.disconnect(inventory.descriptors, unlinked_copies)
    null = os.open(os.devnull, os.O_RDWR)
    for number in (0, 1, 2):
        os.dup2(null, number)
    os.close(null)
    databases.close(inventory.connections)
    threads.reset_pools(inventory.thread_pools)
    writable = [descriptor for descriptor in inventory.descriptors_outside_sqlite() if descriptor.writes]
    writers = heap.instances_of(*heap.WRITERS) if writable else []
    # A buffer for a workspace file stays, and goes to the child's own copy.
    _drop_buffers(writers, [descriptor for descriptor in writable if _is_shared_file(descriptor, workspace)])
    heap.disown_finalizers(writers)
    gc.freeze()


def _is_shared_file(descriptor: Descriptor, workspace: str | None) -> bool:
    """Return whether this is a file of which a child gets no copy."""
    if descriptor.kind != "file":
        return False
    return not workspace or not Path(descriptor.path).is_relative_to(workspace)


def _drop_buffers(writers: list[Any], shared_files: list[Descriptor]) -> None:
    """Empty the buffers for shared files without writing them. The parent writes them, and children must not too."""
    numbers = {descriptor.number for descriptor in shared_files}
    with descriptors.discarding(shared_files):
        for writer in writers:
            with suppress(ValueError, OSError):
                if writer.fileno() in numbers:
                    heap.flush([writer])


def _fork_children(channel: socket.socket) -> Order:
    """Fork a child for each order from the supervisor. This returns only in a child, with that child's order.

    The snapshot stays here until the supervisor closes the channel. Then it kills its children and exits.
    """
    partial_line = b""
    children: dict[int, str] = {}  # Each running child's id, by its process id.
    poller = select.poll()
    poller.register(channel, select.POLLIN)
    with suppress(OSError):
        while True:
            timeout_ms = _REAP_EVERY_S * 1000 if children else None
            if poller.poll(timeout_ms):
                chunk = channel.recv(1 << 16)
                if not chunk:
                    break
                *lines, partial_line = (partial_line + chunk).split(b"\n")
                for line in lines:
                    order: Order = json.loads(line)
                    try:
                        pid = os.fork()
                    except OSError:  # Out of memory or of processes.
                        _report_end(channel, order["id"], NOT_STARTED)
                        continue
                    if pid == 0:
                        channel.close()
                        return order
                    children[pid] = order["id"]
            _reap_children(channel, children)
    _kill_children(children)
    os._exit(0)


def _reap_children(channel: socket.socket, children: dict[int, str]) -> None:
    """Report the children that have ended, and forget them."""
    while children:
        pid, wait_status = os.waitpid(-1, os.WNOHANG)
        if not pid:
            return
        _report_end(channel, children.pop(pid), os.waitstatus_to_exitcode(wait_status))


def _report_end(channel: socket.socket, child_id: str, status: int) -> None:
    channel.sendall(json.dumps([child_id, status]).encode() + b"\n")


def _kill_children(children: dict[int, str]) -> None:
    for pid in children:
        with suppress(OSError):
            os.killpg(pid, signal.SIGKILL)
        with suppress(OSError):  # A new child has no process group of its own yet.
            os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)


def _become_child(link: Link, order: Order, inventory: Inventory, mappings: list[SharedMapping]) -> None:
    """Connect a new child to the outside world, through files, databases and a port of its own."""
    os.setsid()
    child_setup.redirect_output(order)
    with suppress(AttributeError, ValueError):
        sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    relocate = child_setup.enter_workspace(link, order, inventory.cwd)
    descriptors.reopen(inventory.descriptors_outside_sqlite(), relocate)
    descriptors.remap(mappings, relocate)

    def own_database(path: str) -> str:
        real_path = os.path.realpath(path)
        return relocate(real_path) or order["databases"][real_path]

    databases.reconnect(inventory.connections, own_database)
    child_setup.use_own_port(order)
