"""Signing the dashboard in, once, with a cookie that scripts cannot read."""

import re
from urllib.parse import parse_qs, urlsplit

from fastapi import FastAPI, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse

from forkmind.capture.proxy.token_auth import ADMITTED, BY_BASE_URL, COOKIE, NoTokenError, TokenAuth, sign_in_url
from forkmind.errors import ForbiddenError
from forkmind.providers.urls import is_loopback

PATH = "/sign-in"

_OWN_PATH = re.compile(r"/[a-z][!-\[\]-~]*")  # Nothing that a browser could take for another host.
_MAX_FORM_BYTES = 4096
_MONTH_S = 30 * 86400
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
_ASKING = "Give the server's token: its FORKMIND_TOKEN, or else what is in its <code>~/.config/forkmind/token</code>."


def _page(target: str, status: int = 200, message: str = _ASKING) -> Response:
    return HTMLResponse(_PAGE % (sign_in_url(target), message), status, _HEADERS)


def _is_local(request: Request) -> bool:
    """A reverse proxy on this host is a local peer, so any sign of one counts against it. So does an agent's URL."""
    relayed = any(name.startswith(("forwarded", "x-forwarded-", "x-real-ip", "via")) for name in request.headers)
    hosts = (request.client.host if request.client else "", urlsplit(f"//{request.headers.get('host')}").hostname or "")
    return all(map(is_loopback, hosts)) and not relayed and not request.scope.get(BY_BASE_URL)


async def require_token(request: Request) -> None:
    if not request.scope.get(ADMITTED):
        raise NoTokenError
    if request.app.state.shared and not _is_local(request):
        raise ForbiddenError(
            "Live branches run commands, so only the server's own host may steer them, directly and without /t/TOKEN. "
            "Run `forkmind live` there."
        )


def add_sign_in_routes(app: FastAPI, access: TokenAuth) -> None:
    @app.api_route(PATH, methods=["GET", "POST"], include_in_schema=False)
    async def sign_in(request: Request) -> Response:
        form = b""
        async for chunk in request.stream():
            if len(form := form + chunk) > _MAX_FORM_BYTES:
                break
        given = parse_qs(form.decode(errors="replace")).get("token") or request.query_params.getlist("token")
        wanted = request.query_params.get("next", "")
        target = wanted if _OWN_PATH.fullmatch(wanted) else "/"
        if not given:
            return _page(target)
        if not access.is_token(given[0].replace(" ", "+")):
            return _page(target, 401, "That is not this server's token. Check how it was copied.")
        response = RedirectResponse(target, 303, _HEADERS)
        secure = request.headers.get("x-forwarded-proto") == "https"
        # Cookies ignore ports, so each token has a name of its own.
        name = f"{COOKIE}_{access.session[:6]}"
        response.set_cookie(name, access.session, _MONTH_S, httponly=True, samesite="lax", secure=secure)
        return response
