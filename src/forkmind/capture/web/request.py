"""A request as it reaches the forward proxy, and the proxy's own answers."""

from dataclasses import dataclass, field

from forkmind.providers.answer import ReadyAnswer
from forkmind.providers.credentials import Headers
from forkmind.providers.urls import UrlOrigin


@dataclass(frozen=True, kw_only=True)
class WebRequest:
    """A request's head. Its path and its query are as the client wrote them."""

    method: str
    server: UrlOrigin
    path: str
    query: str = field(repr=False)
    headers: Headers = field(repr=False)

    @property
    def origin_url(self) -> str:
        return url_of(self.server)

    def header(self, name: str) -> str:
        return dict(self.headers).get(name, "")


def address_of(server: UrlOrigin) -> str:
    """Such as `example.com:443` or `[::1]:8000`."""
    host = f"[{server.host}]" if ":" in server.host else server.host
    return f"{host}:{server.port}"


def url_of(server: UrlOrigin) -> str:
    """The server's URL, without its scheme's usual port."""
    usual_port = ":443" if server.scheme == "https" else ":80"
    return f"{server.scheme}://{address_of(server).removesuffix(usual_port)}"


def text_answer(status: int, message: str, *more_headers: tuple[str, str]) -> ReadyAnswer:
    """An error of ForkMind's own, for a client that may expect anything."""
    body = f"ForkMind: {message}\n".encode(errors="replace")
    headers = [("content-type", "text/plain; charset=utf-8"), ("content-length", str(len(body))), *more_headers]
    return ReadyAnswer(status, headers, [body])
