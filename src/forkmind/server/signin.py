"""Signing in and out, and the check for routes that always need the token.

The dashboard signs in once, and gets a cookie that scripts cannot read.
"""

import html
import re
from urllib.parse import parse_qs, urlsplit

from fastapi import FastAPI, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse

from forkmind.access.tokens import cookie_for
from forkmind.capture.proxy.token_auth import BY_BASE_URL, COOKIE, NoTokenError, TokenAuth, sign_in_url
from forkmind.errors import ForbiddenError, ForkMindError
from forkmind.providers.urls import is_loopback
from forkmind.server.route_support import user_of

_OWN_PATH = re.compile(r"/[a-z][!-\[\]-~]*")  # Nothing that a browser could take for another host.
_MAX_FORM_BYTES = 4096
_COOKIE_AGE_S = 30 * 86400
_REVERSE_PROXY_HEADERS = ("forwarded", "x-forwarded-", "x-real-ip", "via")  # What their names start with.
_HEADERS = {
    "content-security-policy": "default-src 'none'; style-src 'unsafe-inline'; form-action 'self'; "
    "frame-ancestors 'none'",
    "referrer-policy": "same-origin",
    "cache-control": "no-store",
}
_PAGE = """<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta name="color-scheme" content="light dark"><title>Sign in to ForkMind</title>
<form method="post" action="%s" style="font:15px system-ui;max-width:24em;margin:20vh auto;display:grid;gap:12px">
<h1 style="margin:0;font-size:22px">Sign in to ForkMind</h1><p role="status" style="margin:0">%s</p>
<label style="display:grid;gap:4px">Token<input name="token" type="password" autofocus required style="padding:8px">
</label><button style="padding:8px">Sign in</button></form></html>"""
_PROMPT = (
    "Give your token, or the server's own: its FORKMIND_TOKEN, or else what is in its "
    "<code>~/.config/forkmind/token</code>."
)
_ENDED = "Your token was revoked or has expired. Ask an admin for a new one."


def _form_page(target: str, status: int = 200, message: str = _PROMPT) -> Response:
    """The form that asks for the token. Signing in with it leads to `target`."""
    return HTMLResponse(_PAGE % (sign_in_url(target), message), status, _HEADERS)


def _is_local(request: Request) -> bool:
    """Whether a request came straight from the server's own host.

    A reverse proxy on this host is a local peer too, so any sign of one counts against a request. So does a token that
    came in the base URL, which is how agents are given it.
    """
    if any(name.startswith(_REVERSE_PROXY_HEADERS) for name in request.headers):
        return False
    if request.scope.get(BY_BASE_URL):
        return False
    peer = request.client.host if request.client else ""
    named_host = urlsplit(f"//{request.headers.get('host')}").hostname or ""
    return is_loopback(peer) and is_loopback(named_host)


async def require_any_token(request: Request) -> None:
    """Refuse a request without a token, also on a server that needs none elsewhere."""
    if user_of(request) is None:
        raise NoTokenError


async def require_token(request: Request) -> None:
    """Refuse a request without the token. On a shared server, also refuse one that is not from its own host."""
    await require_any_token(request)
    if request.app.state.shared and not _is_local(request):
        raise ForbiddenError(
            "Live branches run commands, so only the server's own host may steer them, directly and without /t/TOKEN. "
            "Run `forkmind live` there."
        )


async def _offered_token(request: Request) -> str | None:
    """The token in the posted form, or else in the sign-in link."""
    form = b""
    async for chunk in request.stream():
        form += chunk
        if len(form) > _MAX_FORM_BYTES:
            break
    tokens = parse_qs(form.decode(errors="replace")).get("token") or request.query_params.getlist("token")
    return tokens[0] if tokens else None


async def _checked_token(auth: TokenAuth, offered: str) -> str:
    """The token that was meant, if it may read. A space was pasted along, or is a plus that a link did not escape."""
    for token in dict.fromkeys((offered.strip(), offered.replace(" ", "+").strip())):
        if admission := await auth.admit_token(token):
            admission.user.require("viewer", "The dashboard")
            return token
    raise NoTokenError("That is not this server's token. Check how it was copied.")


def add_sign_in_routes(app: FastAPI, auth: TokenAuth) -> None:
    def forget_cookies(request: Request, response: Response, keeping: str = "") -> None:
        for name in auth.own_cookies(request.headers):
            if name != keeping:
                response.delete_cookie(name, httponly=True)

    @app.get("/api/ui/signed-in", include_in_schema=False)
    async def is_signed_in(request: Request) -> bool:
        return bool(auth.own_cookies(request.headers)) and user_of(request) is not None

    @app.post("/api/ui/sign-out", include_in_schema=False)
    async def sign_out(request: Request) -> Response:
        response = Response(status_code=204)
        forget_cookies(request, response)
        return response

    @app.api_route("/sign-in", methods=["GET", "POST"], include_in_schema=False)
    async def sign_in(request: Request) -> Response:
        offered = await _offered_token(request)
        next_path = request.query_params.get("next", "")
        target = next_path if _OWN_PATH.fullmatch(next_path) else "/"
        if offered is None:
            has_ended = user_of(request) is None and bool(auth.own_cookies(request.headers))
            return _form_page(target, message=_ENDED if has_ended else _PROMPT)
        try:
            cookie = cookie_for(await _checked_token(auth, offered))
        except ForkMindError as error:
            return _form_page(target, error.http_status, html.escape(str(error), quote=False))

        response = RedirectResponse(target, 303, _HEADERS)
        cookie_name = f"{COOKIE}_{cookie[:6]}"  # Cookies ignore ports, so each token has a name of its own.
        forget_cookies(request, response, keeping=cookie_name)  # Or the browser would stay its earlier user.
        is_https = request.headers.get("x-forwarded-proto") == "https"
        response.set_cookie(cookie_name, cookie, max_age=_COOKIE_AGE_S, httponly=True, samesite="lax", secure=is_https)
        return response
