"""The changes to uvicorn's HTTP protocol that a relay needs."""

import asyncio
from typing import Any, cast

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol, RequestResponseCycle

from forkmind.capture.proxy.asgi import Receive


def cut_connection(receive: Receive) -> None:
    """Close a request's connection at once, for which ASGI has no message. `receive` is uvicorn's own.

    Once the reply is complete nothing is done, since the connection may be serving someone else's request.
    """
    cycle: RequestResponseCycle = cast(Any, receive).__self__
    if not cycle.response_complete:
        cycle.transport.abort()


class DecliningProtocol(HttpToolsProtocol):
    """Declines `Upgrade: h2c`, which Java's and curl's HTTP/2 clients offer along with an ordinary request.

    httptools takes whatever follows such a head for the new protocol, and uvicorn drops it. So the head is parsed again
    without the offer, and the body then counts.
    """

    _plain_head = b""  # The head without its offer, while it waits to be parsed again.

    def data_received(self, data: bytes) -> None:
        self._unset_keepalive_if_required()
        while data:
            try:
                self.parser.feed_data(data)
                return
            except httptools.HttpParserError:
                self.send_400_response("Invalid HTTP request received.")
                return
            except httptools.HttpParserUpgrade as offer:
                if not self._plain_head:  # A WebSocket, which the proxy refuses.
                    return
                body_start = offer.args[0]
                data = self._plain_head + data[body_start:]
                self._plain_head = b""
                # The old parser is done if that head asked to close the connection.
                self.parser = httptools.HttpRequestParser(self)

    def _has_offer_to_decline(self) -> bool:
        if not self.parser.should_upgrade():
            return False
        protocol = dict(self.headers).get(b"upgrade")
        return protocol is not None and protocol.lower() != b"websocket"

    def on_headers_complete(self) -> None:
        if self._has_offer_to_decline():
            version = self.parser.get_http_version().encode()
            request_line = b"%s %s HTTP/%s" % (self.parser.get_method(), self.url, version)
            header_lines = [b"%s: %s" % (name, value) for name, value in self.headers if name != b"upgrade"]
            self._plain_head = b"\r\n".join([request_line, *header_lines, b"", b""])
        else:
            super().on_headers_complete()

    def on_message_complete(self) -> None:
        if not self._plain_head:
            super().on_message_complete()


class _JoiningTransport:
    """A transport that holds a reply's head back, until the next write or the end of this turn of the event loop."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._loop = asyncio.get_running_loop()
        self._head = b""
        self.is_closing = transport.is_closing

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def write(self, data: bytes) -> None:
        head = self._head
        self._head = b""
        if not head and data.startswith(b"HTTP/1.1 200"):
            self._head = data
            self._loop.call_soon(self._flush)
        else:
            self._transport.write(head + data)

    def close(self) -> None:
        self._flush()
        self._transport.close()

    def _flush(self) -> None:
        if self._head and not self.is_closing():
            self.write(b"")


class JoiningProtocol(DecliningProtocol):
    """Sends a reply's head and its first bytes in one packet. uvicorn writes each alone, and wakes the client twice."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.transport = cast(asyncio.Transport, _JoiningTransport(transport))
