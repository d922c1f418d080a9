"""`forkmind start`: the proxy and the API on one port, until a signal."""

import signal
import socket
from collections.abc import Callable
from dataclasses import dataclass

from forkmind.capture.gc_tuning import tune_garbage_collector
from forkmind.capture.proxy.origin_check import OriginCheck
from forkmind.capture.proxy.proxy import Proxy
from forkmind.capture.proxy.routing import Router
from forkmind.capture.proxy.serving import HttpServer, allow_many_sockets, listen, run_loop, url_of
from forkmind.capture.proxy.token_auth import TokenAuth, load_token
from forkmind.capture.recorder.sender import Sender
from forkmind.history.read.nodes import newest_cursor
from forkmind.providers.mock import MockScript
from forkmind.providers.network import Network
from forkmind.providers.registry import Registry
from forkmind.providers.urls import is_loopback
from forkmind.server.api import create_api
from forkmind.server.dashboard import DemoStatus
from forkmind.server.workers import run_workers
from forkmind.settings import Settings
from forkmind.store.database import Database
from forkmind.telemetry.live import configured_exporter, exporting

_INTERRUPT_GRACE_S = 5


@dataclass(frozen=True)
class _Worker:
    settings: Settings
    database: Database
    listener: socket.socket
    access: TokenAuth
    since: int  # Where metrics start counting.
    demo: DemoStatus
    mock_script: MockScript | None

    def run(self, on_ready: Callable[[], None] = lambda: None) -> None:
        with exporting(self.settings, self.database):
            run_loop(self._serve(on_ready))

    async def _serve(self, on_ready: Callable[[], None]) -> None:
        settings, registry = self.settings, Registry(self.settings)
        sender = Sender(settings, self.database, server=True)
        sender.client.mock_script = self.mock_script
        if not is_loopback(settings.host):
            sender.client.allow_only(registry.for_sharing)

        def stop(number: int, _: object) -> None:
            """SIGTERM lets calls in flight finish. Ctrl-C gives them a moment, and a second signal none."""
            if number == signal.SIGTERM:
                server.config.timeout_graceful_shutdown = settings.shutdown_grace_s
            server.force_exit, server.should_exit = server.should_exit, True

        try:
            api = create_api(
                settings,
                self.database,
                registry,
                sender,
                lambda: server.should_exit,
                self.demo,
                self.access,
                self.since,
            )
            router, guard = (
                Router(registry, self.listener.getsockname()[1]),
                OriginCheck(settings.host, settings.allowed_hosts),
            )
            server: HttpServer = HttpServer(
                Proxy(sender, router, guard, auth=self.access, behind=api), _INTERRUPT_GRACE_S
            )
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, stop)
            tune_garbage_collector()
            on_ready()
            await server.serve_until_stopped(self.listener)
        finally:
            await sender.close()


def serve(
    settings: Settings,
    database: Database,
    on_listening: Callable[[str, str], None],
    demo: DemoStatus | None = None,
    mock_script: MockScript | None = None,
    workers: int = 1,
) -> None:
    """`on_listening` gets the URL, and the dashboard's sign-in link. That holds the token unless the user set it."""
    Registry(settings), Network(settings)  # A bad setting is reported once, before anything listens.
    configured_exporter(settings, database)
    token = load_token(settings)
    access = TokenAuth(token, required=bool(settings.token) or not is_loopback(settings.host))
    allow_many_sockets()
    with listen(settings.host, settings.port) as listener:
        url = url_of(listener)
        link = f"{url}/sign-in" + ("" if settings.token else f"?token={token}")
        worker = _Worker(
            settings, database, listener, access, newest_cursor(database), demo or DemoStatus(), mock_script
        )
        if workers == 1:
            return worker.run(lambda: on_listening(url, link))
        database.close()
        return run_workers(workers, worker.run, lambda: on_listening(url, link), listener.close)
