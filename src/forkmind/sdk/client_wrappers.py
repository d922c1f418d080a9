"""What the SDK wrappers share: finding the proxy, and remembering each thread's or task's last call."""

import asyncio
import hashlib
import os
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from copy import copy as shallow_copy
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

from forkmind.capture.proxy.token_auth import token_for
from forkmind.errors import InputError
from forkmind.providers.credentials import TOKEN_HEADER
from forkmind.providers.registry import BUILT_IN
from forkmind.providers.urls import check_base_url, origin, same_server, without_secrets
from forkmind.settings import Settings, load_settings

_ROOT = "none"  # As a parent header.


def proxy_url(settings: Settings, base_url: str = "") -> str:
    """A base URL that carries the user's token names a team's server."""
    team, has_token, _ = f"{base_url}/".partition(f"/t/{settings.token}/")
    given = settings.env.get("FORKMIND_PROXY") or (team if settings.token and has_token else None)
    return check_base_url(given, "FORKMIND_PROXY").removesuffix("/v1") if given else f"http://127.0.0.1:{settings.port}"


@dataclass
class _Choice:
    """From `set_parent`. Tasks that start meanwhile share it, until any of them has its answer."""

    ref: str | None


class _Last(NamedTuple):
    owner: "weakref.ref[Any]"
    node_id: str
    request: bytes  # Its digest.
    previous: str | None


def _owner() -> Any:
    with suppress(RuntimeError):
        if task := asyncio.current_task():
            return task
    return threading.current_thread()


class Chain:
    def __init__(self) -> None:
        self._choice: ContextVar[_Choice | None] = ContextVar("forkmind_choice", default=None)
        self._last: ContextVar[_Last | None] = ContextVar("forkmind_last", default=None)

    def _own_last(self) -> _Last | None:
        last = self._last.get()  # A task inherits its creator's variables.
        return last if last and last.owner() is _owner() else None

    @property
    def chosen(self) -> str | None:
        return choice.ref if (choice := self._choice.get()) else None

    @property
    def parent_id(self) -> str | None:
        if self.chosen == _ROOT:
            return None
        return self.chosen or (last.node_id if (last := self._own_last()) else None)

    def choose(self, ref: str | None) -> None:
        self._choice.set(_Choice(ref))
        self._last.set(None)

    def add_headers(self, request: Any) -> None:
        if self.chosen:
            request.headers.setdefault("x-forkmind-parent", self.chosen)
        last = self._own_last()
        # The same request again is another sample of that step, and not its next step.
        if last and (previous := last.previous if last.request == _digest(request) else last.node_id):
            request.headers.setdefault("x-forkmind-previous", previous)

    def note(self, response: Any) -> None:
        if node_id := response.headers.get("x-forkmind-node-id"):
            sent = response.request.headers
            before = sent.get("x-forkmind-parent") or sent.get("x-forkmind-previous")
            self._last.set(_Last(weakref.ref(_owner()), node_id, _digest(response.request), before))
            if choice := self._choice.get():
                choice.ref = None
                self._choice.set(None)


def _digest(request: Any) -> bytes:
    with suppress(RuntimeError):  # An upload is a stream, and no model's turn.
        return hashlib.sha256(request.content).digest()
    return b""


class _Route(NamedTuple):
    proxy: str
    named: Any  # The base URL as the official client worked it out, from arguments, variables or a profile.
    upstream: str | None  # None leaves the choice to the proxy.


