"""Runs the server of `forkmind start`: the proxy and the API on one port, until a signal."""

import logging
import signal
import socket
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from forkmind.access.known_tokens import KnownTokens
from forkmind.access.tokens import list_tokens, refuse_as_servers_own
from forkmind.capture.gc_tuning import tune_garbage_collector
from forkmind.capture.proxy.budget import BodyBudget
from forkmind.capture.proxy.origin_check import OriginCheck
from forkmind.capture.proxy.proxy import Proxy
from forkmind.capture.proxy.routing import Router
from forkmind.capture.proxy.serving import HttpServer, allow_many_sockets, listen, run_loop, url_of
from forkmind.capture.proxy.token_auth import TokenAuth, load_token
from forkmind.capture.recorder.sender import Sender
from forkmind.errors import StoreError
from forkmind.history.read.nodes import newest_cursor
from forkmind.history.records import OffloadOptions
from forkmind.offload.hook import offload_hooks
from forkmind.providers.mock import MockScript
from forkmind.providers.network import Network
from forkmind.providers.registry import Registry
from forkmind.providers.urls import is_loopback
from forkmind.server.api import create_api
from forkmind.server.dashboard import DemoStatus
from forkmind.server.workers import run_workers
from forkmind.settings import Settings
from forkmind.store.database import Database
from forkmind.store.engines.sqlite import DamagedStoreError
from forkmind.telemetry.live import configured_exporter, exporting

log = logging.getLogger("forkmind")

_INTERRUPT_GRACE_S = 5


@dataclass(frozen=True, kw_only=True)
class _ServerWorker:
    """What one process needs to serve. With several workers, each is forked with a copy of it."""

    settings: Settings
    database: Database
    listener: socket.socket
    auth: TokenAuth
    named_tokens: KnownTokens
    metrics_cursor: int  # Metrics count the attempts after it.
    demo: DemoStatus
    mock_script: MockScript | None
    offload: OffloadOptions | None

    def run(self, on_ready: Callable[[], None] = lambda: None) -> None:
        """Serve until a signal."""
        with exporting(self.settings, self.database):
            run_loop(self._serve(on_ready))

    async def _serve(self, on_ready: Callable[[], None]) -> None:
        settings = self.settings
        registry = Registry(settings)
        sender = Sender(settings, self.database, server=True)
        sender.client.mock_script = self.mock_script
        if not is_loopback(settings.host):
            sender.client.allow_only(registry.for_sharing)
        if self.auth.required:  # Otherwise they are read once a request has one.
            self.named_tokens.follow()
        try:
            server = self._build_server(registry, sender)
            _stop_on_signals(server, settings)
            tune_garbage_collector()
            on_ready()
            await server.serve_until_stopped(self.listener)
        finally:
            await sender.close()
            self.named_tokens.close()

    def _build_server(self, registry: Registry, sender: Sender) -> HttpServer:
        """Put the proxy in front of the API. It takes the model calls, and passes the other requests on."""
        api = create_api(
            settings=self.settings,
            database=self.database,
            registry=registry,
            sender=sender,
            is_stopping=lambda: server.should_exit,
            demo=self.demo,
            auth=self.auth,
            metrics_cursor=self.metrics_cursor,
        )
        own_port = self.listener.getsockname()[1]
        router = Router(registry, own_port)
        origin_check = OriginCheck(self.settings.host, self.settings.allowed_hosts)
        hooks = offload_hooks(self.settings, self.offload)
        proxy = Proxy(sender, router, origin_check, BodyBudget(self.settings), auth=self.auth, behind=api, hooks=hooks)
        server: HttpServer = HttpServer(proxy, _INTERRUPT_GRACE_S)
        return server


def _stop_on_signals(server: HttpServer, settings: Settings) -> None:
    """Handle the signals. SIGTERM lets calls in flight finish, Ctrl-C gives them a moment, and a second signal none."""

    def stop(signal_number: int, _frame: object) -> None:
        if signal_number == signal.SIGTERM:
            server.config.timeout_graceful_shutdown = settings.shutdown_grace_s
        is_second_signal = server.should_exit
        server.force_exit = is_second_signal
        server.should_exit = True

    signal.signal(signal.SIGINT, stop)
    signal.signal(signal.SIGTERM, stop)


def _check_settings(settings: Settings, database: Database) -> None:
    """Build what each worker will build, so that a bad setting is reported once, before anything listens."""
    Registry(settings)
    Network(settings)
    configured_exporter(settings, database)


def _cursor_at_start(database: Database) -> int:
    """The newest attempt's cursor. A store that cannot even give that has nothing to serve."""
    try:
        return newest_cursor(database)
    except DamagedStoreError as error:
        raise StoreError(
            f"The server did not start. {error} Run that, and then start again. Until then, `forkmind run` still "
            "records a program, and its calls wait for the repair."
        ) from error


def _warn_of_named_tokens(database: Database) -> None:
    """Say so if the store has named users, whom a server that needs no token cannot hold to their roles."""
    with suppress(StoreError):  # A damaged store still records.
        if any(token.state == "active" for token in list_tokens(database)):
            log.warning("This server needs no token, so anyone can avoid a role by giving none. Set FORKMIND_TOKEN.")


def serve(
    settings: Settings,
    database: Database,
    on_listening: Callable[[str, str], None],
    demo: DemoStatus | None = None,
    mock_script: MockScript | None = None,
    workers: int = 1,
    offload: OffloadOptions | None = None,
) -> None:
    """Listen, and serve until a signal.

    `on_listening` gets the URL and the dashboard's sign-in link. The link holds the token, unless the user set that.
    """
    _check_settings(settings, database)
    metrics_cursor = _cursor_at_start(database)
    token = load_token(settings)
    refuse_as_servers_own(database, token)
    token_is_required = bool(settings.token) or not is_loopback(settings.host)
    if not token_is_required:
        _warn_of_named_tokens(database)
    allow_many_sockets()
    with listen(settings.host, settings.port) as listener:
        url = url_of(listener)
        sign_in_link = f"{url}/sign-in" if settings.token else f"{url}/sign-in?token={token}"
        announce = partial(on_listening, url, sign_in_link)
        named_tokens = KnownTokens(database)
        worker = _ServerWorker(
            settings=settings,
            database=database,
            listener=listener,
            auth=TokenAuth(token, required=token_is_required, named=named_tokens),
            named_tokens=named_tokens,
            metrics_cursor=metrics_cursor,
            demo=demo or DemoStatus(),
            mock_script=mock_script,
            offload=offload,
        )
        if workers == 1:
            worker.run(on_ready=announce)
        else:
            database.close()  # A connection must not be shared across a fork.
            run_workers(workers, worker.run, on_started=announce, on_stop=listener.close)
