"""Connections that pass as plain bytes: telling what one carries, reaching its server, and joining the two."""

import asyncio
import base64
import re
from contextlib import suppress
from typing import Literal, NamedTuple
from urllib.parse import unquote, urlsplit

from forkmind.capture.web.connections import Stream
from forkmind.capture.web.request import address_of, url_of
from forkmind.errors import UpstreamError
from forkmind.providers.network import Network
from forkmind.providers.registry import Provider
from forkmind.providers.urls import UrlOrigin, origin, without_secrets

_CHUNK_BYTES = 1 << 16
_CONNECT_TIMEOUT_S = 30
_SILENCE_S = 5  # A client that says nothing for this long waits for its server to speak first, as in SMTP.
_TLS_HANDSHAKE = b"\x16"
_HTTP_METHOD = re.compile(rb"(?:GET|HEAD|POST|PUT|PATCH|DELETE|OPTIONS|QUERY|PROPFIND|REPORT) /")


class FirstBytes(NamedTuple):
    """The first bytes that a client sent through a tunnel, and the protocol that they begin."""

    data: bytes
    protocol: Literal["http", "https", "other"]


async def read_first_bytes(client: Stream, port: int) -> FirstBytes:
    """Raises EOFError if the client leaves without a word."""
    try:
        async with asyncio.timeout(None if port in (80, 443) else _SILENCE_S):
            data = await client.reader.readexactly(1)
    except TimeoutError:
        return FirstBytes(b"", "other")
    if data != _TLS_HANDSHAKE:
        with suppress(TimeoutError):
            data += await asyncio.wait_for(client.reader.read(_CHUNK_BYTES), _SILENCE_S)
        return FirstBytes(data, "http" if _HTTP_METHOD.match(data) else "other")
    data += await client.reader.readexactly(4)  # The version, and the length of the client's hello.
    data += await client.reader.readexactly(int.from_bytes(data[-2:]))
    offers_only_http2 = b"\x00\x03\x02h2" in data or b"\x08grpc-exp" in data  # In its list of protocols, as gRPC does.
    return FirstBytes(data, "other" if offers_only_http2 else "https")


async def connect(network: Network, server: UrlOrigin, *, tls: bool = False) -> Stream:
    """A connection to the server, through the user's own proxy if that applies. Raises UpstreamError."""
    proxy = network.proxy_for(Provider(name="web", url=url_of(server)))
    stream = None
    try:
        async with asyncio.timeout(_CONNECT_TIMEOUT_S):
            first_hop = origin(proxy) if proxy else server
            proxy_tls = network.tls if proxy and first_hop.scheme == "https" else None
            stream = Stream(*await asyncio.open_connection(first_hop.host, first_hop.port, ssl=proxy_tls))
            if proxy:
                await _ask_for_tunnel(stream, proxy, server)
            if tls:
                await stream.writer.start_tls(network.tls, server_hostname=server.host)
            return stream
    except (OSError, EOFError, ValueError, asyncio.LimitOverrunError) as error:
        if stream:
            stream.writer.close()
        through = f" through the proxy {without_secrets(proxy)}" if proxy else ""
        reason = str(error) or type(error).__name__
        raise UpstreamError(f"Could not reach {address_of(server)}{through}: {reason}.") from error


async def _ask_for_tunnel(stream: Stream, proxy: str, server: UrlOrigin) -> None:
    lines = [f"CONNECT {address_of(server)} HTTP/1.1", f"Host: {address_of(server)}"]
    login, _, _ = urlsplit(proxy).netloc.rpartition("@")
    if login:
        lines.append(f"Proxy-Authorization: Basic {base64.b64encode(unquote(login).encode()).decode()}")
    stream.writer.write("\r\n".join([*lines, "", ""]).encode())
    head = await stream.reader.readuntil(b"\r\n\r\n")
    _, status, *_ = head.decode("latin-1").split()
    if status != "200":
        raise ConnectionError(f"the proxy answered HTTP {status[:3]}")


async def join(client: Stream, server: Stream, first_bytes: bytes) -> None:
    """Pass bytes both ways until the server has no more. Then close the server's connection."""
    server.writer.write(first_bytes)
    sending = asyncio.create_task(_send_all(client, server))
    try:
        await _copy(server, client)
    finally:
        sending.cancel()
        server.writer.close()


async def _send_all(client: Stream, server: Stream) -> None:
    """A client that has sent everything may still wait for its answer."""
    await _copy(client, server)
    if server.writer.is_closing() or not server.writer.can_write_eof():
        server.writer.close()
    else:
        server.writer.write_eof()


async def _copy(source: Stream, destination: Stream) -> None:
    with suppress(OSError):
        while (chunk := await source.reader.read(_CHUNK_BYTES)) and not destination.writer.is_closing():
            destination.writer.write(chunk)
            await destination.writer.drain()
