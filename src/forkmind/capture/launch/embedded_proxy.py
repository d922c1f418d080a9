"""A proxy of one run's own, on a free port and a background thread."""

import secrets
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager, contextmanager, nullcontext
from copy import copy

from forkmind.capture.call import Call, Caller, Hooks
from forkmind.capture.proxy.asgi import Receive, Scope, Send
from forkmind.capture.proxy.origin_check import OriginCheck
from forkmind.capture.proxy.proxy import Proxy
from forkmind.capture.proxy.routing import Router
from forkmind.capture.proxy.serving import HttpServer, listen, run_loop
from forkmind.capture.proxy.token_auth import TokenAuth
from forkmind.capture.recorder.sender import Sender
from forkmind.history.clock import now_us
from forkmind.history.read.runs import check_run_name
from forkmind.history.records import NewAttempt, RunRecord
from forkmind.providers.registry import Provider, Registry
from forkmind.settings import Settings
from forkmind.store.database import Database

_HOST = "127.0.0.1"

# Told on the proxy's thread that a call is over. It has no recording if it was interrupted.
AfterSend = Callable[[Call, NewAttempt | None], None]


class _TellingSender(Sender):
    def __init__(self, settings: Settings, database: Database, run_id: str | None, after_send: AfterSend) -> None:
        super().__init__(settings, database, run_id)
        self._after_send = after_send

    async def send(self, call: Call, caller: Caller) -> NewAttempt:
        recording = None
        try:
            recording = await super().send(call, caller)
            return recording
        finally:
            self._after_send(call, recording)


class EmbeddedProxy:
    """A private proxy, which can give further programs a port and hooks of their own."""

    def __init__(self, sender: Sender, router: Router, port: int, hooks: Hooks | None, token: str | None) -> None:
        """Where the user has set a token, it needs one too. It puts its own in its URLs, where others may see it."""
        self.sender, self._router, own = sender, router, secrets.token_hex(16)
        self._access = TokenAuth(own, token, required=True) if token else None
        self._prefix = f"/t/{own}" if token else ""
        self._proxies = {port: self._proxy(hooks)}
        self.server = HttpServer(self._dispatch, 1)

    def _proxy(self, hooks: Hooks | None) -> Proxy:
        return Proxy(self.sender, self._router, OriginCheck(_HOST), access=self._access, hooks=hooks, count_steps=True)

    def url_at(self, port: int) -> str:
        return f"http://{_HOST}:{port}{self._prefix}"

    async def _dispatch(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._proxies[scope["server"][1]](scope, receive, send)

    async def add_port(self, hooks: Hooks) -> tuple[int, Callable[[], None]]:
        """The port, and what closes it."""
        port = (listener := listen(_HOST, 0)).getsockname()[1]
        self._proxies[port] = self._proxy(hooks)
        return port, (await self.server.also_on(listener)).close


def new_run(name: str | None, command: list[str], cwd: str) -> RunRecord:
    name = None if name is None else check_run_name(name)
    return RunRecord(id=secrets.token_hex(6), started_us=now_us(), name=name, command=command, cwd=cwd)


@contextmanager
def embedded_proxy(
    settings: Settings,
    database: Database,
    run: RunRecord | None,
    overrides: Mapping[str, Provider],
    hooks: Hooks | None = None,
    after_send: AfterSend = lambda call, recording: None,
    companion: Callable[[EmbeddedProxy], AbstractAsyncContextManager[None]] = lambda host: nullcontext(),
) -> Iterator[str]:
    """Yields the proxy's URL. The run is stored at the start, and again as it stands at the end.

    `companion` is entered on the proxy's event loop, for as long as the proxy serves.
    """
    registry = Registry(settings)
    listener = listen(_HOST, 0)
    started: Future[EmbeddedProxy] = Future()

    async def serve() -> None:
        sender = _TellingSender(settings, database, run.id if run else None, after_send)
        try:
            if run:
                sender.recorder.save_run(copy(run))
            host = EmbeddedProxy(sender, Router(registry, port, overrides), port, hooks, settings.token)
            async with companion(host):
                started.set_result(host)
                await host.server.serve_until_stopped(listener)
        finally:
            if run:
                run.ended_us = run.ended_us or now_us()
                sender.recorder.save_run(run)
            await sender.close()

    def work() -> None:
        try:
            run_loop(serve())
        except BaseException as error:
            if started.done():
                raise
            started.set_exception(error)

    with listener:
        port = listener.getsockname()[1]
        thread = threading.Thread(target=work, name="forkmind-proxy", daemon=True)
        thread.start()
        host = started.result()
        try:
            yield host.url_at(port)
        finally:
            host.server.should_exit = True
            thread.join()
