"""Recording clients in this process, even those that were made earlier or given a URL.

httpx, which the official SDKs use, is redirected below the client, so a mocked transport is left alone.
"""

import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from importlib.util import find_spec
from typing import Any
from unittest.mock import patch

from forkmind.providers.registry import BUILT_IN, Provider, Registry
from forkmind.providers.urls import is_loopback, origin
from forkmind.wire.dialects import dialect_at, likely_dialect

_SDK_AGENT = re.compile("OpenAI|Anthropic")

Address = tuple[str, int]
# Given a request, the URL to send it to instead, if any. It may change the headers.
Detour = Callable[[Any], str | None]


def provider_addresses(registry: Registry, routes: Iterable[Provider]) -> set[Address]:
    """Without the usual ports of local models, which are those of many a development server too."""
    hosted = [one for one in registry.providers if one not in BUILT_IN or not is_loopback(origin(one.url)[1])]
    return {origin(one.url)[1:] for one in (*hosted, *BUILT_IN[:2], *routes)}


def split_provider_url(request: Any, providers: Collection[Address]) -> tuple[str, str] | None:
    """An httpx request's base URL and the rest, if it is for a model's provider."""
    url = request.url
    path, mark, query = url.raw_path.decode("ascii").partition("?")
    dialect = dialect_at(path) if request.method == "POST" else None
    known = (url.host, url.port or (443 if url.scheme == "https" else 80)) in providers
    from_sdk = _SDK_AGENT.search(request.headers.get("user-agent", "")) or "anthropic-version" in request.headers
    # Many an API that is no model's has a /messages or a /responses.
    if not (known or from_sdk or (dialect and (dialect.paths.distinctive or "x-stainless-lang" in request.headers))):
        return None
    base_path, call_path = (dialect or likely_dialect(path)).paths.split(path)
    return f"{url.scheme}://{url.netloc.decode('ascii')}{base_path}", call_path + mark + query


def redirect_httpx(stack: ExitStack, detour: Detour) -> None:
    """Until `stack` is closed."""
    for name in ("httpx", "httpx2"):
        if find_spec(name):
            _redirect(stack, import_module(name), detour)


def _redirect(stack: ExitStack, httpx: Any, detour: Detour) -> None:
    send, send_async = httpx.HTTPTransport.handle_request, httpx.AsyncHTTPTransport.handle_async_request
    # A transport for each request: the client's own may lead to an HTTP proxy, or belong to an earlier
    # test's event loop. It speaks plain HTTP to loopback, so it need not load certificates.
    options = {"verify": False, "limits": httpx.Limits(max_keepalive_connections=0)}

    def moved(request: Any, url: str) -> Any:
        copy = httpx.Request(
            request.method, url, headers=request.headers, stream=request.stream, extensions=request.extensions
        )
        copy.headers["host"] = copy.url.netloc.decode("ascii")
        return copy

    def handle(transport: Any, request: Any) -> Any:
        if url := detour(request):
            return send(httpx.HTTPTransport(**options), moved(request, url))
        return send(transport, request)

    async def handle_async(transport: Any, request: Any) -> Any:
        if url := detour(request):
            return await send_async(httpx.AsyncHTTPTransport(**options), moved(request, url))
        return await send_async(transport, request)

    stack.enter_context(patch.object(httpx.HTTPTransport, "handle_request", handle))
    stack.enter_context(patch.object(httpx.AsyncHTTPTransport, "handle_async_request", handle_async))


@contextmanager
def environment(changes: dict[str, str]) -> Iterator[None]:
    """Afterwards, a variable that the user's code has set meanwhile keeps its value."""
    before = {name: os.environ.get(name) for name in changes}
    os.environ.update(changes)
    try:
        yield
    finally:
        for name, old in before.items():
            if os.environ.get(name) != changes[name]:
                continue
            if old is None:
                del os.environ[name]
            else:
                os.environ[name] = old
