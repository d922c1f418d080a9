"""The HTTP client of push and pull. The token goes only to the server that the user named, and along no redirect."""

import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPException, HTTPResponse, IncompleteRead
from typing import TypeVar
from urllib.parse import urlsplit

import msgspec

from forkmind._version import __version__
from forkmind.capture.launch.routes import check_proxy_url
from forkmind.capture.proxy.token_auth import token_for
from forkmind.errors import ForbiddenError, ForkMindError, InputError, NotFoundError, TooLargeError, UpstreamError
from forkmind.providers.client import is_at, own_servers
from forkmind.providers.opener import opener_for
from forkmind.providers.urls import split_token, without_secrets
from forkmind.settings import Settings
from forkmind.sync import messages
from forkmind.sync.messages import Batch, SyncStatus
from forkmind.wire.jsontext import as_object, loads_or_text

_Reply = TypeVar("_Reply")
_GREETING_TIMEOUT_S = 20
_TIMEOUT_S = 600  # A server is silent while it packs or stores a run.
_MAX_PROBLEM_BYTES = 64 << 10
_CHECK_THE_URL = "Check the server's URL, which is the address of its dashboard."


class TeamServer:
    """A server that runs are pushed to and pulled from. Its `url` holds no token, and so is safe to show."""

    def __init__(self, settings: Settings, url: str | None = None) -> None:
        """Without a URL, it is the server that the environment names. Nothing is sent yet."""
        known_urls = own_servers(settings)
        source = "The server's URL" if url is not None else "FORKMIND_PROXY"
        if url is None:
            url = settings.env.get("FORKMIND_PROXY") or next(iter(known_urls), None)
        if url is None:
            raise InputError("No server is named. Give its URL, or set FORKMIND_PROXY.", options=("server",))
        url = check_proxy_url(url, source)
        self.url = without_secrets(url)
        self.bytes_sent = 0
        self.bytes_received = 0

        self._token, _ = split_token(urlsplit(url).path)
        self._how_to_give_token = "Set FORKMIND_TOKEN to yours."
        if self._token is None and known_urls and not any(is_at(url, known) for known in known_urls):
            self._how_to_give_token = (
                "FORKMIND_TOKEN was not sent, since the environment names another server for it. "
                "Set FORKMIND_PROXY to this one, or end its URL with /t/TOKEN."
            )
        elif self._token is None:
            self._token = token_for(settings, url)
        if self._token and not (self._token.isascii() and self._token.isprintable()):
            raise InputError("The token has characters that no token has. Copy it again.")
        self._opener = opener_for(settings, self.url)

    def link_to(self, run_id: str) -> str:
        return f"{self.url}/runs/{run_id}"

    def status(self) -> SyncStatus:
        """Ask this first, so that nothing of a run goes to what is no ForkMind, or to one that cannot take it."""
        with self._request("/api/sync", None, _GREETING_TIMEOUT_S) as response:
            if response.status == 404 and self._is_forkmind():
                raise InputError(f"The ForkMind at {self.url} is too old for push and pull. Upgrade it.")
            self._check(response)
            body = response.read(_MAX_PROBLEM_BYTES)
        try:
            status = msgspec.json.decode(body, type=SyncStatus)
        except ValueError as error:
            raise InputError(f"{self.url} does not answer as a ForkMind server. {_CHECK_THE_URL}") from error
        if status.sync_version != messages.VERSION:
            older = "this one" if status.sync_version > messages.VERSION else "the server"
            raise InputError(f"The ForkMind at {self.url} pushes and pulls in another way. Upgrade {older}.")
        return status

    def ask(self, path: str, message: object, reply: type[_Reply]) -> _Reply:
        with self._request(path, messages.encode(message), _TIMEOUT_S) as response:
            self._check(response)
            body = response.read(messages.MAX_MESSAGE_BYTES)
            if response.length:
                raise IncompleteRead(b"")
        self.bytes_received += len(body)
        return messages.decode(body, reply)

    def batches(self, path: str, message: object) -> Iterator[list[bytes]]:
        """Ask for a stream of parts, and yield each batch of them once it is whole."""
        with self._request(path, messages.encode(message), _TIMEOUT_S) as response:
            self._check(response)

            def read_exactly(size: int) -> bytes:
                data = response.read(size)
                self.bytes_received += len(data)
                if len(data) < size:
                    raise IncompleteRead(b"")
                return data

            for body in messages.split_stream(read_exactly):
                yield messages.decode(body, Batch)

    @contextmanager
    def _request(self, path: str, body: bytes | None, timeout_s: float) -> Iterator[HTTPResponse]:
        headers = {"user-agent": f"forkmind/{__version__}", "content-type": messages.MEDIA_TYPE}
        if self._token:
            headers["x-forkmind-token"] = self._token
        self.bytes_sent += len(body or b"")
        try:
            with self._opener.open(urllib.request.Request(self.url + path, body, headers), timeout=timeout_s) as reply:
                yield reply
        except (OSError, HTTPException, UnicodeError) as error:
            reason = "it ended early" if isinstance(error, HTTPException) else getattr(error, "reason", error)
            if body is None:
                raise UpstreamError(f"Cannot reach {self.url} ({reason}). {_CHECK_THE_URL}") from error
            raise UpstreamError(
                f"The connection to {self.url} broke ({reason}). Try again, and what has arrived is not sent twice."
            ) from error

    def _is_forkmind(self) -> bool:
        with self._request("/health", None, _GREETING_TIMEOUT_S) as response:
            health = as_object(loads_or_text(response.read(_MAX_PROBLEM_BYTES)))
        return "ok" in health and "version" in health

    def _check(self, response: HTTPResponse) -> None:
        """Raise unless the server did what was asked."""
        status = response.status
        if status == 200:
            return
        if 300 <= status < 400:
            raise InputError(
                f"{self.url} answers with a redirect, which is not followed, since the token would go along. "
                "Give the URL that it leads to, such as the one with https."
            )
        if status == 401 and not self._token:
            raise InputError(f"{self.url} needs a token. {self._how_to_give_token}")
        if status == 401:
            raise InputError(
                f"{self.url} does not accept the token, which may have expired or been revoked. "
                "Set FORKMIND_TOKEN to one of that server's."
            )
        problem = as_object(loads_or_text(response.read(_MAX_PROBLEM_BYTES)))
        said = problem.get("message") or as_object(problem.get("error")).get("message")
        if status == 404 and problem.get("error") == "run not found":
            raise NotFoundError("run", f"{self.url} says: {said}")
        if not isinstance(said, str) or status == 404:
            if status >= 500:
                raise UpstreamError(f"{self.url} answered with status {status}. Try again, or see the server's log.")
            if status == 413:
                raise TooLargeError(f"{self.url} refused a request for its size. Let its reverse proxy pass 64 MiB.")
            raise InputError(f"{self.url} does not answer as a ForkMind server (status {status}). {_CHECK_THE_URL}")
        kind = {400: InputError, 403: ForbiddenError, 413: TooLargeError}.get(status, ForkMindError)
        raise kind(f"{self.url} says: {said}")
