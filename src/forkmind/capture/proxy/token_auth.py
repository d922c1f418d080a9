"""The token: where it comes from, and whether a request has it. It is never logged, and never sent upstream."""

import hashlib
import hmac
import os
import re
import secrets
from collections.abc import Mapping
from contextlib import suppress
from urllib.parse import quote, unquote_to_bytes

from forkmind.errors import ForkMindError, InputError
from forkmind.providers.credentials import TOKEN_HEADER
from forkmind.providers.urls import is_loopback, origin
from forkmind.settings import Settings

COOKIE = "forkmind_session"
ADMITTED = "forkmind.admitted"  # In a request's ASGI scope.
BY_BASE_URL = "forkmind.by_base_url"  # Likewise: its path began with a token.
OPEN_PATHS = ("/health", "/sign-in")

_SHAPE = re.compile(r"[A-Za-z0-9._~+=-]{1,512}")


class NoTokenError(ForkMindError):
    http_status = 401
    title = "token required"

    def __init__(self) -> None:
        super().__init__(
            f"This needs ForkMind's token. Send it as {TOKEN_HEADER}, use the base URL /t/TOKEN/v1, "
            "or in a browser open the sign-in link that `forkmind start` printed."
        )


def load_token(settings: Settings) -> str:
    """FORKMIND_TOKEN, else the user's own, which is made on first use."""
    if given := settings.token:
        if not _SHAPE.fullmatch(given):
            raise InputError("FORKMIND_TOKEN must fit in a URL. Use letters, digits and any of . _ ~ + = -")
        return given
    path, made = settings.token_file, secrets.token_urlsafe(32)
    with suppress(OSError):  # Without a home to keep it in, it lasts as long as this process.
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with suppress(FileExistsError), open(path, "x", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(f"{made}\n")
        path.chmod(0o600)
        if _SHAPE.fullmatch(kept := path.read_text(errors="replace").strip()):
            return kept
    return made


def token_for(settings: Settings, url: str) -> str | None:
    """What a client sends to the ForkMind at that URL. The user's own file is only for a server on this host."""
    if settings.token or not is_loopback(origin(url)[1]):
        return settings.token
    with suppress(OSError):
        return settings.token_file.read_text(errors="replace").strip()
    return None


class TokenAuth:
    def __init__(self, token: str, *also: str, required: bool) -> None:
        """Unless it is `required` everywhere, only routes that ask for it need it."""
        self._tokens, self.required = [one.encode() for one in (token, *also)], required
        self.session = hmac.new(token.encode(), b"dashboard", hashlib.sha256).hexdigest()  # The cookie's value.

    def is_token(self, given: str) -> bool:
        return any(hmac.compare_digest(given.strip().encode(errors="replace"), one) for one in self._tokens)

    def is_quoted_in(self, header: str) -> bool:
        """As in a Referer, or where a reverse proxy repeats the path."""
        given = unquote_to_bytes(header)
        return any(b"/t/" + one in given or b"token=" + one in given for one in self._tokens)

    def admits(self, headers: Mapping[str, str], in_path: str | None = None) -> bool:
        if in_path is not None and self.is_token(in_path):
            return True
        if TOKEN_HEADER in headers and self.is_token(headers[TOKEN_HEADER]):
            return True
        cookies = re.findall(rf"(?:^|;)\s*{COOKIE}\w*=([0-9a-f]+)", headers.get("cookie", ""))
        return any(hmac.compare_digest(cookie, self.session) for cookie in cookies)


def sign_in_url(path: str, query: str = "") -> str:
    """It leads back there afterwards, and needs no escaping in HTML."""
    target = f"{path or '/'}?{query}".removesuffix("?")
    return "/sign-in" if target == "/" else f"/sign-in?next={quote(target)}"


def without_session(cookies: str) -> str:
    return ";".join(one for one in cookies.split(";") if not one.strip().startswith(COOKIE)).strip()
