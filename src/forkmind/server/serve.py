"""`forkmind start`: the proxy and the API on one port, until a signal."""

import gc
import signal
from collections.abc import Callable

from forkmind.capture.access import VARIABLE, Access, load_token
from forkmind.capture.exchange import Sender
from forkmind.capture.guard import Guard
from forkmind.capture.proxy import Proxy
from forkmind.capture.routing import Router
from forkmind.capture.serving import HttpServer, allow_many_sockets, listen, run_loop, url_of
from forkmind.providers.mock import Mind
from forkmind.providers.registry import Registry
from forkmind.server.api import create_api
from forkmind.server.dashboard import DemoStatus
from forkmind.settings import Settings
from forkmind.store.database import Database

_GRACE_S = 5
_ALLOCATIONS_PER_COLLECTION = 20_000  # At the default of 700, collecting took 8% of a call.


def serve(
    settings: Settings,
    database: Database,
    on_listening: Callable[[str, str], None],
    demo: DemoStatus | None = None,
    mock_mind: Mind | None = None,
) -> None:
    """`on_listening` gets the URL, and the dashboard's sign-in link."""
    registry, token = Registry(settings), load_token(settings)
    access = Access(token, required=False)
    allow_many_sockets()

    async def main() -> None:
        sender = Sender(settings, database, server=True)
        sender.client.mock_mind = mock_mind
        try:
            api = create_api(
                settings, database, registry, sender, lambda: server.should_exit, demo or DemoStatus(), access
            )
            with listen(settings.host, settings.port) as listener:
                router = Router(registry, listener.getsockname()[1])
                server: HttpServer = HttpServer(Proxy(sender, router, Guard(settings.host), behind=api), _GRACE_S)
                for number in (signal.SIGINT, signal.SIGTERM):
                    signal.signal(number, server.handle_exit)
                gc.freeze()  # What is loaded by now lives on, so the collector need not visit it again.
                gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
                on_listening(
                    url_of(listener),
                    f"{url_of(listener)}/sign-in" + f"?token={token}" * (not settings.env.get(VARIABLE)),
                )
                await server.serve_until_stopped(listener)
        finally:
            await sender.close()

    run_loop(main())
