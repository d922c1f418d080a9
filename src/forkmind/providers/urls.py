"""Base URLs, and how a client's path is joined to one."""

import ipaddress
import re
from functools import lru_cache
from urllib.parse import unquote, urlsplit

from forkmind.errors import InputError
from forkmind.wire.dialects import DIALECTS

_VERSION = re.compile(r"v[0-9]+[a-z0-9]*")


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
        path = path.removesuffix(dialect.endpoint)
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
    below_version = path[3:] if path.startswith("/v1/") else path
    segments = base_path.split("/")
    if path.startswith("/openai/"):  # Azure's paths are whole as they are.
        return re.sub(r"(/openai)?(/v1)?$", "", base_path, count=1) + path
    if below_version.startswith("/messages"):  # Anthropic's SDKs always add the version to the base.
        whole = bool(_VERSION.fullmatch(segments[-1]))
    else:
        versioned = any(_VERSION.fullmatch(segment) for segment in segments)
        whole = exact or versioned or "deployments" in segments or base_path.endswith("/backend-api/codex")
    if whole:
        return base_path + below_version
    is_api_path = path != below_version or any(path.startswith(dialect.endpoint) for dialect in DIALECTS.values())
    return base_path + ("/v1" if is_api_path or path.startswith(("/models", "/embeddings")) else "") + below_version
