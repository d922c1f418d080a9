"""Credentials in a call's headers and query: what may be stored, and how a key is swapped.

The lists say what is kept, so an unknown credential is dropped too. `forkmind.masking` deals with secrets in text.
"""

import re
from urllib.parse import parse_qsl, urlencode

from forkmind.masking.formats import OPENAI_OR_ANTHROPIC_KEY
from forkmind.wire.bedrock.usage import USAGE_HEADERS as BEDROCK_USAGE_HEADERS
from forkmind.wire.gemini import KEY_HEADER as GEMINI_KEY_HEADER

Headers = list[tuple[str, str]]  # Names in lower case.

TOKEN_HEADER = "x-forkmind-token"
UPSTREAM_HEADER = "x-forkmind-upstream"
KEY_HEADERS = ("authorization", "x-api-key", "api-key", GEMINI_KEY_HEADER)
KEPT_REQUEST_HEADERS = frozenset({"anthropic-beta", "anthropic-version", "openai-beta"})
_ACCOUNT_HEADERS = frozenset({"openai-organization", "openai-project", "anthropic-workspace-id"})
_KEPT_RESPONSE_HEADERS = frozenset(
    {
        "content-type",
        "content-encoding",
        "retry-after",
        "retry-after-ms",
        "x-should-retry",
        "x-request-id",
        "request-id",
        "x-amzn-errortype",
        *BEDROCK_USAGE_HEADERS,
    }
)
_KEPT_QUERY = frozenset({"api-version", "beta", "alt"})
# Other calls also page through lists, and resume streams.
KEPT_QUERY_OF_OTHER_CALLS = _KEPT_QUERY | {
    *("after", "before", "after_id", "before_id", "limit", "order"),
    *("include", "include[]", "stream", "starting_after", "pageSize", "pageToken", "updateMask"),
}
_OPENAI_OR_ANTHROPIC_KEY = re.compile(OPENAI_OR_ANTHROPIC_KEY)


def _kept(headers: Headers, names: frozenset[str]) -> dict[str, str]:
    """The headers with these names. The values of a repeated one are joined with commas."""
    kept: dict[str, str] = {}
    for name, value in headers:
        if name in names:
            kept[name] = f"{kept[name]},{value}" if name in kept else value
    return kept


def storable_request_headers(headers: Headers) -> dict[str, str]:
    return _kept(headers, KEPT_REQUEST_HEADERS)


def account_headers(headers: Headers) -> dict[str, str]:
    """The headers that choose an account among those of a key. They are ids, and no credentials."""
    return _kept(headers, _ACCOUNT_HEADERS)


def storable_response_headers(headers: Headers) -> dict[str, str]:
    return _kept(headers, _KEPT_RESPONSE_HEADERS)


def storable_query(query: str, names: frozenset[str] = _KEPT_QUERY) -> str:
    if not query:
        return ""
    return urlencode([(name, value) for name, value in parse_qsl(query) if name in names])


def without_query_key(query: str) -> str:
    """The query without `key`, where Google's APIs take a key as well as in a header."""
    return "&".join(pair for pair in query.split("&") if not pair.startswith("key="))


def with_key(headers: Headers, key: str) -> Headers:
    """The headers with `key` in place of the client's.

    If `key` is empty, the client's stays, unless it is plainly OpenAI's, Anthropic's or Google's.
    """
    swapped = []
    for name, value in headers:
        if name in KEY_HEADERS:
            if key:
                value = f"Bearer {key}" if name == "authorization" else key
            elif name == GEMINI_KEY_HEADER or _OPENAI_OR_ANTHROPIC_KEY.search(value):
                continue
        swapped.append((name, value))
    return swapped
