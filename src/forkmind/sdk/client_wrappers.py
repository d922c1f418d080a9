"""What the SDK wrappers share: pointing an official client at a proxy that is running already."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy as shallow_copy
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from forkmind.capture.launch.routes import check_proxy_url, find_proxy
from forkmind.capture.proxy.token_auth import token_for
from forkmind.errors import InputError
from forkmind.providers.credentials import TOKEN_HEADER, UPSTREAM_HEADER
from forkmind.providers.registry import DEFAULT_PROVIDERS
from forkmind.providers.sdks import Sdk
from forkmind.providers.urls import check_base_url, origin, same_server, without_secrets
from forkmind.sdk.chain import NO_PARENT, Chain
from forkmind.settings import Settings, load_settings


@dataclass(frozen=True, kw_only=True)
class _ClientRoute:
    """Where one wrapper's calls go."""

    proxy: str
    own_base_url: Any  # As the official client worked it out, from arguments, variables or a profile.
    upstream: str | None  # None leaves the choice to the proxy.


class ClientWrapper:
    """A mixin that goes before an official client. That chooses a provider as usual, and is then given the proxy."""

    _sdk: Sdk
    _connection_error: type[Any]
    base_url: Any

    def __init__(self, *, upstream: str | None = None, proxy: str | None = None, **options: Any) -> None:
        """`upstream` is the provider's base URL, and `proxy` is ForkMind's. The rest goes to the official client."""
        original: ClientWrapper | None = options.pop("_forkmind_original", None)  # Set by `copy`.
        self._chain: Chain = original._chain if original else Chain()
        self._settings: Settings = original._settings if original else load_settings(Path.cwd(), os.environ)
        users_url = str(options.get("base_url") or os.environ.get(self._sdk.url_variable) or "")

        # 1. Find the proxy.
        if proxy:
            proxy = check_proxy_url(proxy, "`proxy`")
        elif original:
            proxy = original._route.proxy
        else:
            proxy = find_proxy(self._settings, users_url)
        self._token: str | None = token_for(self._settings, proxy)

        # 2. Let the official client work out its base URL.
        if options.get("provider"):
            raise InputError("A `provider` signs requests for its own host. Name one with `upstream` instead.")
        points_at_proxy = bool(users_url) and same_server(check_base_url(users_url, "`base_url`"), proxy)
        if upstream:
            upstream = check_base_url(upstream, "`upstream`")
            if options.get("base_url") and not points_at_proxy:
                raise InputError(
                    "`base_url` and `upstream` both name a provider. Give one, and ForkMind's URL as `proxy`."
                )
            options["base_url"] = users_url if points_at_proxy else upstream
        super().__init__(**options)

        # 3. Make that URL the upstream, and point the client at the proxy.
        if not upstream:
            upstream = self._implied_upstream(original, users_url, points_at_proxy)
        self._route: _ClientRoute = _ClientRoute(proxy=proxy, own_base_url=self.base_url, upstream=upstream)
        if not same_server(str(self.base_url), proxy):
            self.base_url = proxy + self._sdk.url_suffix

    def _implied_upstream(self, original: "ClientWrapper | None", users_url: str, points_at_proxy: bool) -> str | None:
        """The upstream of a client that was given none. None if it would have called its SDK's default host."""
        if original and (points_at_proxy or self.base_url == original._route.own_base_url):
            return original._route.upstream
        if points_at_proxy:
            return None
        base_url = str(self.base_url)
        is_default_host = any(origin(base_url) == provider.origin for provider in DEFAULT_PROVIDERS)
        if is_default_host and not users_url:
            return None
        return check_base_url(base_url, "`base_url`")

    def copy(self, **options: Any) -> Self:
        """A client with other options, as the official `copy` makes. It shares this one's chain of calls."""
        unwrapped = shallow_copy(self)
        if same_server(str(self.base_url), self._route.proxy):
            unwrapped.base_url = self._route.own_base_url
        if upstream := options.pop("upstream", None):
            options["base_url"] = check_base_url(upstream, "`upstream`")
        extra_options = {**self._kept_by_copy(options), **options.pop("_extra_kwargs", {}), "_forkmind_original": self}
        client: Self = super(ClientWrapper, unwrapped).copy(**options, _extra_kwargs=extra_options)  # type: ignore[misc]
        return client

    with_options = copy

    def _kept_by_copy(self, options: dict[str, Any]) -> dict[str, Any]:
        """Arguments that the official `copy` does not pass on to a subclass."""
        return {}

    def _add_headers(self, request: Any) -> None:
        # Not among the default headers, which a copy can replace: the key would then go to the default provider.
        if self._token and same_server(str(request.url), self._route.proxy):
            request.headers.setdefault(TOKEN_HEADER, self._token)
        if self._route.upstream:
            request.headers.setdefault(UPSTREAM_HEADER, self._route.upstream)
        self._chain.add_headers(request)

    @property
    def parent_id(self) -> str | None:
        """What `set_parent` chose, or else this thread's or task's last node."""
        return self._chain.parent_id

    def set_parent(self, ref: str | None) -> None:
        """Hang the next call under this node, whatever its content. None makes it a root."""
        self._chain.choose(ref or NO_PARENT)

    def reset_parent(self) -> None:
        """Forget the last call, so that only its content decides the next one's parent."""
        self._chain.choose(None)

    @contextmanager
    def _explaining_absent_proxy(self) -> Iterator[None]:
        """Reword a failure to connect. It keeps the SDK's own error type, which callers already catch."""
        try:
            yield
        except self._connection_error as error:
            if type(error.__cause__).__name__ == "ConnectError":
                error.message = (
                    f"No ForkMind proxy answers at {without_secrets(str(self.base_url))}. "
                    f"Start one with `forkmind start`, run this program "
                    "with `forkmind run --`, or use `with forkmind.record():`. FORKMIND_PROXY names another address."
                )
                error.args = (error.message,)
            raise


class SyncWrapper(ClientWrapper):
    """The steps that a synchronous official client takes for each request, extended."""

    def _prepare_request(self, request: Any) -> None:
        super()._prepare_request(request)  # type: ignore[misc]
        self._add_headers(request)

    def _process_response(self, **arguments: Any) -> Any:
        self._chain.note_response(arguments["response"])
        return super()._process_response(**arguments)  # type: ignore[misc]

    def request(self, *args: Any, **options: Any) -> Any:
        with self._explaining_absent_proxy():
            return super().request(*args, **options)  # type: ignore[misc]


class AsyncWrapper(ClientWrapper):
    """The steps that an asynchronous official client takes for each request, extended."""

    async def _prepare_request(self, request: Any) -> None:
        await super()._prepare_request(request)  # type: ignore[misc]
        self._add_headers(request)

    async def _process_response(self, **arguments: Any) -> Any:
        self._chain.note_response(arguments["response"])
        return await super()._process_response(**arguments)  # type: ignore[misc]

    async def request(self, *args: Any, **options: Any) -> Any:
        with self._explaining_absent_proxy():
            return await super().request(*args, **options)  # type: ignore[misc]
