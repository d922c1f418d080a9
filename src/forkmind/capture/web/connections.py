"""Reading a client's connection to the forward proxy, with uvicorn's HTTP protocol."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any, NamedTuple

import httptools

from forkmind.capture.proxy.asgi import App, Scope
from forkmind.capture.proxy.serving import HttpServer
from forkmind.capture.proxy.uvicorn_patches import DecliningProtocol

TARGET = "forkmind.target"  # In a scope: what followed the method. To a proxy, that is a whole URL or an address.


class Stream(NamedTuple):
    """Both directions of a connection."""

    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter


TakeOver = Callable[[Scope, Stream], Coroutine[Any, Any, None]]


class ProxyProtocol(DecliningProtocol):
    """Gives ordinary requests to `app`. After a CONNECT or a WebSocket's opening, `take_over` gets the connection."""

    def __init__(self, server: HttpServer, app: App, take_over: TakeOver, tunnels: set[asyncio.Task[None]]) -> None:
        """`server` ends the requests when it stops. The tasks that take over are put in `tunnels`."""
        super().__init__(config=server.config, server_state=server.server_state, app_state={})
        self.app = app
        self._take_over = take_over
        self._tunnels = tunnels
        self._leaves_http = False

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        if self._leaves_http:
            _, _, after_head = data.partition(b"\r\n\r\n")
            self._hand_over(after_head)

    def on_headers_complete(self) -> None:
        if self._has_offer_to_decline():
            super().on_headers_complete()
            return
        scope: Any = self.scope
        scope[TARGET] = self.url.decode("latin-1")
        scope["method"] = self.parser.get_method().decode()
        if self.parser.should_upgrade():
            self._leaves_http = True
            return
        if httptools.parse_url(self.url).path is None:  # uvicorn cannot read a URL that ends with its host.
            self.url = b"/"
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        if not self._leaves_http:
            super().on_message_complete()

    def _hand_over(self, unread: bytes) -> None:
        self.connections.discard(self)
        reader = asyncio.StreamReader()
        reader.feed_data(unread)
        protocol = asyncio.StreamReaderProtocol(reader)
        protocol.connection_made(self.transport)
        self.transport.set_protocol(protocol)
        writer = asyncio.StreamWriter(self.transport, protocol, reader, self.loop)
        task = self.loop.create_task(self._take_over(dict(self.scope), Stream(reader, writer)))
        self._tunnels.add(task)
        task.add_done_callback(self._tunnels.discard)
