"""What of a call may be stored. Lists say what is kept, so an unknown credential is dropped too."""

import re
from collections.abc import Iterable
from urllib.parse import parse_qsl, urlencode

from forkmind.settings import SHORTEST_SECRET

Headers = list[tuple[str, str]]  # Names in lower case.

TOKEN_HEADER = "x-forkmind-token"
KEY_HEADERS = ("authorization", "x-api-key", "api-key")
KEPT_REQUEST_HEADERS = frozenset({"anthropic-beta", "anthropic-version", "openai-beta"})
_KEPT_RESPONSE_HEADERS = frozenset(
    {
        "content-type",
        "content-encoding",
        "retry-after",
        "retry-after-ms",
        "x-should-retry",
        "x-request-id",
        "request-id",
    }
)
_KEPT_QUERY = frozenset({"api-version", "beta"})
_OF_A_DEFAULT_PROVIDER = re.compile(r"(?:^| )sk-(?:ant|proj|svcacct|admin)-")
_SECRET_NAME = re.compile(r"auth|key|token|secret|password|cookie|^sig$|^code$", re.IGNORECASE)


def _kept(headers: Headers, names: frozenset[str]) -> dict[str, str]:
    kept: dict[str, str] = {}
    for name, value in headers:
        if name in names:
            kept[name] = f"{kept[name]},{value}" if name in kept else value
    return kept


def storable_request_headers(headers: Headers) -> dict[str, str]:
    return _kept(headers, KEPT_REQUEST_HEADERS)


def storable_response_headers(headers: Headers) -> dict[str, str]:
    return _kept(headers, _KEPT_RESPONSE_HEADERS)


def storable_query(query: str) -> str:
    return urlencode([pair for pair in parse_qsl(query) if pair[0] in _KEPT_QUERY]) if query else ""


def secrets_in(headers: Headers, *queries: str) -> set[str]:
    pairs: Iterable[tuple[str, str]] = (*headers, *(pair for query in queries for pair in parse_qsl(query)))
    values = (value.rpartition(" ")[2] for name, value in pairs if _SECRET_NAME.search(name))
    return {value for value in values if len(value) >= SHORTEST_SECRET}


def with_key(headers: Headers, key: str) -> Headers:
    """In place of the client's. With no key, the client's stays unless it is plainly OpenAI's or Anthropic's."""
    if key:
        given = {name: f"Bearer {key}" if name == "authorization" else key for name in KEY_HEADERS}
        return [(name, given.get(name, value)) for name, value in headers]
    return [pair for pair in headers if not (pair[0] in KEY_HEADERS and _OF_A_DEFAULT_PROVIDER.search(pair[1]))]
