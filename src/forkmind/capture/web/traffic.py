"""What becomes of each request that reaches the forward proxy. `WebTraffic.handle` tells it in order."""

import logging
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Protocol

from forkmind.capture.call import Caller, HangUpError
from forkmind.capture.proxy.asgi import HttpCaller, Message, Receive, Scope, Send
from forkmind.capture.proxy.budget import BodyBudget
from forkmind.capture.proxy.upload import Upload, headers_of_refusal
from forkmind.capture.recorder.other_relay import OtherRelay
from forkmind.capture.recorder.relay import pass_on
from forkmind.capture.recorder.sender import Sender
from forkmind.capture.web.credentials import Credentials
from forkmind.capture.web.request import WebRequest, text_answer
from forkmind.errors import ForkMindError, TooLargeError, UpstreamError
from forkmind.history.other_calls import NewOtherCall
from forkmind.providers.answer import Answer
from forkmind.providers.no_proxy import Exemption
from forkmind.providers.urls import UrlOrigin, is_loopback
from forkmind.settings import Settings
from forkmind.wire.encoding import MAX_BODY_BYTES

log = logging.getLogger("forkmind")

# Given a request and its decoded body, the request as the run's own proxy takes it, if it is for a model.
Redirect = Callable[[WebRequest, bytes], WebRequest | None]


class ModelProxy(Protocol):
    """The run's own proxy, which records calls to models."""

    sender: Sender

    def has_port(self, port: int) -> bool: ...

    async def dispatch(self, scope: Scope, receive: Receive, send: Send) -> None: ...

    def as_own(self, scope: Scope, path: str) -> Scope: ...


class WebHook:
    """Steps into web requests, as a rerun does. This one lets all of them through."""

    async def answer(self, call: NewOtherCall, credentials: Credentials) -> Answer | None:
        """What the client gets in place of the server's answer, if anything. The call holds the request, as stored."""
        return None

    def before_tunnel(self, description: str) -> None:
        """See a connection that cannot be recorded, such as a WebSocket. A ForkMindError refuses it."""


class WebTraffic:
    """Relays a program's web requests, and has them recorded. It belongs to the event loop of the run's proxy."""

    def __init__(
        self, settings: Settings, models: ModelProxy, redirect: Redirect, excluded: Sequence[Exemption], hook: WebHook
    ) -> None:
        self._models = models
        self._sender = models.sender
        self._redirect = redirect
        self._excluded = excluded
        self._hook = hook
        self._budget = BodyBudget(settings)
        self._known_secrets = settings.secrets
        self._warnings: set[str] = set()

    def is_own(self, server: UrlOrigin) -> bool:
        """Whether this is the run's own proxy. Some clients cannot exempt a single port, and so reach it from here."""
        return is_loopback(server.host) and self._models.has_port(server.port)

    def is_excluded(self, server: UrlOrigin) -> bool:
        return any(exclusion.covers(server) for exclusion in self._excluded)

    def admit_tunnel(self, server: UrlOrigin, description: str) -> None:
        """Let a connection pass that cannot be recorded, and say so. Raises ForkMindError if it may not."""
        if not self.is_excluded(server):
            self._hook.before_tunnel(description)
            self.warn_once(f"The program opened {description}. It is passed on, but not recorded.")

    def warn_once(self, text: str) -> None:
        if text not in self._warnings:
            self._warnings.add(text)
            log.warning("%s", text)

    async def handle(self, request: WebRequest, scope: Scope, receive: Receive, send: Send) -> None:
        if self.is_own(request.server):
            await self._models.dispatch({**scope, "server": (request.server.host, request.server.port)}, receive, send)
            return
        caller = HttpCaller(receive, send)
        try:
            with closing(Upload(receive, dict(request.headers), self._budget, decodes=True)) as upload:
                body = await upload.read()
                if self.is_excluded(request.server):
                    await send_answer(await self._fetch(request, body), caller)
                    return
                content = await upload.decode(body) or body
                if model_call := self._redirect(request, content):
                    await self._hand_over(model_call, body, scope, receive, send)
                else:
                    await self._record(request, body, content, caller)
        except TooLargeError:
            message = (
                f"A request to {request.origin_url} is over the limit of {MAX_BODY_BYTES >> 20} MiB, and was not sent. "
                "Exclude that host, and call it over HTTPS."
            )
            self.warn_once(message)
            await send_answer(text_answer(413, message, ("connection", "close")), caller)
        except ForkMindError as error:
            await send_answer(text_answer(error.http_status, str(error), *headers_of_refusal(error)), caller)
        except HangUpError:
            pass

    async def _hand_over(self, request: WebRequest, body: bytes, scope: Scope, receive: Receive, send: Send) -> None:
        """Give a model call, whose body has been read, to the run's own proxy."""
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def receive_again() -> Message:
            return unread.pop() if unread else await receive()

        headers = [(name.encode("latin-1"), value.encode()) for name, value in request.headers]
        scope = {**scope, "headers": headers, "query_string": request.query.encode("latin-1")}
        await self._models.dispatch(self._models.as_own(scope, request.path), receive_again, send)

    async def _record(self, request: WebRequest, body: bytes, content: bytes, caller: Caller) -> None:
        credentials = Credentials(request, content, self._known_secrets)
        call = self._sender.new_other_call("web", credentials.content)
        call.meta.method = request.method
        call.meta.upstream = request.origin_url
        call.meta.path = credentials.path
        call.meta.query = credentials.query
        call.meta.headers = credentials.headers

        async def ask() -> Answer:
            return await self._hook.answer(call, credentials) or await self._fetch(request, body)

        relay = OtherRelay(
            call, caller, ask, secrets=credentials.quotable, storable_headers=credentials.storable_response_headers
        )
        await self._sender.relay_other(relay)
        if call.meta.ending == "oversize":
            self.warn_once(
                f"An answer from {request.origin_url} is over {MAX_BODY_BYTES >> 20} MiB, so it is not kept."
            )

    async def _fetch(self, request: WebRequest, body: bytes) -> Answer:
        """A server that cannot be reached is part of what the program saw, so that is an answer too."""
        try:
            return await self._sender.client.fetch(
                request.method, request.origin_url, request.path, request.query, request.headers, body
            )
        except UpstreamError as error:
            return text_answer(502, str(error))


async def send_answer(answer: Answer, caller: Caller) -> None:
    with closing(answer):
        await caller.start(answer.status, answer.headers)
        await pass_on(answer, caller)
