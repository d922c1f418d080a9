"""Reading a client's connection to the forward proxy, with uvicorn's HTTP protocol."""

import asyncio
import re
import string
from collections.abc import Callable, Coroutine
from typing import Any, NamedTuple
from urllib.parse import quote_from_bytes

from forkmind.capture.proxy.asgi import App, Scope
from forkmind.capture.proxy.serving import HttpServer
from forkmind.capture.proxy.uvicorn_patches import DecliningProtocol

TARGET = "forkmind.target"  # In a scope: what followed the method. To a proxy, that is a whole URL or an address.
_ORIGIN = re.compile(rb"^\w+://[^/?#]*/?")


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
        self._is_between_requests = True

    def data_received(self, data: bytes) -> None:
        if self._is_between_requests:  # curl leaves letters such as ø unescaped, and the parser would refuse those.
            request_line, line_end, rest = data.partition(b"\r\n")
            data = quote_from_bytes(request_line, safe=f" {string.punctuation}\r\n").encode() + line_end + rest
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
        self.url = _ORIGIN.sub(b"/", self.url)  # uvicorn cannot read every whole URL, such as http://my_service.
        super().on_headers_complete()

    def on_message_begin(self) -> None:
        self._is_between_requests = False
        super().on_message_begin()

    def on_message_complete(self) -> None:
        self._is_between_requests = True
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
