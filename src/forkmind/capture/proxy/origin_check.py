"""Keeping web pages out. A page can reach 127.0.0.1, but cannot forge its Origin or the Host."""

import ipaddress
import socket
from collections.abc import Iterable

from forkmind.providers.urls import is_loopback


def _name_of(host: str) -> str:
    """A Host header's name or address, without the port."""
    if host.startswith("["):  # An IPv6 address.
        return host[1:].partition("]")[0].lower()
    return host.partition(":")[0].lower()


class OriginCheck:
    """Refuses a request whose Host is not this server, or that comes from another site's page."""

    def __init__(self, bound_host: str, allowed: Iterable[str] = ()) -> None:
        self._open_to_network = not is_loopback(bound_host)
        self._names = {"localhost", "127.0.0.1", bound_host.lower(), *map(_name_of, allowed)}
        if self._open_to_network:
            self._names |= {socket.gethostname().lower(), "host.docker.internal"}

    def objection(self, host: str, origin: str | None) -> str | None:
        """Why a request with these headers is refused, or None if it is not."""
        if not self._is_ours(host):
            return (
                f"The Host {host[:100]!r} is not this server. Reach it as 127.0.0.1, "
                f"or add that name to `allowed_hosts`."
            )
        if origin is not None and origin.lower() not in (f"http://{host.lower()}", f"https://{host.lower()}"):
            return f"Pages from {origin[:100]!r} may not use this server. Call it from a program instead."
        return None

    def _is_ours(self, host: str) -> bool:
        name = _name_of(host)
        if name in self._names:
            return True
        try:  # DNS rebinding needs a name, so an address is safe where we listen on it.
            return ipaddress.ip_address(name).is_loopback or self._open_to_network
        except ValueError:
            return False
