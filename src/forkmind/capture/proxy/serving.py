"""Putting an ASGI application on a socket."""

import asyncio
import errno
import logging
import socket
import sys
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import uvicorn

from forkmind.capture.proxy.asgi import App
from forkmind.capture.proxy.uvicorn_patches import JoiningProtocol
from forkmind.errors import ForkMindError

_Result = TypeVar("_Result")

_BACKLOG = 2048
# uvicorn's complaints about what the relay does on purpose: pass on a cut, and stop.
_EXPECTED = ("ASGI callable returned without", "Cancel ")


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise ForkMindError(
                f"Port {port} on {host} is in use, perhaps by another `forkmind start`. "
                f"Stop that program, or choose another port: --port {port % 65535 + 1} or FORKMIND_PORT."
            ) from error
        reason = str(error.strerror).partition(" (while")[0]
        raise ForkMindError(
            f"Cannot listen on {host}, port {port}: {reason}. Choose another --host or --port."
        ) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _is_news(record: logging.LogRecord) -> bool:
    error = record.exc_info[1] if record.exc_info else None
    if error and isinstance(cause := error.__cause__, ForkMindError):  # It was too late for an error reply.
        record.msg, record.args, record.exc_info = "A reply was cut short. %s", (cause,), None
    return not isinstance(error, asyncio.CancelledError) and not str(record.msg).startswith(_EXPECTED)


class HttpServer(uvicorn.Server):
    """Adds no header of its own and logs no URL, since a query can hold a key. Signals are the owner's."""

    def __init__(self, app: App, grace_s: int) -> None:
        logging.getLogger("uvicorn.error").addFilter(_is_news)
        super().__init__(
            uvicorn.Config(
                app,
                interface="asgi3",
                http=JoiningProtocol,
                ws="none",
                lifespan="off",
                log_config=None,
                access_log=False,
                proxy_headers=False,
                server_header=False,
                date_header=False,
                backlog=_BACKLOG,
                timeout_keep_alive=620,  # Longer than clients keep theirs, so that they never reuse a dead one.
                timeout_graceful_shutdown=grace_s,
            )
        )

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield

    async def also_on(self, listener: socket.socket) -> asyncio.Server:
        """Serve the same application on one more socket, until the result is closed."""

        def protocol() -> Any:
            kind: Any = self.config.http_protocol_class
            return kind(config=self.config, server_state=self.server_state, app_state={})

        if not self.config.loaded:
            self.config.load()
        return await asyncio.get_running_loop().create_server(protocol, sock=listener, backlog=_BACKLOG)

    async def serve_until_stopped(self, listener: socket.socket) -> None:
        await self.serve([listener])
        if unfinished := set(self.server_state.tasks):  # They record how far they got.
            for task in unfinished:
                if not task.cancelling():
                    task.cancel()
            await asyncio.wait(unfinished)


def run_loop(main: Coroutine[Any, Any, _Result]) -> _Result:
    if sys.platform == "win32":
        return asyncio.run(main)
    import uvloop

    return uvloop.run(main)


def allow_many_sockets() -> None:
    """A stream takes two, and the usual soft limit is 1,024 (256 on macOS)."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = 10240 if hard == resource.RLIM_INFINITY else min(hard, 10240)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
