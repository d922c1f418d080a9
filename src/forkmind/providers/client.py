"""Sending a call upstream, with its bytes unchanged both ways and no limit on how long it thinks."""

import base64
import io
from collections.abc import Iterable
from contextlib import suppress
from urllib.parse import unquote

import aiohttp
from yarl import URL

from forkmind.errors import ForbiddenError, InputError, UpstreamError
from forkmind.providers import mock
from forkmind.providers.answer import Answer
from forkmind.providers.credentials import TOKEN_HEADER, Headers
from forkmind.providers.network import Network
from forkmind.providers.registry import MOCK_URL, Provider
from forkmind.providers.urls import join_path, same_server, without_secrets
from forkmind.settings import Settings
from forkmind.wire.encoding import decode_if_possible

_HOP_BY_HOP = frozenset({"connection", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade"})
_SET_ANEW = frozenset({"host", "content-length", "expect"})
_NEVER_ADDED = ("accept", "accept-encoding", "content-type", "user-agent")
_CONNECT_TIMEOUT_S = 30
# Under the five seconds after which many servers close, since a POST on a dead connection is not retried.
_KEEP_ALIVE_S = 4


def end_to_end(headers: Headers, also_drop: frozenset[str] = frozenset()) -> Headers:
    """Without what concerns one connection only, and without ForkMind's own headers."""
    named = {token.strip().lower() for name, value in headers if name == "connection" for token in value.split(",")}
    dropped = _HOP_BY_HOP | also_drop | named
    return [pair for pair in headers if pair[0] not in dropped and not pair[0].startswith(("proxy-", "x-forkmind-"))]


class _HttpAnswer:
    def __init__(self, response: aiohttp.ClientResponse, caller_sent_token: bool) -> None:
        self._response = response
        self.status = response.status
        raw = response.raw_headers
        self.headers = end_to_end([(name.decode("latin-1").lower(), value.decode("latin-1")) for name, value in raw])
        if caller_sent_token and 300 <= self.status < 400:  # A client that follows drops its key, but not our header.
            self.headers = [("x-forkmind-location" if name == "location" else name, to) for name, to in self.headers]

    @property
    def arrived(self) -> bool:
        return self._response.content.is_eof()

    @property
    def exhausted(self) -> bool:
        return self._response.content.at_eof()

    async def read(self) -> bytes:
        content = self._response.content
        try:
            return await content.readany()
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError) as error:
            # aiohttp raises ahead of the bytes that came before the cut, and has no public way to them.
            if unread := content._read_nowait(-1):
                return unread
            raise UpstreamError("The upstream's connection broke.") from error

    def close(self) -> None:
        if self.arrived:
            self._response.release()
        else:
            self._response.close()


class UpstreamClient:
    """Belongs to the event loop that first uses it."""

    def __init__(self, settings: Settings) -> None:
        self._network = Network(settings)
        self.mock_script: mock.MockScript | None = None
        self._allowed: set[tuple[str, str, int]] | None = None
        self._token, self._own_servers = settings.token, _own_servers(settings)
        self._session: aiohttp.ClientSession | None = None

    def allow_only(self, providers: Iterable[Provider]) -> None:
        self._allowed = {provider.origin for provider in providers}

    def allows(self, provider: Provider) -> bool:
        return self._allowed is None or provider.origin in self._allowed

    def check(self, provider: Provider) -> None:
        if not self.allows(provider):
            raise ForbiddenError(
                f"This shared server does not call {provider.upstream}. Use one of its providers, or have its "
                "operator add that one under [providers.NAME] in the server's own configuration."
            )

    def _open_session(self) -> aiohttp.ClientSession:
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_KEEP_ALIVE_S),
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=_CONNECT_TIMEOUT_S),
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
            skip_auto_headers=_NEVER_ADDED,
            read_bufsize=1 << 14,
            max_field_size=1 << 16,
        )
        return self._session

    async def send(
        self, provider: Provider, method: str, path: str, query: str, headers: Headers, body: bytes
    ) -> Answer:
        """Returns once the status has arrived."""
        self.check(provider)
        if provider.url == MOCK_URL:
            return mock.answer(
                method, path, decode_if_possible(body, dict(headers).get("content-encoding", "")), self.mock_script
            )
        caller_sent_token = TOKEN_HEADER in dict(headers)
        base, headers = provider.parts, end_to_end(headers, _SET_ANEW)
        if self._token and any(_is_at(provider.url, server) for server in self._own_servers):
            headers.append((TOKEN_HEADER, self._token))
        user, _, host = base.netloc.rpartition("@")
        if user and "authorization" not in dict(headers):
            headers.append(("authorization", f"Basic {base64.b64encode(unquote(user).encode()).decode()}"))
        url = f"{base.scheme}://{host}" + join_path(base.path, path, exact=provider.route == "exact")
        query = "&".join(dict.fromkeys(filter(None, (base.query, query))))
        proxy = self._network.proxy_for(provider)
        try:
            response = await (self._session or self._open_session()).request(
                method,
                URL(f"{url}?{query}" if query else url, encoded=True),
                headers=headers,
                data=io.BytesIO(body) if len(body) > 1 << 20 else body or None,
                allow_redirects=False,
                proxy=proxy,
                ssl=self._network.tls if base.scheme == "https" else True,
            )
        except (aiohttp.ClientError, OSError, ValueError, InputError) as error:
            through = f" through the proxy {without_secrets(proxy)}" if proxy else ""
            raise UpstreamError(f"Could not reach {without_secrets(url)}{through}: {_explain(error)}") from error
        if response.status >= 600:
            response.close()
            raise UpstreamError(
                f"{without_secrets(url)} answered {response.status}, which is no HTTP status. Check it."
            )
        return _HttpAnswer(response, caller_sent_token)

    async def close(self) -> None:
        if self._session:
            await self._session.close()


def _own_servers(settings: Settings) -> list[str]:
    """The ForkMind servers that FORKMIND_TOKEN is for. A node's upstream keeps no token, so a fork must add it."""
    if not settings.token:
        return []
    base_urls = (settings.env.get(name, "") for name in ("OPENAI_BASE_URL", "ANTHROPIC_BASE_URL"))
    with_token = [url for url in base_urls if f"/t/{settings.token}/" in f"{url}/"]
    return list(filter(None, (settings.env.get("FORKMIND_PROXY"), *with_token)))


def _is_at(url: str, server: str) -> bool:
    with suppress(ValueError):
        return same_server(url, server)
    return False


def _explain(error: Exception) -> str:
    """In our own words, because aiohttp's can hold the query or the proxy's password."""
    check = "Check the URL, and that the server is running."
    match error:
        case InputError():
            return str(error)
        case aiohttp.ClientConnectorCertificateError():
            reason = getattr(error.certificate_error, "verify_message", "not trusted")
            return f"its certificate was refused ({reason}). Set SSL_CERT_FILE to your CA bundle."
        case aiohttp.ClientSSLError():
            return "the TLS handshake failed. Check whether the server speaks http or https."
        case aiohttp.ClientHttpProxyError():
            return f"the proxy answered HTTP {error.status}. Check HTTPS_PROXY and its credentials."
        case aiohttp.ClientConnectorDNSError():
            return "the host name is unknown. Check the URL and the network."
        case aiohttp.ClientConnectorError() if isinstance(error.os_error, ConnectionRefusedError):
            return f"the connection was refused. {check}"
        case TimeoutError():
            return f"no connection within {_CONNECT_TIMEOUT_S} seconds. {check}"
        case aiohttp.ServerDisconnectedError():
            return "it closed the connection without answering. Try again."
        case _:
            return f"{type(error).__name__}. {check}"