class Chained:
    """Mixed in before an official client, which chooses a provider as usual and is then pointed at the proxy."""

    _url_variable: str
    _url_suffix: str
    _connection_error: type[Any]
    base_url: Any

    def __init__(self, *, upstream: str | None = None, proxy: str | None = None, **options: Any) -> None:
        """`upstream` is the provider's base URL, and `proxy` is ForkMind's. The rest goes to the official client."""
        original: Chained | None = options.pop("_forkmind_original", None)
        self._chain: Chain = original._chain if original else Chain()
        settings = original._settings if original else load_settings(Path.cwd(), os.environ)
        self._settings: Settings = settings
        given = str(options.get("base_url") or os.environ.get(self._url_variable) or "")
        if proxy:
            proxy = check_base_url(proxy, "`proxy`").removesuffix("/v1")
        else:
            proxy = original._route.proxy if original else proxy_url(settings, given)
        self._token: str | None = token_for(settings, proxy)
        if options.get("provider"):
            raise InputError("A `provider` signs requests for its own host. Name one with `upstream` instead.")
        at_proxy = bool(given) and same_server(check_base_url(given, "`base_url`"), proxy)
        if upstream:
            upstream = check_base_url(upstream, "`upstream`")
            if options.get("base_url") and not at_proxy:
                raise InputError(
                    "`base_url` and `upstream` both name a provider. Give one, and ForkMind's URL as `proxy`."
                )
            options["base_url"] = given if at_proxy else upstream
        super().__init__(**options)
        named = str(self.base_url)
        if original and not upstream and (at_proxy or self.base_url == original._route.named):
            upstream = original._route.upstream
        elif not (upstream or at_proxy) and (given or all(origin(named) != origin(one.url) for one in BUILT_IN[:2])):
            upstream = check_base_url(named, "`base_url`")
        self._route: _Route = _Route(proxy, self.base_url, upstream)
        if not same_server(named, proxy):
            self.base_url = proxy + self._url_suffix

    def copy(self, **options: Any) -> Self:
        """A copy shares this client's chain."""
        unwrapped = shallow_copy(self)
        if same_server(str(self.base_url), self._route.proxy):
            unwrapped.base_url = self._route.named
        if upstream := options.pop("upstream", None):
            options["base_url"] = check_base_url(upstream, "`upstream`")
        more = {**self._kept_by_copy(options), **options.pop("_extra_kwargs", {}), "_forkmind_original": self}
        made: Self = super(Chained, unwrapped).copy(**options, _extra_kwargs=more)  # type: ignore[misc]
        return made

    def _kept_by_copy(self, options: dict[str, Any]) -> dict[str, Any]:
        """Arguments that the official `copy` does not pass on to a subclass."""
        return {}

    def _add_headers(self, request: Any) -> None:
        # Not among the default headers, which a copy can replace: the key would then go to the default provider.
        if self._token and same_server(str(request.url), self._route.proxy):
            request.headers.setdefault(TOKEN_HEADER, self._token)
        if self._route.upstream:
            request.headers.setdefault("x-forkmind-upstream", self._route.upstream)
        self._chain.add_headers(request)

    with_options = copy

    @property
    def parent_id(self) -> str | None:
        """What `set_parent` chose, or else this thread's or task's last node."""
        return self._chain.parent_id

    def set_parent(self, ref: str | None) -> None:
        """Hang the next call under this node, whatever its content. None makes it a root."""
        self._chain.choose(ref or _ROOT)

    def reset_parent(self) -> None:
        """Forget the last call, so that only its content decides the next one's parent."""
        self._chain.choose(None)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """Keeps the SDK's own error type, which callers already catch."""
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


class SyncChained(Chained):
    def _prepare_request(self, request: Any) -> None:
        super()._prepare_request(request)  # type: ignore[misc]
        self._add_headers(request)

    def _process_response(self, **given: Any) -> Any:
        self._chain.note(given["response"])
        return super()._process_response(**given)  # type: ignore[misc]

    def request(self, *args: Any, **options: Any) -> Any:
        with self._explained():
            return super().request(*args, **options)  # type: ignore[misc]


class AsyncChained(Chained):
    async def _prepare_request(self, request: Any) -> None:
        await super()._prepare_request(request)  # type: ignore[misc]
        self._add_headers(request)

    async def _process_response(self, **given: Any) -> Any:
        self._chain.note(given["response"])
        return await super()._process_response(**given)  # type: ignore[misc]

    async def request(self, *args: Any, **options: Any) -> Any:
        with self._explained():
            return await super().request(*args, **options)  # type: ignore[misc]
