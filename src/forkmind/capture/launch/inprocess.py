"""Pointing the clients in this process at a proxy, even those that were made earlier or given a URL.

httpx, which the official SDKs use, is redirected below the client, so a mocked transport is left alone. `routes` has
the rules for where a call then goes.
"""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from importlib.util import find_spec
from typing import Any
from unittest.mock import patch

from forkmind.capture.launch.ollama import OLLAMA_ROUTES
from forkmind.capture.launch.routes import Routes, find_proxy, provider_path, swap_key_headers
from forkmind.providers import aws
from forkmind.providers.credentials import UPSTREAM_HEADER, without_query_key
from forkmind.providers.registry import BEDROCK, DEFAULT_PROVIDERS, OVERRIDABLE_PROVIDERS, Provider, Registry
from forkmind.providers.urls import origin, same_server, split_token
from forkmind.settings import Settings
from forkmind.wire.dialects import dialect_at, likely_dialect
from forkmind.wire.ollama import OLLAMA
from forkmind.wire.other_endpoints import other_endpoint_at

_OLLAMA_USER_AGENT = "ollama-python/"
_SDK_USER_AGENT = re.compile(f"OpenAI|Anthropic|^{_OLLAMA_USER_AGENT}")

Address = tuple[str, int]  # A host and a port.
# Given an httpx request, the URL to send it to instead, if any. It may change the headers.
Detour = Callable[[Any], str | None]


class RequestRedirector:
    """Picks out the httpx requests that are for a model's provider, and gives each its URL on the proxy."""

    def __init__(self, settings: Settings, routes: Routes, *, keep_urls: bool = False) -> None:
        """With `keep_urls`, as in a test, the proxy sends each request to exactly the URL that it had.

        Otherwise, a request for OpenAI, Anthropic or `forkmind start` goes wherever the settings send that provider's.
        """
        self._settings = settings
        self._routes = routes
        self._keep_urls = keep_urls
        self._registry = Registry(settings)
        self._shared_proxy = "" if keep_urls else find_proxy(settings)
        # Without the usual ports of local models, which many development servers have too.
        providers = [provider for provider in self._registry.providers if not provider.is_built_in_local]
        providers += OVERRIDABLE_PROVIDERS
        if keep_urls:
            providers += [upstream for name, upstream in routes.overrides.items() if name not in OLLAMA_ROUTES.values()]
        self.provider_addresses = {(provider.origin.host, provider.origin.port) for provider in providers}

    def redirect(self, request: Any, proxy_url: str) -> str | None:
        """The request's URL on the proxy, or None if it is not for a provider. Its key may be swapped."""
        if not self._is_for_provider(request):
            return None
        base_url, rest = _split_url(request)
        is_signed = aws.signed_region(list(request.headers.items())) is not None
        if is_signed and not same_server(base_url, proxy_url) and not self._routes.chosen:
            request.headers[aws.OWN_URL_HEADER] = "1"  # Its signature holds only at the URL that it has.
            own = self._registry.at(base_url, "The client's base URL", BEDROCK.name, exact=True)
            return proxy_url + self._routes.path_to(own) + rest
        if self._keep_urls:
            return proxy_url + self._routes.path_to(Provider(name="client", url=base_url, route="exact")) + rest

        _, whole_path = split_token(request.url.raw_path.decode("ascii"))
        is_for_proxy = same_server(base_url, proxy_url) or same_server(base_url, self._shared_proxy)
        is_from_ollama = is_from_ollamas_client(request)
        chosen = self._routes.chosen_for_ollama if is_from_ollama else self._routes.chosen
        if chosen:
            leaves_choice_to_proxy = is_for_proxy and not whole_path.startswith("/p/")
            self._fit_to_choice(request, chosen, None if leaves_choice_to_proxy else base_url)
        if is_for_proxy:
            return proxy_url + whole_path
        if chosen and chosen.route == "provider" and chosen.origin != origin(base_url):
            call_path, _, query = rest.partition("?")
            rest = f"{call_path}?{without_query_key(query)}".removesuffix("?")
        for provider in DEFAULT_PROVIDERS if chosen else OVERRIDABLE_PROVIDERS:
            if provider.origin == origin(base_url):
                return proxy_url + provider_path(provider.name) + whole_path
        default_name = OLLAMA.default_provider if is_from_ollama else "openai"
        upstream = chosen or self._registry.at(base_url, "The client's base URL", default_name, exact=True)
        return proxy_url + self._routes.path_to(upstream) + rest

    def _is_for_provider(self, request: Any) -> bool:
        url = request.url
        default_port = 443 if url.scheme == "https" else 80
        if (url.host, url.port or default_port) in self.provider_addresses:
            return True
        headers = request.headers
        if _SDK_USER_AGENT.search(headers.get("user-agent", "")) or "anthropic-version" in headers:
            return True
        path = url.raw_path.decode("ascii").partition("?")[0]
        dialect = dialect_at(path) if request.method == "POST" else None
        if dialect is None:
            return False
        # Many APIs that are no model's have a /messages or a /responses too.
        return dialect.paths.distinctive or "x-stainless-lang" in headers

    def _fit_to_choice(self, request: Any, chosen: Provider, base_url: str | None) -> None:
        """Take out the upstream that the request names, and the key that was meant for it."""
        named_upstream = request.headers.pop(UPSTREAM_HEADER, None)
        if chosen.route != "provider":  # An upstream that was chosen by URL gets the client's key.
            return
        default = self._registry.named("anthropic" if "anthropic-version" in request.headers else "openai")
        intended_url = named_upstream or base_url or default.url
        swap_key_headers(request.headers, intended_url, chosen, self._settings.env)


