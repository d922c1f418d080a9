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
_WANTED_OPEN_FILES = 10240
# uvicorn's complaints about what the relay does on purpose: pass on a cut, and stop.
_EXPECTED_COMPLAINTS = ("ASGI callable returned without", "Cancel ")


def listen(host: str, port: int) -> socket.socket:
    """A listening socket. Port 0 takes any free port."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            next_port = port % 65535 + 1
            raise ForkMindError(
                f"Port {port} on {host} is in use, perhaps by another `forkmind start`. "
                f"Stop that program, or choose another port with FORKMIND_PORT or `forkmind start --port {next_port}`."
            ) from error
        reason = str(error.strerror).partition(" (while")[0]
        raise ForkMindError(
            f"Cannot listen on {host}, port {port}: {reason}. Choose another host or port.", options=("host", "port")
        ) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket) -> str:
    """The URL at which this machine reaches the socket."""
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _is_worth_logging(record: logging.LogRecord) -> bool:
    """A filter for uvicorn's log. It also puts ForkMind's own errors in one line."""
    error = record.exc_info[1] if record.exc_info else None
    if error and isinstance(error.__cause__, ForkMindError):  # It was too late for an error reply.
        record.msg = "A reply was cut short. %s"
        record.args = (error.__cause__,)
        record.exc_info = None
    if isinstance(error, asyncio.CancelledError):
        return False
    return not str(record.msg).startswith(_EXPECTED_COMPLAINTS)


class HttpServer(uvicorn.Server):
    """uvicorn, set up for relaying.

    It adds no header of its own, and logs no URL, since a query can hold a key. It leaves signals to its owner.
    """

    def __init__(self, app: App, grace_s: int) -> None:
        logging.getLogger("uvicorn.error").addFilter(_is_worth_logging)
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
            protocol_class: Any = self.config.http_protocol_class
            return protocol_class(config=self.config, server_state=self.server_state, app_state={})

        if not self.config.loaded:
            self.config.load()
        return await asyncio.get_running_loop().create_server(protocol, sock=listener, backlog=_BACKLOG)

    async def serve_until_stopped(self, listener: socket.socket) -> None:
        """Serve until `should_exit` is set, and then cancel the calls that outlast the grace period."""
        await self.serve([listener])
        if unfinished := set(self.server_state.tasks):  # They record how far they got.
            for task in unfinished:
                if not task.cancelling():
                    task.cancel()
            await asyncio.wait(unfinished)


def run_loop(main: Coroutine[Any, Any, _Result]) -> _Result:
    """Run a coroutine on a new event loop, which is uvloop's where there is one."""
    if sys.platform == "win32":
        return asyncio.run(main)
    import uvloop

    return uvloop.run(main)


def allow_many_sockets() -> None:
    """Raise the limit on open files. A stream takes two, and the usual soft limit is 1,024 (256 on macOS)."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = _WANTED_OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _WANTED_OPEN_FILES)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
