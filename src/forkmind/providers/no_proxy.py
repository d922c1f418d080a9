"""Which servers `NO_PROXY` exempts from the user's HTTP proxy.

There is no standard, and httpx, requests, curl and Node.js each accept different forms. ForkMind calls in the place of
any of them. So a server is exempt if one of them would exempt it, which keeps internal prompts away from the proxy.
"""

import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from ipaddress import IPv4Network, IPv6Network, ip_address, ip_network, summarize_address_range

from forkmind.providers.urls import UrlOrigin

_HOST_AND_PORT = re.compile(r"(\[.*\]|[^:]*):([0-9]{1,5})")  # An IPv6 address has a port only after brackets.


@dataclass(frozen=True, kw_only=True)
class Exemption:
    """One entry of `NO_PROXY`."""

    scheme: str | None
    port: int | None
    networks: tuple[IPv4Network | IPv6Network, ...]  # Empty unless the entry names addresses.
    name: str  # It covers its subdomains too, and may hold `*`.

    def covers(self, server: UrlOrigin) -> bool:
        if self.scheme not in (None, server.scheme) or self.port not in (None, server.port):
            return False
        host = server.host.rstrip(".")
        if not self.networks:
            return fnmatchcase(host, self.name) or fnmatchcase(host, f"*.{self.name}")
        try:
            address = ip_address(host)
        except ValueError:  # No client looks a name up to compare its address.
            return False
        return any(address in network for network in self.networks)


def parse_exemptions(text: str) -> list[Exemption]:
    """Read a list whose entries are separated by commas or spaces."""
    return [_parse_entry(entry) for entry in text.lower().replace(",", " ").split()]


def _parse_entry(entry: str) -> Exemption:
    scheme, _, host = entry.rpartition("://")
    host = host.rstrip("/")
    port = None
    if with_port := _HOST_AND_PORT.fullmatch(host):
        host = with_port[1]
        port = int(with_port[2])
    host = host.replace("[", "").replace("]", "")
    if scheme and not host:  # To httpx, `https://` is every host of that scheme.
        host = "*"
    return Exemption(
        scheme=None if scheme in ("", "all") else scheme,
        port=port,
        networks=_networks(host),
        name=host.removeprefix("*.").strip("."),
    )


def _networks(host: str) -> tuple[IPv4Network | IPv6Network, ...]:
    """The addresses in `10.1.2.3`, `10.0.0.0/8` or `10.0.0.1-10.0.0.9`. A name has none."""
    first, dash, last = host.partition("-")
    try:
        if dash:
            return tuple(summarize_address_range(ip_address(first), ip_address(last)))
        return (ip_network(host, strict=False),)
    except (TypeError, ValueError):
        return ()
