"""The recording proxy, as an ASGI application that can stand in front of another.

`Proxy.__call__` and `Proxy._serve` tell what happens to a request, in order.
"""

import itertools
from collections.abc import Sequence
from contextlib import closing
from urllib.parse import unquote

from forkmind.access.roles import User
from forkmind.access.tokens import holds_named_token
from forkmind.capture.call import Call, HangUpError, Labels, Placement
from forkmind.capture.hooks import Hook
from forkmind.capture.other_call import OtherCall
from forkmind.capture.proxy.asgi import App, HttpCaller, Receive, Scope, Send
from forkmind.capture.proxy.budget import BodyBudget
from forkmind.capture.proxy.named_access import check_call, cut_when_ended
from forkmind.capture.proxy.origin_check import OriginCheck
from forkmind.capture.proxy.routing import TRACES_PATH, Router, is_otlp_export, is_provider_path
from forkmind.capture.proxy.token_auth import (
    BY_BASE_URL,
    IS_STILL_VALID,
    OPEN_PATHS,
    USER,
    Admission,
    NoTokenError,
    TokenAuth,
    sign_in_url,
    without_named_tokens,
    without_own_credentials,
)
from forkmind.capture.proxy.upload import Upload, headers_of_refusal
from forkmind.capture.recorder.relay import pass_on
from forkmind.capture.recorder.sender import Sender
from forkmind.errors import ForkMindError, InputError, StoreError
from forkmind.providers.answer import Answer, ReadyAnswer, error_answer, json_answer
from forkmind.providers.credentials import TOKEN_HEADER, Headers, with_key, without_query_key
from forkmind.providers.registry import Provider
from forkmind.providers.urls import split_token
from forkmind.wire.dialects import dialect_at, likely_dialect
from forkmind.wire.other_endpoints import other_endpoint_at

_SIGN_IN_PAGE = '<!doctype html><meta http-equiv="refresh" content="0;url={0}"><a href="{0}">Sign in</a>'
_UNKNOWN_TOKEN = "This server does not know that token. It may have been replaced. Ask an admin for a new one."
_NOT_A_COLLECTOR = (
    "This is not an OpenTelemetry collector, so the export was neither stored nor relayed. "
    "Send traces to /v1/traces of `forkmind start`, and anything else to your collector."
)


class _RequestHead:
    """A client's request, but for its body."""

    __slots__ = (
        "dialect",
        "header_pairs",
        "headers",
        "is_turn",
        "method",
        "other_endpoint",
        "path",
        "path_token",
        "query",
        "user",
    )

    def __init__(self, scope: Scope) -> None:
        self.method: str = scope["method"]
        self.path_token, self.path = split_token(scope["raw_path"].decode("latin-1"))
        self.query: str = scope["query_string"].decode("latin-1")
        self.header_pairs = [
            (name.decode("latin-1"), value.decode(errors="replace")) for name, value in scope["headers"]
        ]
        self.headers = dict(self.header_pairs)
        dialect = dialect_at(self.path) if self.method == "POST" else None
        self.is_turn = dialect is not None
        self.other_endpoint = None if self.is_turn else other_endpoint_at(self.method, self.path)
        self.dialect = dialect or likely_dialect(self.path, self.headers)  # Errors are written in it too.
        self.user: User | None = None  # Set once its token is accepted.


