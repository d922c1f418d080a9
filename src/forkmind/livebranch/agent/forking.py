"""The snapshot: a fork that lets go of the outside world, and then only forks children when it is told to."""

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
from forkmind.livebranch.agent.child_setup import Order
from forkmind.livebranch.agent.databases import Connected
from forkmind.livebranch.agent.descriptors import Descriptor
from forkmind.livebranch.agent.link import Link

_REAP_EVERY_S = 0.02


@dataclass
class Inventory:
    """What a fork would get wrong, noted just before it."""

    pools: list[Any]
    loop: Any
    open: list[Descriptor]
    connected: list[Connected]
    database_numbers: set[int]
    cwd: str

    @staticmethod
    def take(ignored: list[str], patience_s: float) -> "Inventory":
        """Raises BranchError where forking is unsafe."""
        loop, pools = loops.running_loop(), threads.idle_workers(ignored, patience_s)
        heap.flush((sys.stdout, sys.stderr))
        found = descriptors.survey(child_setup.proxy_ports())
        return Inventory(pools, loop, found, *databases.survey(found), os.getcwd())  # noqa: PTH109


def freeze(link: Link, snapshot: str, workspace: str | None, held: Inventory) -> int:
    """Returns the snapshot's process id in the caller, and 0 in each child that is ever spawned from it."""
    copies = {one.number: descriptors.private_copy(one.number) for one in held.open if one.kind == "unlinked"}
    with ExitStack() as ours:
        for copy in copies.values():
            ours.callback(os.close, copy)
        # Made before the fork, so that the supervisor sees it close however early the snapshot dies.
        channel = ours.enter_context(link.send("frozen", snapshot=snapshot))
        if pid := os.fork():
            return pid
        ours.pop_all()
    try:
        gc.freeze()  # Collecting would write to every page, and so copy the heap.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        os.setsid()
        _let_go(held, workspace, copies)
        all_loops = loops.open_loops(held.loop, sum(one.kind == "poller" for one in held.open))
        mappings = descriptors.shared_mappings()
        on_child_exit = signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        order = _serve(channel)
        signal.signal(signal.SIGCHLD, on_child_exit)
        _become_child(link, order, held, mappings)
        loops.renew(all_loops, held.loop)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    except BaseException:
        traceback.print_exc()
        heap.flush([sys.stderr])
        os._exit(70)
    return 0


def _let_go(held: Inventory, workspace: str | None, copies: dict[int, int]) -> None:
    descriptors.let_go(held.open, copies)
    null = os.open(os.devnull, os.O_RDWR)
    for number in (0, 1, 2):
        os.dup2(null, number)
    os.close(null)
    databases.close(held.connected)
    threads.reset_pools(held.pools)
    files = [one for one in held.open if one.writes and one.number not in held.database_numbers]
    writers = heap.instances_of(*heap.WRITERS) if files else []
    shared = [
        one for one in files if one.kind == "file" and not (workspace and Path(one.path).is_relative_to(workspace))
    ]
    with descriptors.discarding(shared):  # A buffer for a workspace file stays, and goes to the child's own copy.
        for writer in writers:
            with suppress(ValueError, OSError):
                heap.flush([writer] if writer.fileno() in {one.number for one in shared} else [])
    heap.disown_finalizers(writers)
    gc.freeze()


def _serve(channel: socket.socket) -> Order:
    """Returns only in a child. Ends with its supervisor, and takes its children along."""
    unread, children = b"", dict[int, str]()
    poller = select.poll()
    poller.register(channel, select.POLLIN)

    def report(agent: str, code: int) -> None:
        channel.sendall(json.dumps([agent, code]).encode() + b"\n")

    with suppress(OSError):
        while True:
            if poller.poll(_REAP_EVERY_S * 1000 if children else None):
                if not (chunk := channel.recv(1 << 16)):
                    break
                *lines, unread = (unread + chunk).split(b"\n")
                for order in map(json.loads, lines):
                    try:
                        pid = os.fork()
                    except OSError:  # Out of memory or of processes.
                        report(order["id"], 71)
                        continue
                    if not pid:
                        channel.close()
                        child: Order = order
                        return child
                    children[pid] = order["id"]
            while children and (ended := os.waitpid(-1, os.WNOHANG))[0]:
                report(children.pop(ended[0]), os.waitstatus_to_exitcode(ended[1]))
    for pid in children:
        for kill in (os.killpg, os.kill):
            with suppress(OSError):
                kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)
    os._exit(0)


def _become_child(link: Link, order: Order, held: Inventory, mappings: list[list[str]]) -> None:
    os.setsid()
    child_setup.take_log(order)
    with suppress(AttributeError, ValueError):
        sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    relocated = child_setup.take_workspace(link, order, held.cwd)
    descriptors.reopen([one for one in held.open if one.number not in held.database_numbers], relocated)
    descriptors.remap(mappings, relocated)
    databases.reconnect(
        held.connected, lambda path: relocated(real := os.path.realpath(path)) or order["databases"][real]
    )
    child_setup.take_port(order)
