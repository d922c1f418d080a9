"""Setting up a new child: its log, its workspace, and its own port on the proxy."""

import json
import os
import re
import socket
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from forkmind.livebranch.agent.descriptors import Relocation
from forkmind.livebranch.agent.link import OWN_BRANCH, RUN, WORKSPACE, Link, Order
from forkmind.mounts import Alias, mount_overlay

# The order that this process was started with. Its hint stays out of the environment, where a long one breaks exec.
own_order: dict[str, Any] = {}


def proxy_ports() -> list[int]:
    """Return this process's port on the proxy, and then its ancestors', which its clients may still name."""
    own_branch = json.loads(os.environ.get(OWN_BRANCH, "{}"))
    ports: list[int] | None = own_branch.get("ports")
    if ports:
        return ports
    return [urlsplit(os.environ["FORKMIND_PROXY"]).port or 0]


def redirect_output(order: Order) -> None:
    """Send standard output and standard error to the child's log."""
    log = os.open(f"{order['folder']}/log", os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    for number in (1, 2):
        os.dup2(log, number)
    os.close(log)


def enter_workspace(link: Link, order: Order, cwd: str) -> Relocation:
    """Report to the supervisor and move into the child's own workspace. Return how to find the child's own files.

    The child mounts an overlay if it can. Otherwise the supervisor makes a plain copy.
    """
    source_workspace = order["workspace"]
    mounted = False
    if source_workspace and order["overlay"]:
        with suppress(OSError):
            _mount_workspace(order, source_workspace)
            mounted = True
    own_workspace = link.call("ready", agent=order["id"], pid=os.getpid(), mounted=mounted)

    def relocate(path: str) -> str | None:
        if not source_workspace or not Path(path).is_relative_to(source_workspace):
            return None
        return str(Path(own_workspace, Path(path).relative_to(source_workspace)))

    own_cwd = relocate(cwd) or cwd
    os.chdir(own_cwd)
    os.environ["PWD"] = own_cwd
    if own_workspace:
        os.environ[WORKSPACE] = own_workspace
    return relocate


def _mount_workspace(order: Order, workspace: str) -> None:
    """Mount the child's overlay. If that covers a store whose capsules the child needs, give it another path."""
    store = os.environ.get("FORKMIND_DIR")
    if not (order["offloads"] and store and Path(store).resolve().is_relative_to(workspace)):
        mount_overlay(order["base"], order["folder"], workspace)
        return
    alias = Alias(folder=store, target=f"{order['folder']}/store")
    Path(alias["target"]).mkdir()
    mount_overlay(order["base"], order["folder"], workspace, [alias])
    os.environ["FORKMIND_DIR"] = alias["target"]


def use_own_port(order: Order) -> None:
    """Make the child's model calls go to its own port on the proxy, and note in the environment who it is."""
    old_ports = proxy_ports()
    own_port = order["port"]
    for name, value in os.environ.items():
        new_value = re.sub(rf"(?<=://127\.0\.0\.1:){old_ports[0]}\b", str(own_port), value)
        if new_value != value:
            os.environ[name] = new_value
    own_order.update(order)
    os.environ[RUN] = order["id"]
    os.environ[OWN_BRANCH] = json.dumps({"name": order["name"], "ports": [own_port, *old_ports]})
    # Clients that already exist keep their URL, so their connections are redirected below them.
    for method in ("connect", "connect_ex"):
        setattr(socket.socket, method, _redirecting(getattr(socket.socket, method), old_ports, own_port))


def _redirecting(connect: Any, old_ports: list[int], own_port: int) -> Any:
    """Wrap a socket's `connect`, so that it goes to `own_port` in place of any of `old_ports`."""

    def connect_to_own_port(self: socket.socket, address: Any) -> Any:
        is_loopback = isinstance(address, tuple) and address[0] in ("127.0.0.1", "localhost")
        if is_loopback and address[1] in old_ports:
            address = ("127.0.0.1", own_port)
        return connect(self, address)

    return connect_to_own_port