class Proxy:
    """Checks each request, relays those that are for a provider, and has its turns and other calls recorded."""

    def __init__(
        self,
        sender: Sender,
        router: Router,
        origin_check: OriginCheck,
        budget: BodyBudget,
        *,
        auth: TokenAuth | None = None,
        behind: App | None = None,
        hooks: Sequence[Hook] = (),
        count_steps: bool = False,
    ) -> None:
        """`behind` gets the requests that are not for a provider. Without it, all are relayed."""
        self._sender = sender
        self._router = router
        self._origin_check = origin_check
        self._budget = budget
        self._auth = auth
        self._behind = behind
        self._hooks = hooks
        self._steps = itertools.count(1) if count_steps else itertools.repeat(None)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = _RequestHead(scope)
        caller = HttpCaller(receive, send)
        if request.path_token is not None:  # The application behind sees the path without the token.
            scope["raw_path"] = request.path.encode("latin-1")
            scope["path"] = unquote(request.path)
            scope[BY_BASE_URL] = True

        # 1. Refuse foreign web pages, and clients that lack the token.
        objection = self._origin_check.objection(request.headers.get("host", ""), request.headers.get("origin"))
        if objection:
            await _send_answer(error_answer(request.dialect, 403, "forbidden", objection), caller)
            return
        try:
            admission = await self._admit(request)
        except (NoTokenError, StoreError) as error:
            await _send_answer(_not_admitted(request, error), caller)
            return
        if admission:
            scope[USER] = request.user = admission.user
            scope[IS_STILL_VALID] = admission.is_valid

        if admission and admission.user.name:  # Only a named token can end while it is in use.
            with cut_when_ended(admission, receive):
                await self._serve(request, scope, receive, send)
        else:
            await self._serve(request, scope, receive, send)

    async def _serve(self, request: _RequestHead, scope: Scope, receive: Receive, send: Send) -> None:
        caller = HttpCaller(receive, send)

        # 2. Hand over what is for ForkMind's own API or dashboard.
        brings_spans = request.method == "POST" and request.path == TRACES_PATH
        if self._behind and (brings_spans or not is_provider_path(request.path)):
            with closing(Upload(receive, request.headers, self._budget, decodes=False)) as upload:
                await self._behind(scope, upload.receive, send)
            return

        # 3. Relay the rest, but for what no model's provider should get.
        if not request.is_turn and is_otlp_export(request.method, request.path):
            await _send_answer(error_answer(request.dialect, 404, "not_a_collector", _NOT_A_COLLECTOR), caller)
            return
        if request.headers.get("upgrade", "").lower() == "websocket":  # 426 makes Codex fall back at once.
            message = "WebSockets are not relayed. Use HTTP."
            await _send_answer(error_answer(request.dialect, 426, "no_websockets", message), caller)
            return
        is_recorded = request.is_turn or request.other_endpoint is not None
        try:
            with closing(Upload(receive, request.headers, self._budget, decodes=is_recorded)) as upload:
                await self._relay(request, upload, caller)
        except ForkMindError as error:
            code = error.title.replace(" ", "_")
            refusal = error_answer(request.dialect, error.http_status, code, str(error), *headers_of_refusal(error))
            await _send_answer(refusal, caller)
        except HangUpError:
            pass

    async def _admit(self, request: _RequestHead) -> Admission | None:
        """The request's user, or None if it may go on without one. Otherwise this raises."""
        if self._auth is None:
            return None
        is_open = self._behind is not None and request.path in OPEN_PATHS
        is_call = is_provider_path(request.path)
        try:
            admission = await self._auth.admit(request.headers, request.path_token, is_call=is_call)
        except (NoTokenError, StoreError):
            if is_open:
                return None
            raise
        if admission is None and self._auth.required and not is_open:
            given = f"{request.path_token} {request.headers.get(TOKEN_HEADER)}"
            raise NoTokenError(_UNKNOWN_TOKEN if holds_named_token(given) else "")
        return admission

    async def _relay(self, request: _RequestHead, upload: Upload, caller: HttpCaller) -> None:
        user = request.user
        author = user.name if user else None
        if user:
            user.require("recorder", "A call through the proxy")
        if holds_named_token(unquote(request.path)):
            raise InputError("The path holds a token, which would be sent on. Give it only at the start: /t/TOKEN/v1")
        provider, path = self._router.route(request.path, request.headers, request.dialect)
        if user:
            check_call(user, request.headers, provider, self._router)
        headers = self._headers_for(provider, request)
        request.query = without_named_tokens(request.query)
        if provider.key is not None:
            request.query = without_query_key(request.query)
        body = await upload.read()

        if request.other_endpoint:
            other_call = OtherCall(
                endpoint=request.other_endpoint,
                dialect=request.dialect,
                provider=provider,
                method=request.method,
                path=path,
                query=request.query,
                headers=headers,
                body=body,
                record=self._sender.new_other_call("provider", await upload.decode(body) or body),
                author=author,
            )
            await self._sender.send_other(other_call, caller, self._hooks)
            return

        if not request.is_turn:
            for hook in self._hooks:
                await hook.before_passing(request.method, path)
            with caller.watching():
                answer = await self._sender.client.send(provider, request.method, path, request.query, headers, body)
            await _send_answer(answer, caller)
            return

        decoded = await upload.decode(body)
        kept_headers = dict(headers)  # A ref that names nothing is logged, so it must not be a token.
        call = Call(
            dialect=request.dialect,
            provider=provider,
            path=path,
            query=request.query,
            headers=headers,
            body=body,
            decoded=decoded,
            placement=Placement(
                parent_ref=kept_headers.get("x-forkmind-parent"),
                previous_ref=kept_headers.get("x-forkmind-previous"),
            ),
            labels=Labels(step=next(self._steps), author=author),
        )
        await self._sender.send(call, caller, self._hooks)

    def _headers_for(self, provider: Provider, request: _RequestHead) -> Headers:
        """The client's headers without ForkMind's credentials, and with the provider's key if that is swapped."""
        tokens = []
        if request.path_token:
            tokens.append(request.path_token)
        if self._auth and self._auth.required:
            tokens += self._auth.tokens
        headers = without_own_credentials(request.header_pairs, request.headers.get("cookie", ""), tokens)
        if provider.key is not None:
            headers = with_key(headers, provider.key)
        return headers


def _not_admitted(request: _RequestHead, error: ForkMindError) -> Answer:
    """The error in the form that its reader understands, whether that is an SDK, a browser or a client of the API."""
    if is_provider_path(request.path):
        return error_answer(request.dialect, error.http_status, error.title.replace(" ", "_"), str(error))
    if isinstance(error, NoTokenError) and "text/html" in request.headers.get("accept", ""):
        page = _SIGN_IN_PAGE.format(sign_in_url(request.path, request.query))
        return ReadyAnswer(401, [("content-type", "text/html")], [page.encode()])
    return json_answer(error.http_status, {"error": error.title, "message": str(error)})


async def _send_answer(answer: Answer, caller: HttpCaller) -> None:
    with closing(answer):
        await caller.start(answer.status, answer.headers)
        await pass_on(answer, caller)
