"""The forward proxy's port: who may use it, and which server each of their requests is for."""

import asyncio
import base64
import secrets
import socket
from contextlib import closing, suppress
from functools import partial
from http import HTTPStatus
from urllib.parse import urlsplit

from forkmind.capture.proxy.asgi import HttpCaller, Receive, Scope, Send
from forkmind.capture.proxy.serving import HttpServer, listen
from forkmind.capture.web.authority import Authority
from forkmind.capture.web.connections import TARGET, ProxyProtocol, Stream
from forkmind.capture.web.request import WebRequest, address_of, text_answer, url_of
from forkmind.capture.web.traffic import WebTraffic, send_answer
from forkmind.capture.web.tunnels import FirstBytes, connect, join, read_first_bytes
from forkmind.errors import ForkMindError, InputError
from forkmind.providers.network import Network
from forkmind.providers.urls import UrlOrigin, origin
from forkmind.wire.dialects import dialect_at

_HOST = "127.0.0.1"
_ESTABLISHED = b"HTTP/1.1 200 Connection established\r\n\r\n"
_SIGN_IN = ("proxy-authenticate", 'Basic realm="ForkMind"')


class _StrangerError(ForkMindError):
    """A client lacks the password that only the run's program was given."""

    http_status = 407


class _ModelSocketError(ForkMindError):
    """A WebSocket to a model would pass unrecorded. This status makes clients such as Codex fall back on HTTP."""

    http_status = 426


class ForwardProxy:
    """An HTTP proxy on loopback, for whoever knows the password in its URL. It belongs to one event loop."""

    def __init__(self, server: HttpServer, traffic: WebTraffic, authority: Authority, network: Network) -> None:
        """Requests are served as part of `server`, and so end with it."""
        self._server = server
        self._traffic = traffic
        self._authority = authority
        self._network = network
        self._login = f"forkmind:{secrets.token_hex(16)}"
        self._tunnels: set[asyncio.Task[None]] = set()
        self._listening: asyncio.Server | None = None

    async def start(self) -> str:
        """Listen on a free port, and return the proxy's URL."""
        listener = listen(_HOST, 0)
        port = listener.getsockname()[1]
        self._listening = await asyncio.get_running_loop().create_server(partial(self._protocol, None), sock=listener)
        return f"http://{self._login}@{_HOST}:{port}"

    async def stop(self) -> None:
        if self._listening:
            self._listening.close()
        for tunnel in self._tunnels:
            tunnel.cancel()
        await asyncio.gather(*self._tunnels, return_exceptions=True)

    def _protocol(self, tunnel_to: UrlOrigin | None) -> ProxyProtocol:
        """Reads a connection to the proxy's port, or else the inside of a tunnel to this server."""
        return ProxyProtocol(
            self._server, partial(self._serve, tunnel_to), partial(self._take_over, tunnel_to), self._tunnels
        )

    async def _serve(self, tunnel_to: UrlOrigin | None, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            request = self._admit(scope, tunnel_to)
        except ForkMindError as error:
            await send_answer(text_answer(error.http_status, str(error), _SIGN_IN), HttpCaller(receive, send))
        else:
            await self._traffic.handle(request, scope, receive, send)

    def _admit(self, scope: Scope, tunnel_to: UrlOrigin | None) -> WebRequest:
        """Read a request's head. One inside a tunnel needs no password, since the tunnel had it."""
        headers = [(name.decode("latin-1"), value.decode(errors="replace")) for name, value in scope["headers"]]
        _, _, password = dict(headers).get("proxy-authorization", "").partition(" ")
        if not tunnel_to and not secrets.compare_digest(password.encode(), base64.b64encode(self._login.encode())):
            raise _StrangerError("This proxy serves one recorded program. Use the whole URL in its HTTPS_PROXY.")
        target = scope[TARGET]
        if scope["method"] == "CONNECT":
            target = f"https://{target}"
        elif tunnel_to and target.startswith("/"):
            target = url_of(tunnel_to) + target
        try:
            url = urlsplit(target)
            server = origin(target)
        except ValueError:
            server = None
        if not server or server.scheme not in ("http", "https") or not server.host or not server.host.isascii():
            raise InputError("This is a proxy, so a request to it must name a whole http or https URL.")
        own_headers = [header for header in headers if header[0] != "proxy-authorization"]
        return WebRequest(
            method=scope["method"], server=server, path=url.path or "/", query=url.query, headers=own_headers
        )

    async def _take_over(self, tunnel_to: UrlOrigin | None, scope: Scope, client: Stream) -> None:
        with closing(client.writer), suppress(OSError, EOFError):
            try:
                request = self._admit(scope, tunnel_to)
                if request.method == "CONNECT":
                    await self._tunnel(request.server, client)
                else:
                    await self._pass_websocket(request, client)
            except ForkMindError as error:
                await _refuse(client, error)

    async def _tunnel(self, server: UrlOrigin, client: Stream) -> None:
        if self._traffic.is_excluded(server):  # The program sees that server's own certificate.
            upstream = await connect(self._network, server)
            client.writer.write(_ESTABLISHED)
            await join(client, upstream, b"")
            return
        client.writer.write(_ESTABLISHED)
        first = await read_first_bytes(client, server.port)
        if first.protocol != "other":
            await self._serve_inside(server._replace(scheme=first.protocol), client, first)
            return
        with suppress(ForkMindError):  # This client would not understand an answer in HTTP, so it is hung up on.
            self._traffic.admit_tunnel(server, f"a connection to {address_of(server)} that is not HTTP/1")
            await join(client, await connect(self._network, server), first.data)

    async def _serve_inside(self, server: UrlOrigin, client: Stream, first: FirstBytes) -> None:
        """Read the requests in a tunnel. Its first bytes are read already, so all go through a pair of sockets."""
        tls = self._authority.context_for(server.host) if server.scheme == "https" else None
        outer_end, inner_end = socket.socketpair()
        inside = Stream(*await asyncio.open_connection(sock=outer_end))

        async def accept() -> None:
            try:
                await asyncio.get_running_loop().connect_accepted_socket(
                    partial(self._protocol, server), inner_end, ssl=tls
                )
            except OSError:
                self._traffic.warn_once(
                    f"A client broke off TLS with {address_of(server)}, as one does that has its own list of "
                    "authorities. Have it read SSL_CERT_FILE, or exclude that host."
                )

        await asyncio.gather(accept(), join(client, inside, first.data))

    async def _pass_websocket(self, request: WebRequest, client: Stream) -> None:
        server = request.server
        if self._traffic.is_own(server) or (dialect_at(request.path) and "openai-beta" in dict(request.headers)):
            raise _ModelSocketError("WebSockets to a model are not relayed. Use HTTP.")
        self._traffic.admit_tunnel(server, f"a WebSocket to {address_of(server)}")
        upstream = await connect(self._network, server, tls=server.scheme == "https")
        target = f"{request.path}?{request.query}" if request.query else request.path
        header_lines = [f"{name}: {value}" for name, value in request.headers if not name.startswith("proxy-")]
        head = "\r\n".join([f"{request.method} {target} HTTP/1.1", *header_lines, "", ""])
        await join(client, upstream, head.encode())


async def _refuse(client: Stream, error: ForkMindError) -> None:
    answer = text_answer(error.http_status, str(error), _SIGN_IN, ("connection", "close"))
    status_line = f"HTTP/1.1 {answer.status} {HTTPStatus(answer.status).phrase}"
    head = "\r\n".join([status_line, *(f"{name}: {value}" for name, value in answer.headers), "", ""])
    client.writer.write(head.encode() + await answer.read())
