"""The recording proxy, as an ASGI application that can stand in front of another."""

import asyncio
import itertools
from collections.abc import Sequence
from contextlib import closing
from urllib.parse import unquote

from forkmind.capture.call import Call, HangUpError, Labels, Placement
from forkmind.capture.hooks import Hook
from forkmind.capture.proxy.asgi import App, HttpCaller, Receive, Scope, Send
from forkmind.capture.proxy.origin_check import OriginCheck
from forkmind.capture.proxy.routing import Router, is_provider_path
from forkmind.capture.proxy.token_auth import (
    ADMITTED,
    BY_BASE_URL,
    COOKIE,
    OPEN_PATHS,
    NoTokenError,
    TokenAuth,
    sign_in_url,
    without_session,
)
from forkmind.capture.recorder.relay import pass_on
from forkmind.capture.recorder.sender import Sender
from forkmind.errors import ForkMindError
from forkmind.providers.answer import Answer, ReadyAnswer, error_answer, json_answer
from forkmind.providers.credentials import Headers, with_key
from forkmind.providers.urls import split_token
from forkmind.wire.dialect import Dialect
from forkmind.wire.dialects import dialect_at, likely_dialect
from forkmind.wire.encoding import decode_if_possible

_TO_SIGN_IN = '<!doctype html><meta http-equiv="refresh" content="0;url={0}"><a href="{0}">Sign in</a>'


class Proxy:
    def __init__(
        self,
        sender: Sender,
        router: Router,
        guard: OriginCheck,
        *,
        auth: TokenAuth | None = None,
        behind: App | None = None,
        hooks: Sequence[Hook] = (),
        count_steps: bool = False,
    ) -> None:
        """`behind` gets the requests that are not for a provider. Without it, all are relayed."""
        self._sender = sender
        self._router = router
        self._guard, self._auth = guard, auth
        self._behind = behind
        self._hooks = hooks
        self._steps = itertools.count(1) if count_steps else itertools.repeat(None)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = [(name.decode("latin-1"), value.decode(errors="replace")) for name, value in scope["headers"]]
        named, path = dict(headers), scope["raw_path"].decode("latin-1")
        caller, (token, path) = HttpCaller(receive, send), split_token(path)
        if token is not None:
            scope["raw_path"], scope["path"], scope[BY_BASE_URL] = path.encode("latin-1"), unquote(path), True
            # A reverse proxy may repeat the path in a header.
            headers = [(name, value) for name, value in headers if not token or f"/t/{token}" not in unquote(value)]
        recorded = dialect_at(path) if scope["method"] == "POST" else None
        dialect = recorded or likely_dialect(path, named)
        if objection := self._guard.objection(named.get("host", ""), named.get("origin")):
            await _answer(error_answer(dialect, 403, "forbidden", objection), caller)
        elif not self._lets_in(scope, named, token, path):
            await _answer(_unauthorized(dialect, path, scope["query_string"].decode("latin-1"), named), caller)
        elif self._behind and not is_provider_path(path):
            await self._behind(scope, receive, send)
        elif named.get("upgrade", "").lower() == "websocket":  # 426 makes Codex fall back at once.
            await _answer(error_answer(dialect, 426, "no_websockets", "WebSockets are not relayed. Use HTTP."), caller)
        else:
            try:
                await self._relay(scope, caller, headers, dialect, record=recorded is not None)
            except ForkMindError as error:
                code = error.title.replace(" ", "_")
                await _answer(error_answer(dialect, error.http_status, code, str(error)), caller)
            except HangUpError:
                pass

    def _lets_in(self, scope: Scope, named: dict[str, str], token: str | None, path: str) -> bool:
        """Notes in the scope whether it has the token, for the routes that always need it."""
        if self._auth is None or (not self._auth.required and is_provider_path(path)):
            return True
        scope[ADMITTED] = self._auth.admits(named, token)
        return scope[ADMITTED] or not self._auth.required or (self._behind is not None and path in OPEN_PATHS)

    async def _relay(self, scope: Scope, caller: HttpCaller, headers: Headers, dialect: Dialect, record: bool) -> None:
        named, query = dict(headers), scope["query_string"].decode("latin-1")
        if COOKIE in named.get("cookie", ""):
            cleaned = ((name, without_session(value) if name == "cookie" else value) for name, value in headers)
            headers = [(name, value) for name, value in cleaned if value or name != "cookie"]
        if self._auth and self._auth.required:
            headers = [pair for pair in headers if not self._auth.is_quoted_in(pair[1])]
        provider, path = self._router.route(scope["raw_path"].decode("latin-1"), named, dialect)
        if provider.key is not None:
            headers = with_key(headers, provider.key)
        body = await caller.read_body(named.get("content-length", ""))
        if not record:
            for hook in self._hooks:
                await hook.before_passing(scope["method"], path)
            with caller.watching():
                answer = await self._sender.client.send(provider, scope["method"], path, query, headers, body)
            await _answer(answer, caller)
            return
        decoded = None
        if encoding := named.get("content-encoding"):
            decoded = await asyncio.to_thread(decode_if_possible, body, encoding)
        call = Call(
            dialect=dialect,
            provider=provider,
            path=path,
            query=query,
            headers=headers,
            body=body,
            decoded=decoded,
            placement=Placement(
                parent_ref=named.get("x-forkmind-parent"), previous_ref=named.get("x-forkmind-previous")
            ),
            labels=Labels(step=next(self._steps)),
        )
        await self._sender.send(call, caller, self._hooks)


def _unauthorized(dialect: Dialect, path: str, query: str, headers: dict[str, str]) -> Answer:
    error = NoTokenError()
    if is_provider_path(path):
        return error_answer(dialect, 401, "token_required", str(error))
    if "text/html" in headers.get("accept", ""):
        return ReadyAnswer(
            401, [("content-type", "text/html")], [_TO_SIGN_IN.format(sign_in_url(path, query)).encode()]
        )
    return json_answer(401, {"error": error.title, "message": str(error)})


async def _answer(answer: Answer, caller: HttpCaller) -> None:
    with closing(answer):
        await caller.start(answer.status, answer.headers)
        await pass_on(answer, caller)
