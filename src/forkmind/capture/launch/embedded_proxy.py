"""A proxy of one run's own, on a free port and a background thread."""

import asyncio
import secrets
import threading
from collections.abc import Callable, Coroutine, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from copy import copy
from typing import Any, NamedTuple, TypeVar

from forkmind.access.authors import own_author
from forkmind.capture.hooks import Hook
from forkmind.capture.proxy.asgi import Receive, Scope, Send
from forkmind.capture.proxy.budget import BodyBudget
from forkmind.capture.proxy.origin_check import OriginCheck
from forkmind.capture.proxy.proxy import Proxy
from forkmind.capture.proxy.routing import Router
from forkmind.capture.proxy.serving import HttpServer, listen, run_loop
from forkmind.capture.proxy.token_auth import TokenAuth
from forkmind.capture.recorder.sender import Sender
from forkmind.history.clock import now_us
from forkmind.history.read.runs import check_run_name
from forkmind.history.records import RunRecord
from forkmind.providers.registry import Provider, Registry
from forkmind.settings import Settings
from forkmind.store.database import Database

_Result = TypeVar("_Result")

_HOST = "127.0.0.1"
_SHUTDOWN_GRACE_S = 1


class ExtraPort(NamedTuple):
    """One more address of an embedded proxy."""

    number: int
    proxy: "EmbeddedProxy"  # As the program on this port has it, with its own URL and run.
    close: Callable[[], None]


class EmbeddedProxy:
    """A running proxy inside this process. It can give further programs a port and hooks of their own."""

    def __init__(self, sender: Sender, router: Router, port: int, hooks: Sequence[Hook], settings: Settings) -> None:
        """Where the user has set a token, this needs one too. URLs can be seen by others, so they hold another."""
        token = settings.token
        own_token = secrets.token_hex(16)
        self.sender = sender
        self._loop = asyncio.get_running_loop()
        self._router = router
        self._budget = BodyBudget(settings)  # One for all the ports.
        self._auth = TokenAuth(own_token, token, required=True) if token else None
        self._prefix = f"/t/{own_token}" if token else ""
        self._proxies: dict[int, Proxy] = {}  # By port.
        self._port = port
        self.url = self._add_proxy(port, hooks)
        self.server = HttpServer(self.dispatch, _SHUTDOWN_GRACE_S)

    def run(self, work: Coroutine[Any, Any, _Result]) -> _Result:
        """From another thread: run this on the proxy's event loop, and wait for its result."""
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def add_port(self, run_id: str, hooks: Sequence[Hook]) -> ExtraPort:
        """Calls to the new port are that run's. They count their own steps, and pass these hooks, not the proxy's."""
        listener = listen(_HOST, 0)
        port = listener.getsockname()[1]
        proxy = copy(self)
        proxy.sender = self.sender.for_run(run_id)
        proxy._port = port
        proxy.url = proxy._add_proxy(port, hooks)
        server = await self.server.also_on(listener)
        return ExtraPort(number=port, proxy=proxy, close=server.close)

    def has_port(self, port: int) -> bool:
        return port in self._proxies

    def as_own(self, scope: Scope, path: str) -> Scope:
        """A request that was meant for another server, as if it had been sent to this path of the proxy's URL."""
        headers = [(name, value) for name, value in scope["headers"] if name not in (b"host", b"origin")]
        return {
            **scope,
            "server": (_HOST, self._port),
            "raw_path": (self._prefix + path).encode("latin-1"),
            "headers": [(b"host", _HOST.encode()), *headers],
        }

    def _add_proxy(self, port: int, hooks: Sequence[Hook]) -> str:
        self._proxies[port] = Proxy(
            self.sender, self._router, OriginCheck(_HOST), self._budget, auth=self._auth, hooks=hooks, count_steps=True
        )
        return f"http://{_HOST}:{port}{self._prefix}"

    async def dispatch(self, scope: Scope, receive: Receive, send: Send) -> None:
        port = scope["server"][1]
        await self._proxies[port](scope, receive, send)


def new_run(name: str | None, command: list[str], cwd: str) -> RunRecord:
    """The record of a run that starts now."""
    if name is not None:
        name = check_run_name(name)
    return RunRecord(
        id=secrets.token_hex(6), started_us=now_us(), name=name, command=command, cwd=cwd, redirects_native_clients=True
    )


@contextmanager
def embedded_proxy(
    settings: Settings,
    database: Database,
    run: RunRecord | None,
    overrides: Mapping[str, Provider],
    hooks: Sequence[Hook] = (),
) -> Iterator[EmbeddedProxy]:
    """Serve during the block. The run is stored at the start, and again as it stands at the end."""
    registry = Registry(settings)
    author = own_author(settings, database)
    if run:
        run.author = author
    listener = listen(_HOST, 0)
    port = listener.getsockname()[1]
    started: Future[EmbeddedProxy] = Future()

    async def serve() -> None:
        sender = Sender(settings, database, run.id if run else None, author=author)
        try:
            if run:
                sender.recorder.save_run(copy(run))
            proxy = EmbeddedProxy(sender, Router(registry, port, overrides), port, hooks, settings)
            started.set_result(proxy)
            await proxy.server.serve_until_stopped(listener)
        finally:
            if run:
                run.ended_us = run.ended_us or now_us()
                sender.recorder.save_run(run)
            await sender.close()

    def serve_on_own_loop() -> None:
        try:
            run_loop(serve())
        except BaseException as error:
            if started.done():
                raise
            started.set_exception(error)

    with listener:
        thread = threading.Thread(target=serve_on_own_loop, name="forkmind-proxy", daemon=True)
        thread.start()
        proxy = started.result()
        try:
            yield proxy
        finally:
            proxy.server.should_exit = True
            thread.join()