def is_from_ollamas_client(request: Any) -> bool:
    """Whether Ollama's Python client made this httpx request."""
    user_agent: str = request.headers.get("user-agent", "")
    return user_agent.startswith(_OLLAMA_USER_AGENT)


def _split_url(request: Any) -> tuple[str, str]:
    """An httpx request's base URL, and the rest of its URL."""
    url = request.url
    path, question_mark, query = url.raw_path.decode("ascii").partition("?")
    base_path, call_path = split_call_path(request.method, path)
    return f"{url.scheme}://{url.netloc.decode('ascii')}{base_path}", call_path + question_mark + query


def split_call_path(method: str, path: str) -> tuple[str, str]:
    """The part of a path that belongs to the provider's base URL, and the rest."""
    dialect = dialect_at(path) if method == "POST" else None
    base_path, call_path = (dialect or likely_dialect(path)).paths.split(path)
    endpoint = None if dialect else other_endpoint_at(method, path)
    if endpoint:  # It may have several segments, as /messages/count_tokens does.
        base_path = base_path[: endpoint.start_in(path)]
        call_path = path.removeprefix(base_path)
    return base_path, call_path


def redirect_httpx(stack: ExitStack, detour: Detour) -> None:
    """Send this process's httpx requests where `detour` says, until `stack` is closed."""
    for name in ("httpx", "httpx2"):
        if find_spec(name):
            _patch_transports(stack, import_module(name), detour)


def _patch_transports(stack: ExitStack, httpx: Any, detour: Detour) -> None:
    send = httpx.HTTPTransport.handle_request
    send_async = httpx.AsyncHTTPTransport.handle_async_request
    # A transport for each request: the client's own may lead to an HTTP proxy, or belong to an earlier
    # test's event loop. It speaks plain HTTP to loopback, so it need not load certificates.
    options = {"verify": False, "limits": httpx.Limits(max_keepalive_connections=0)}

    def with_url(request: Any, url: str) -> Any:
        copy = httpx.Request(
            request.method, url, headers=request.headers, stream=request.stream, extensions=request.extensions
        )
        copy.headers["host"] = copy.url.netloc.decode("ascii")
        return copy

    def handle(transport: Any, request: Any) -> Any:
        if url := detour(request):
            return send(httpx.HTTPTransport(**options), with_url(request, url))
        return send(transport, request)

    async def handle_async(transport: Any, request: Any) -> Any:
        if url := detour(request):
            return await send_async(httpx.AsyncHTTPTransport(**options), with_url(request, url))
        return await send_async(transport, request)

    stack.enter_context(patch.object(httpx.HTTPTransport, "handle_request", handle))
    stack.enter_context(patch.object(httpx.AsyncHTTPTransport, "handle_async_request", handle_async))


@contextmanager
def temporary_variables(changes: dict[str, str]) -> Iterator[None]:
    """Set environment variables during the block. One that the user's code sets meanwhile keeps that value."""
    before = {name: os.environ.get(name) for name in changes}
    os.environ.update(changes)
    try:
        yield
    finally:
        for name, old_value in before.items():
            if os.environ.get(name) != changes[name]:
                continue
            if old_value is None:
                del os.environ[name]
            else:
                os.environ[name] = old_value
