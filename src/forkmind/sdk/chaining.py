"""What the SDK wrappers share: finding the proxy, and remembering each thread's or task's last call."""

import asyncio
import hashlib
import os
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

from forkmind.errors import InputError
from forkmind.providers.urls import check_base_url, same_server
from forkmind.settings import Settings, load_settings


def proxy_url(settings: Settings) -> str:
    given = settings.env.get("FORKMIND_PROXY")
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


class Chained:
    """Mixed in before an official client."""

    _url_variable: str
    _url_suffix: str
    _connection_error: type[Any]
    base_url: Any

    def __init__(self, *, upstream: str | None = None, proxy: str | None = None, **options: Any) -> None:
        """`upstream` is the provider's base URL, and `proxy` is ForkMind's. The rest goes to the official client."""
        self._chain = options.pop("_forkmind_chain", None)
        if self._chain is None:  # Not a copy, whose URL and headers are already ours.
            self._chain = Chain()
            proxy = (
                check_base_url(proxy, "`proxy`").removesuffix("/v1")
                if proxy
                else proxy_url(load_settings(Path.cwd(), os.environ))
            )
            given = str(options.get("base_url") or os.environ.get(self._url_variable) or "")
            at_proxy = bool(given) and same_server(check_base_url(given, "`base_url`"), proxy)
            if upstream and options.get("base_url") and not at_proxy:
                raise InputError(
                    "`base_url` and `upstream` both name a provider. Give one, and ForkMind's URL as `proxy`."
                )
            options["base_url"] = given if at_proxy else proxy + self._url_suffix
            if upstream := upstream or (None if at_proxy else given):
                header = {"x-forkmind-upstream": check_base_url(upstream, "`upstream`")}
                options["default_headers"] = {**(options.get("default_headers") or {}), **header}
        super().__init__(**options)

    def copy(self, **options: Any) -> Self:
        """A copy shares this client's chain."""
        if url := options.pop("base_url", None):
            options["default_headers"] = {**(options.get("default_headers") or {}), "x-forkmind-upstream": str(url)}
        made: Self = super().copy(**options, _extra_kwargs={"_forkmind_chain": self._chain})  # type: ignore[misc]
        return made

    with_options = copy

    @property
    def parent_id(self) -> str | None:
        """What `set_parent` chose, or else this thread's or task's last node."""
        found: str | None = self._chain.parent_id
        return found

    def set_parent(self, ref: str | None) -> None:
        """Hang the next call under this node, whatever its content. None makes it a root."""
        self._chain.choose(ref or "none")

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
                    f"No ForkMind proxy answers at {self.base_url}. Start one with `forkmind start`, run this program "
                    "with `forkmind run --`, or use `with forkmind.record():`. FORKMIND_PROXY names another address."
                )
                error.args = (error.message,)
            raise


class SyncChained(Chained):
    def _prepare_request(self, request: Any) -> None:
        super()._prepare_request(request)  # type: ignore[misc]
        self._chain.add_headers(request)

    def _process_response(self, **given: Any) -> Any:
        self._chain.note(given["response"])
        return super()._process_response(**given)  # type: ignore[misc]

    def request(self, *args: Any, **options: Any) -> Any:
        with self._explained():
            return super().request(*args, **options)  # type: ignore[misc]


class AsyncChained(Chained):
    async def _prepare_request(self, request: Any) -> None:
        await super()._prepare_request(request)  # type: ignore[misc]
        self._chain.add_headers(request)

    async def _process_response(self, **given: Any) -> Any:
        self._chain.note(given["response"])
        return await super()._process_response(**given)  # type: ignore[misc]

    async def request(self, *args: Any, **options: Any) -> Any:
        with self._explained():
            return await super().request(*args, **options)  # type: ignore[misc]
