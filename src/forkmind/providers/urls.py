"""Base URLs, and how a client's path is joined to one."""

import ipaddress
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from forkmind.errors import InputError
from forkmind.wire.dialects import DIALECTS, likely_dialect


class UrlOrigin(NamedTuple):
    """The server that a URL names."""

    scheme: str
    host: str
    port: int


def check_base_url(url: str, source: str) -> str:
    """The URL without an endpoint, a last slash or a fragment. `source` says where it came from, for the error."""
    url = url.strip()
    if not _is_http_url(url):
        raise InputError(f"{source} is not an http or https URL. Give one such as http://127.0.0.1:11434/v1.")
    parts = urlsplit(url)
    path = parts.path.rstrip("/")
    for dialect in DIALECTS.values():  # People paste the whole endpoint.
        path = dialect.paths.without_endpoint(path)
    return parts._replace(path=path, fragment="").geturl()


def _is_http_url(url: str) -> bool:
    if not url.isprintable() or " " in url:
        return False
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def split_token(path: str) -> tuple[str | None, str]:
    """The token in a path that starts `/t/TOKEN`, and the rest."""
    if not path.startswith("/t/"):
        return None, path
    token, slash, rest = path.removeprefix("/t/").partition("/")
    return unquote(token), slash + rest


def without_secrets(url: str) -> str:
    """The URL without the parts where credentials can be: user, password, query and another ForkMind's token."""
    parts = urlsplit(url)
    host = parts.netloc.rpartition("@")[2]
    _, path = split_token(parts.path)
    return f"{parts.scheme}://{host}{path}"


def origin(url: str) -> UrlOrigin:
    parts = urlsplit(url)
    default_port = 443 if parts.scheme == "https" else 80
    return UrlOrigin(parts.scheme, parts.hostname or "", parts.port or default_port)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def same_server(url: str, other_url: str) -> bool:
    """Whether two URLs have one host and port. All names for loopback count as one host."""
    first = origin(url)
    second = origin(other_url)
    if first.port != second.port:
        return False
    return first.host == second.host or (is_loopback(first.host) and is_loopback(second.host))


@lru_cache(maxsize=256)
def join_path(base_path: str, path: str, *, exact: bool = False) -> str:
    """A base URL's path and a call's, joined with one API version. `exact` says that the base needs none added."""
    return likely_dialect(path).paths.join(base_path, path, exact=exact)
