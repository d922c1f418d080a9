"""A proxy of one run's own, on a free port and a background thread."""

import secrets
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager
from copy import copy

from forkmind.capture.call import Call, Caller, Hooks
from forkmind.capture.exchange import Sender
from forkmind.capture.guard import Guard
from forkmind.capture.proxy import Proxy
from forkmind.capture.routing import Router
from forkmind.capture.serving import HttpServer, listen, run_loop, url_of
from forkmind.history.clock import now_us
from forkmind.history.records import Recording, RunRecord
from forkmind.history.runs import check_run_name
from forkmind.providers.registry import Provider, Registry
from forkmind.settings import Settings
from forkmind.store.database import Database

_HOST = "127.0.0.1"

# Told on the proxy's thread that a call is over. It has no recording if it was interrupted.
AfterSend = Callable[[Call, Recording | None], None]


class _TellingSender(Sender):
    def __init__(self, settings: Settings, database: Database, run_id: str, after_send: AfterSend) -> None:
        super().__init__(settings, database, run_id)
        self._after_send = after_send

    async def send(self, call: Call, caller: Caller) -> Recording:
        recording = None
        try:
            recording = await super().send(call, caller)
            return recording
        finally:
            self._after_send(call, recording)


def new_run(name: str | None, command: list[str], cwd: str) -> RunRecord:
    name = None if name is None else check_run_name(name)
    return RunRecord(id=secrets.token_hex(6), started_us=now_us(), name=name, command=command, cwd=cwd)


@contextmanager
def private_proxy(
    settings: Settings,
    database: Database,
    run: RunRecord,
    overrides: Mapping[str, Provider],
    hooks: Hooks | None = None,
    after_send: AfterSend = lambda call, recording: None,
) -> Iterator[str]:
    """Yields the proxy's URL. The run is stored at the start, and again as it stands at the end."""
    registry = Registry(settings)
    listener = listen(_HOST, 0)
    started: Future[HttpServer] = Future()

    async def serve() -> None:
        sender = _TellingSender(settings, database, run.id, after_send)
        try:
            sender.recorder.save_run(copy(run))
            router = Router(registry, listener.getsockname()[1], overrides)
            server = HttpServer(Proxy(sender, router, Guard(_HOST), hooks=hooks, count_steps=True), 1)
            started.set_result(server)
            await server.serve_until_stopped(listener)
        finally:
            run.ended_us = now_us()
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
        url = url_of(listener)
        thread = threading.Thread(target=work, name="forkmind-proxy", daemon=True)
        thread.start()
        server = started.result()
        try:
            yield url
        finally:
            server.should_exit = True
            thread.join()
