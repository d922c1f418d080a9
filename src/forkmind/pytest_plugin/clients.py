"""Clients in this process that the environment does not reach: made at import, or given a URL.

httpx, which the official SDKs use, is redirected below the client, so a mocked transport is left alone.
Any other library is stopped, in an offline test, when it looks up a provider's address.
"""

import re
import socket
from collections.abc import Callable, Collection
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import pytest

from forkmind.wire.dialects import dialect_at

_SDK_AGENT = re.compile("OpenAI|Anthropic")

Address = tuple[str, int]
# Given a request, the URL to send it to instead, if any.
Detour = Callable[[Any], str | None]


def split_provider_url(request: Any, providers: Collection[Address]) -> tuple[str, str] | None:
    """An httpx request's base URL and the rest, if it is for a model's provider."""
    url = request.url
    path, mark, query = url.raw_path.decode("ascii").partition("?")
    dialect = dialect_at(path) if request.method == "POST" else None
    known = (url.host, url.port or (443 if url.scheme == "https" else 80)) in providers
    from_sdk = _SDK_AGENT.search(request.headers.get("user-agent", "")) or "anthropic-version" in request.headers
    # Many an API that is no model's has a /messages or a /responses.
    if not (known or from_sdk or (dialect and (dialect.name == "chat" or "x-stainless-lang" in request.headers))):
        return None
    azure = path.find("/openai/deployments/")  # There the path names the model, so it is part of the request.
    at = azure if azure >= 0 else path.rfind(dialect.endpoint if dialect else "/")
    return f"{url.scheme}://{url.netloc.decode('ascii')}{path[:at]}", path[at:] + mark + query


def redirect_httpx(patch: pytest.MonkeyPatch, detour: Detour) -> None:
    for name in ("httpx", "httpx2"):
        if find_spec(name):
            _redirect(patch, import_module(name), detour)


def _redirect(patch: pytest.MonkeyPatch, httpx: Any, detour: Detour) -> None:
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

    patch.setattr(httpx.HTTPTransport, "handle_request", handle)
    patch.setattr(httpx.AsyncHTTPTransport, "handle_async_request", handle_async)


def block(patch: pytest.MonkeyPatch, providers: Collection[Address], complain: Callable[[str], None]) -> None:
    look_up = socket.getaddrinfo

    def guarded(host: Any, port: Any, *args: Any, **options: Any) -> Any:
        name = host.decode(errors="replace") if isinstance(host, bytes) else str(host)
        if str(port).isdecimal() and (name.lower(), int(port)) in providers:
            said = (
                f"This offline test tried to reach the provider at {name}:{port} directly, and was stopped. "
                "Give that client `forkmind.openai_base_url` or `forkmind.anthropic_base_url`."
            )
            complain(said)
            raise ConnectionRefusedError(said)
        return look_up(host, port, *args, **options)

    patch.setattr(socket, "getaddrinfo", guarded)
