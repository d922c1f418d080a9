"""Tokens: where the server's own comes from, and whose a request has. None is ever logged, or sent upstream."""

import hmac
import os
import re
import secrets
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote

from forkmind.access.known_tokens import KnownTokens
from forkmind.access.roles import OPERATOR, User
from forkmind.access.tokens import cookie_for, digest_of, holds_named_token, role_of, state_of
from forkmind.errors import ForkMindError, InputError, StoreError
from forkmind.providers.credentials import TOKEN_HEADER, Headers
from forkmind.providers.urls import is_loopback, origin
from forkmind.settings import Settings

COOKIE = "forkmind_session"
OPEN_PATHS = ("/health", "/sign-in")  # These need no token.

# What the proxy notes in a request's ASGI scope, for the application behind it.
USER = "forkmind.user"  # Whose token it has, if it has one that is accepted.
IS_STILL_VALID = "forkmind.is_still_valid"  # A function that says whether that token would be accepted now.
BY_BASE_URL = "forkmind.by_base_url"  # Its path began with a token.

_VALID_TOKEN = re.compile(r"[A-Za-z0-9._~+=-]{1,512}")
_OWN_COOKIE = re.compile(rf"(?:^|;)\s*({COOKIE}\w*)=([0-9a-f]+)")

# How long a server that cannot read its database goes on admitting the named tokens that it last read.
_TRUST_FOR_CALLS_S = 3600
_TRUST_FOR_THE_REST_S = 30


class NoTokenError(ForkMindError):
    """A request lacks the token that it needs, or has one that has ended."""

    http_status = 401
    title = "token required"

    def __init__(self, message: str = "") -> None:
        super().__init__(
            message
            or f"This needs ForkMind's token. Send it as {TOKEN_HEADER}, use the base URL /t/TOKEN/v1, "
            "or in a browser open the sign-in link that `forkmind start` printed."
        )


class Admission(NamedTuple):
    """A user whose token was accepted. `is_valid` says whether it still would be."""

    user: User
    is_valid: Callable[[], bool] = lambda: True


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
    """Finds out whose token a request has: the server's own, or one of the `named` ones."""

    def __init__(self, token: str, *other_tokens: str, required: bool, named: KnownTokens | None = None) -> None:
        """Unless a token is `required` everywhere, only routes that ask for one need it."""
        self.tokens = (token, *other_tokens)
        self.required = required
        self._named = named
        self._own_cookie = cookie_for(token)

    async def admit(self, headers: Mapping[str, str], in_path: str | None, *, is_call: bool) -> Admission | None:
        """The user of the first token that is accepted: in the path, in the header, or as the dashboard's cookie.

        None if there is none. Raises if a named token that is given has ended, or cannot be checked now.
        """
        for token in (in_path, headers.get(TOKEN_HEADER)):
            if token and (admission := await self.admit_token(token, is_call=is_call)):
                return admission
        cookies = [value for _, value in _OWN_COOKIE.findall(headers.get("cookie", ""))]
        return await self._admit_cookies(cookies, is_call=is_call) if cookies else None

    async def admit_token(self, text: str, *, is_call: bool = False) -> Admission | None:
        """The user of this token, or None if it is unknown. Raises if it has ended, or cannot be checked now."""
        token = text.strip()
        offered = token.encode(errors="replace")
        if any(hmac.compare_digest(offered, own.encode()) for own in self.tokens):
            return Admission(OPERATOR)
        if self._named is None or not holds_named_token(token):
            return None
        digest = digest_of(cookie_for(token))
        await self._named.look_for({digest})
        return self._admit_named(digest, is_call=is_call)

    async def _admit_cookies(self, cookies: list[str], *, is_call: bool) -> Admission | None:
        """A browser also sends the cookies of the host's other ports, so one that is not accepted is passed over."""
        if any(hmac.compare_digest(cookie, self._own_cookie) for cookie in cookies):
            return Admission(OPERATOR)
        if self._named is None:
            return None
        digests = [digest_of(cookie) for cookie in cookies]
        await self._named.look_for(set(digests))
        for digest in digests:
            with suppress(NoTokenError):
                if admission := self._admit_named(digest, is_call=is_call):
                    return admission
        return None

    def _admit_named(self, digest: bytes, *, is_call: bool) -> Admission | None:
        assert self._named is not None
        row = self._named.get(digest)
        if row and state_of(row) != "active":
            raise NoTokenError(f"The token of {row.name} is {state_of(row)}. Ask an admin for a new one.")
        trust_s = _TRUST_FOR_CALLS_S if is_call else _TRUST_FOR_THE_REST_S
        if self.required and self._named.age_s > trust_s:
            raise StoreError(
                "This server cannot read its database, so it cannot tell whether a named token is valid. "
                "Try again later. The server's own token still works."
            )
        if row is None:
            return None
        return Admission(User(row.name, role_of(row)), partial(self._still_admits, digest, is_call=is_call))

    def _still_admits(self, digest: bytes, *, is_call: bool) -> bool:
        try:
            return self._admit_named(digest, is_call=is_call) is not None
        except (NoTokenError, StoreError):
            return False

    def _knows_cookie(self, cookie: str) -> bool:
        if hmac.compare_digest(cookie, self._own_cookie):
            return True
        return self._named is not None and self._named.get(digest_of(cookie)) is not None

    def own_cookies(self, headers: Mapping[str, str]) -> list[str]:
        """The names of a request's cookies that stand for this server's tokens, ended ones included."""
        return [name for name, value in _OWN_COOKIE.findall(headers.get("cookie", "")) if self._knows_cookie(value)]

    async def catch_up(self) -> None:
        """Wait until a change to the named tokens that has just been stored is in force here."""
        if self._named:
            await self._named.catch_up()


def sign_in_url(path: str, query: str = "") -> str:
    """The URL of the sign-in page, which leads back to this path afterwards. It needs no escaping in HTML."""
    target = f"{path or '/'}?{query}".removesuffix("?")
    return "/sign-in" if target == "/" else f"/sign-in?next={quote(target)}"


def without_own_credentials(headers: Headers, cookies: str, tokens: Sequence[str]) -> Headers:
    """The headers without the dashboard's cookie, and without any that quotes a named token or one of `tokens`.

    `cookies` is the value of the Cookie header. A Referer can quote a token, and so can a header in which a reverse
    proxy repeats the path.
    """
    if COOKIE in cookies:
        headers = _without_session_cookie(headers)
    # The token's own header is left to the upstream client, which drops it and must know that it was there.
    return [(name, value) for name, value in headers if name == TOKEN_HEADER or not _quotes_any(value, tokens)]


def without_named_tokens(query: str) -> str:
    """The query without any parameter that quotes a named token."""
    return "&".join(pair for pair in query.split("&") if not holds_named_token(unquote(pair)))


def _quotes_any(header_value: str, tokens: Sequence[str]) -> bool:
    text = unquote(header_value)
    if holds_named_token(text):
        return True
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
