"""Base URLs, and how a client's path is joined to one."""

import ipaddress
from functools import lru_cache
from urllib.parse import unquote, urlsplit

from forkmind.errors import InputError
from forkmind.wire.dialects import DIALECTS, likely_dialect


def check_base_url(url: str, source: str) -> str:
    url = url.strip()
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or not url.isprintable() or " " in url:
        raise InputError(f"{source} is not an http or https URL. Give one such as http://127.0.0.1:11434/v1.")
    path = parts.path.rstrip("/")
    for dialect in DIALECTS.values():  # People paste the whole endpoint.
        path = dialect.paths.without_endpoint(path)
    return parts._replace(path=path, fragment="").geturl()


def split_token(path: str) -> tuple[str | None, str]:
    """The token in a path that starts `/t/TOKEN`, and the rest."""
    if not path.startswith("/t/"):
        return None, path
    token, slash, rest = path[3:].partition("/")
    return unquote(token), slash + rest


def without_secrets(url: str) -> str:
    """Without the user, the password, the query and another ForkMind's token, where credentials can be."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{split_token(parts.path)[1]}"


def origin(url: str) -> tuple[str, str, int]:
    parts = urlsplit(url)
    return parts.scheme, parts.hostname or "", parts.port or (443 if parts.scheme == "https" else 80)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def same_server(one: str, other: str) -> bool:
    """Takes `localhost` and 127.0.0.1 for one host."""
    (_, host, port), (_, other_host, other_port) = origin(one), origin(other)
    return port == other_port and (host == other_host or (is_loopback(host) and is_loopback(other_host)))


@lru_cache(maxsize=256)
def join_path(base_path: str, path: str, *, exact: bool = False) -> str:
    """Exactly one API version ends up in the result, unless `exact` says that the base is whole."""
    return likely_dialect(path).paths.join(base_path, path, exact=exact)
