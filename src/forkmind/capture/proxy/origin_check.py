"""Keeps web pages out: a page can reach 127.0.0.1, but cannot forge its Origin or the Host."""

import ipaddress
import socket
from collections.abc import Iterable

from forkmind.providers.urls import is_loopback


def _name_of(host: str) -> str:
    return (host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]).lower()


class OriginCheck:
    def __init__(self, bound_host: str, allowed: Iterable[str] = ()) -> None:
        self._open_to_network = not is_loopback(bound_host)
        self._names = {"localhost", "127.0.0.1", bound_host.lower(), *map(_name_of, allowed)}
        if self._open_to_network:
            self._names |= {socket.gethostname().lower(), "host.docker.internal"}

    def objection(self, host: str, origin: str | None) -> str | None:
        if not self._is_ours(host):
            return (
                f"The Host {host[:100]!r} is not this server. Reach it as 127.0.0.1, "
                f"or add that name to `allowed_hosts`."
            )
        if origin is not None and origin.lower() not in (f"http://{host.lower()}", f"https://{host.lower()}"):
            return f"Pages from {origin[:100]!r} may not use this server. Call it from a program instead."
        return None

    def _is_ours(self, host: str) -> bool:
        if (name := _name_of(host)) in self._names:
            return True
        try:  # DNS rebinding needs a name, so an address is safe where we listen on it.
            return ipaddress.ip_address(name).is_loopback or self._open_to_network
        except ValueError:
            return False
