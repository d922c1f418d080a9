"""The token: where it comes from, and whether a request has it. It is never logged, and never sent upstream."""

import hashlib
import hmac
import os
import re
import secrets
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote, unquote

from forkmind.errors import ForkMindError, InputError
from forkmind.providers.credentials import TOKEN_HEADER, Headers
from forkmind.providers.urls import is_loopback, origin
from forkmind.settings import Settings

COOKIE = "forkmind_session"
OPEN_PATHS = ("/health", "/sign-in")  # These need no token.

# What the proxy notes in a request's ASGI scope, for the application behind it.
ADMITTED = "forkmind.admitted"  # Whether it has the token.
BY_BASE_URL = "forkmind.by_base_url"  # Its path began with a token.

_VALID_TOKEN = re.compile(r"[A-Za-z0-9._~+=-]{1,512}")


class NoTokenError(ForkMindError):
    """A request lacks the token that it needs."""

    http_status = 401
    title = "token required"

    def __init__(self) -> None:
        super().__init__(
            f"This needs ForkMind's token. Send it as {TOKEN_HEADER}, use the base URL /t/TOKEN/v1, "
            "or in a browser open the sign-in link that `forkmind start` printed."
        )


def load_token(settings: Settings) -> str:
    """The token that a server accepts: FORKMIND_TOKEN, or else the one in the user's file, made on first use."""
    if settings.token:
        if not _VALID_TOKEN.fullmatch(settings.token):
            raise InputError("FORKMIND_TOKEN must fit in a URL. Use letters, digits and any of . _ ~ + = -")
        return settings.token
    new_token = secrets.token_urlsafe(32)
    try:
        stored_token = _read_or_create(settings.token_file, new_token)
    except OSError:  # Without a home to keep it in, it lasts as long as this process.
        return new_token
    return stored_token if _VALID_TOKEN.fullmatch(stored_token) else new_token


def _read_or_create(path: Path, new_token: str) -> str:
    """The token in a file that only its owner may read. If there is no such file, `new_token` is written to it."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with suppress(FileExistsError), open(path, "x", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(f"{new_token}\n")
    path.chmod(0o600)
    return path.read_text(errors="replace").strip()


def token_for(settings: Settings, url: str) -> str | None:
    """What a client sends to the ForkMind at that URL. The user's own file is only for a server on this host."""
    if settings.token or not is_loopback(origin(url).host):
        return settings.token
    with suppress(OSError):
        return settings.token_file.read_text(errors="replace").strip()
    return None


class TokenAuth:
    """Checks whether a request has a token that this server accepts."""

    def __init__(self, token: str, *other_tokens: str, required: bool) -> None:
        """Unless a token is `required` everywhere, only routes that ask for one need it."""
        self.tokens = (token, *other_tokens)
        self.required = required
        self.session = hmac.new(token.encode(), b"dashboard", hashlib.sha256).hexdigest()  # The cookie's value.

    def is_token(self, text: str) -> bool:
        offered = text.strip().encode(errors="replace")
        return any(hmac.compare_digest(offered, token.encode()) for token in self.tokens)

    def admits(self, headers: Mapping[str, str], in_path: str | None = None) -> bool:
        """Whether a request has a token in its path or its header, or has the dashboard's cookie."""
        if in_path is not None and self.is_token(in_path):
            return True
        if TOKEN_HEADER in headers and self.is_token(headers[TOKEN_HEADER]):
            return True
        cookies = re.findall(rf"(?:^|;)\s*{COOKIE}\w*=([0-9a-f]+)", headers.get("cookie", ""))
        return any(hmac.compare_digest(cookie, self.session) for cookie in cookies)


def sign_in_url(path: str, query: str = "") -> str:
    """The URL of the sign-in page, which leads back to this path afterwards. It needs no escaping in HTML."""
    target = f"{path or '/'}?{query}".removesuffix("?")
    return "/sign-in" if target == "/" else f"/sign-in?next={quote(target)}"


def without_own_credentials(headers: Headers, cookies: str, tokens: Sequence[str]) -> Headers:
    """The headers without the dashboard's cookie, and without any that quotes one of `tokens`.

    `cookies` is the value of the Cookie header. A Referer can quote a token, and so can a header in which a reverse
    proxy repeats the path.
    """
    if COOKIE in cookies:
        headers = _without_session_cookie(headers)
    if tokens:
        headers = [(name, value) for name, value in headers if not _quotes_any(value, tokens)]
    return headers


def _quotes_any(header_value: str, tokens: Sequence[str]) -> bool:
    text = unquote(header_value)
    return any(f"/t/{token}" in text or f"token={token}" in text for token in tokens)


def _without_session_cookie(headers: Headers) -> Headers:
    kept = []
    for name, value in headers:
        if name == "cookie":
            others = [cookie for cookie in value.split(";") if not cookie.strip().startswith(COOKIE)]
            value = ";".join(others).strip()
            if not value:
                continue
        kept.append((name, value))
    return kept
