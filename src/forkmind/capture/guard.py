"""Keeps web pages out: a page can reach 127.0.0.1, but cannot forge its Origin or the Host."""

import ipaddress
import socket

from forkmind.providers.urls import is_loopback


class Guard:
    def __init__(self, bound_host: str) -> None:
        self._open_to_network = not is_loopback(bound_host)
        self._names = {"localhost", "127.0.0.1", bound_host.lower()}
        if self._open_to_network:
            self._names |= {socket.gethostname().lower(), "host.docker.internal"}

    def objection(self, host: str, origin: str | None) -> str | None:
        if not self._is_ours(host):
            return f"The Host {host[:100]!r} is not this server. Reach it as 127.0.0.1 or localhost."
        if origin is not None and origin.lower() != f"http://{host.lower()}":
            return f"Pages from {origin[:100]!r} may not use this server. Call it from a program instead."
        return None

    def _is_ours(self, host: str) -> bool:
        name = (host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]).lower()
        if name in self._names:
            return True
        try:  # DNS rebinding needs a name, so an address is safe where we listen on it.
            return ipaddress.ip_address(name).is_loopback or self._open_to_network
        except ValueError:
            return False
