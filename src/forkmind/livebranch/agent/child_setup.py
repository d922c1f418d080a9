"""A new child takes up its place: its log, its workspace, and its own port on the proxy."""

import json
import os
import re
import socket
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from forkmind.livebranch.agent.descriptors import Relocation
from forkmind.livebranch.agent.link import RUN, Link
from forkmind.livebranch.agent.mounts import mount_overlay

SELF = "FORKMIND_BRANCH"
WORKSPACE = "FORKMIND_WORKSPACE"

Order = dict[str, Any]  # What the supervisor says about one child.

own_order: Order = {}  # This process's. A hint stays out of the environment, where a long one would break exec.


def proxy_ports() -> list[int]:
    """This process's port, and then its ancestors', which its clients may still name."""
    return json.loads(os.environ.get(SELF, "{}")).get("ports") or [urlsplit(os.environ["FORKMIND_PROXY"]).port or 0]


def take_log(order: Order) -> None:
    log = os.open(f"{order['folder']}/log", os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    for number in (1, 2):
        os.dup2(log, number)
    os.close(log)


def take_workspace(link: Link, order: Order, cwd: str) -> Relocation:
    """A plain copy is the fallback, which the supervisor makes."""
    old, mounted = order["workspace"], False
    if old and order["overlay"]:
        with suppress(OSError):
            mount_overlay(order["base"], order["folder"], old)
            mounted = True
    new = link.call("ready", agent=order["id"], pid=os.getpid(), mounted=mounted)

    def relocated(path: str) -> str | None:
        return str(Path(new, Path(path).relative_to(old))) if old and Path(path).is_relative_to(old) else None

    os.chdir(cwd := relocated(cwd) or cwd)
    os.environ.update({"PWD": cwd, **({WORKSPACE: new} if new else {})})
    return relocated


def take_port(order: Order) -> None:
    """Clients that exist keep their URL, so their connections are turned below them."""
    old, new = proxy_ports(), order["port"]
    for name, value in os.environ.items():
        if (changed := re.sub(rf"(?<=://127\.0\.0\.1:){old[0]}\b", str(new), value)) != value:
            os.environ[name] = changed
    own_order.update(order)
    os.environ[RUN] = order["id"]
    os.environ[SELF] = json.dumps({"name": order["name"], "ports": [new, *old]})

    def turned(connect: Any) -> Any:
        def to_own_port(self: socket.socket, address: Any) -> Any:
            ours = isinstance(address, tuple) and address[0] in ("127.0.0.1", "localhost") and address[1] in old
            return connect(self, ("127.0.0.1", new) if ours else address)

        return to_own_port

    for name in ("connect", "connect_ex"):
        setattr(socket.socket, name, turned(getattr(socket.socket, name)))
