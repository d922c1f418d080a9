"""Sending a call upstream, with its bytes unchanged both ways and no limit on how long it thinks."""

import base64
import io
from collections.abc import Iterable
from urllib.parse import unquote

import aiohttp
from yarl import URL

from forkmind.errors import ForbiddenError, InputError, UpstreamError
from forkmind.providers import mock
from forkmind.providers.answer import Answer
from forkmind.providers.credentials import TOKEN_HEADER, Headers
from forkmind.providers.network import Network
from forkmind.providers.registry import MOCK_URL, Provider
from forkmind.providers.sdks import DEFAULT_SDKS
from forkmind.providers.urls import UrlOrigin, same_server, without_secrets
from forkmind.settings import Settings
from forkmind.wire.encoding import decode_if_possible

_HOP_BY_HOP = frozenset({"connection", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade"})
_SET_BY_AIOHTTP = frozenset({"host", "content-length", "expect"})
_NEVER_ADDED = ("accept", "accept-encoding", "content-type", "user-agent")  # If the client sent none, none is sent.
_LARGE_BODY_BYTES = 1 << 20  # aiohttp wants a larger body as a stream.
_CONNECT_TIMEOUT_S = 30
# Under the five seconds after which many servers close, since a POST on a dead connection is not retried.
_KEEP_ALIVE_S = 4


def end_to_end(headers: Headers, also_drop: frozenset[str] = frozenset()) -> Headers:
    """The headers without those that concern one connection only, and without ForkMind's own."""
    dropped = _HOP_BY_HOP | also_drop
    for name, value in headers:
        if name == "connection":  # It lists more headers that are for this connection only.
            dropped |= {listed.strip().lower() for listed in value.split(",")}
    return [
        (name, value)
        for name, value in headers
        if name not in dropped and not name.startswith(("proxy-", "x-forkmind-"))
    ]


class _HttpAnswer:
    """An `Answer` that arrives over the network."""

    def __init__(self, response: aiohttp.ClientResponse, caller_sent_token: bool) -> None:
        self._response = response
        self.status = response.status
        headers = [(name.decode("latin-1").lower(), value.decode("latin-1")) for name, value in response.raw_headers]
        self.headers = end_to_end(headers)
        # A client that follows a redirect drops its key, but would take ForkMind's token along.
        if caller_sent_token and 300 <= self.status < 400:
            self.headers = [
                ("x-forkmind-location" if name == "location" else name, value) for name, value in self.headers
            ]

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
    """Sends requests to providers, the mock included. It belongs to the event loop that first uses it."""

    def __init__(self, settings: Settings) -> None:
        self._network = Network(settings)
        self.mock_script: mock.MockScript | None = None
        self._allowed: set[UrlOrigin] | None = None  # None allows any.
        self._token = settings.token
        self._own_servers = own_servers(settings)
        self._session: aiohttp.ClientSession | None = None

    def allow_only(self, providers: Iterable[Provider]) -> None:
        """Refuse every other upstream from now on, as a shared server does."""
        self._allowed = {provider.origin for provider in providers}

    def allows(self, provider: Provider) -> bool:
        return self._allowed is None or provider.origin in self._allowed

    def check(self, provider: Provider) -> None:
        """Raise unless this provider may be called."""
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
        """Send a request, and return once its status has arrived."""
        self.check(provider)
        if provider.url == MOCK_URL:
            content = decode_if_possible(body, dict(headers).get("content-encoding", ""))
            return mock.answer(method, path, content, self.mock_script, query=query)

        user_and_password = provider.parts.netloc.rpartition("@")[0]
        url, query = url_and_query(provider, path, query)
        caller_sent_token = TOKEN_HEADER in dict(headers)
        headers = self._outgoing_headers(provider, headers, user_and_password)
        response = await self._request(provider, method, url, query, headers, body)
        return _HttpAnswer(response, caller_sent_token=caller_sent_token)

    async def fetch(self, method: str, origin: str, path: str, query: str, headers: Headers, body: bytes) -> Answer:
        """Send a web request to exactly this URL, with nothing added."""
        server = Provider(name="web", url=origin)
        response = await self._request(server, method, origin + path, query, end_to_end(headers, _SET_BY_AIOHTTP), body)
        return _HttpAnswer(response, caller_sent_token=False)

    async def _request(
        self, provider: Provider, method: str, url: str, query: str, headers: Headers, body: bytes
    ) -> aiohttp.ClientResponse:
        proxy = self._network.proxy_for(provider)
        session = self._session or self._open_session()
        try:
            response = await session.request(
                method,
                URL(f"{url}?{query}" if query else url, encoded=True),
                headers=headers,
                data=_payload(body),
                allow_redirects=False,
                proxy=proxy,
                ssl=self._network.tls if provider.parts.scheme == "https" else True,
            )
        except (aiohttp.ClientError, OSError, ValueError, InputError) as error:
            through = f" through the proxy {without_secrets(proxy)}" if proxy else ""
            raise UpstreamError(f"Could not reach {without_secrets(url)}{through}: {_explain(error)}") from error
        if response.status >= 600:
            response.close()
            raise UpstreamError(
                f"{without_secrets(url)} answered {response.status}, which is no HTTP status. Check it."
            )
        return response

    def _outgoing_headers(self, provider: Provider, headers: Headers, user_and_password: str) -> Headers:
        """The caller's headers, with the token for another ForkMind and the sign-in from the provider's URL."""
        headers = end_to_end(headers, _SET_BY_AIOHTTP)
        if self._token and any(is_at(provider.url, server) for server in self._own_servers):
            headers.append((TOKEN_HEADER, self._token))
        if user_and_password and "authorization" not in dict(headers):
            encoded = base64.b64encode(unquote(user_and_password).encode()).decode()
            headers.append(("authorization", f"Basic {encoded}"))
        return headers

    async def close(self) -> None:
        if self._session:
            await self._session.close()


def url_and_query(provider: Provider, path: str, query: str) -> tuple[str, str]:
    """Where a call with this path and query is sent."""
    base = provider.parts
    host = base.netloc.rpartition("@")[2]
    url = f"{base.scheme}://{host}" + provider.whole_path(path)
    return url, _join_queries(base.query, query)


def _join_queries(base_query: str, query: str) -> str:
    if not base_query or base_query == query:
        return query
    return f"{base_query}&{query}" if query else base_query


def _payload(body: bytes) -> io.BytesIO | bytes | None:
    if len(body) > _LARGE_BODY_BYTES:
        return io.BytesIO(body)
    return body or None


def own_servers(settings: Settings) -> list[str]:
    """The ForkMind servers that FORKMIND_TOKEN is for. A node's upstream keeps no token, so a fork must add it."""
    if not settings.token:
        return []
    servers = []
    if proxy_url := settings.env.get("FORKMIND_PROXY"):
        servers.append(proxy_url)
    for sdk in DEFAULT_SDKS:
        base_url = settings.env.get(sdk.url_variable, "")
        if f"/t/{settings.token}/" in f"{base_url}/":
            servers.append(base_url)
    return servers


def is_at(url: str, server: str) -> bool:
    """Whether a URL is on that server. It is not if either is no URL."""
    try:
        return same_server(url, server)
    except ValueError:
        return False


def _explain(error: Exception) -> str:
    """Why a connection failed, in our own words, because aiohttp's can hold the query or the proxy's password."""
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
