"""Creating, listing and revoking named tokens.

A token is shown once and never stored. The dashboard's cookie is derived from the token, and the stored digest from the
cookie. So one digest recognises both, and gives away neither.
"""

import hashlib
import hmac
import re
import secrets
from datetime import datetime
from typing import Literal

from forkmind.access.roles import ROLES, Role
from forkmind.errors import InputError, NotFoundError
from forkmind.history.clock import now_us, parse_deadline, to_iso
from forkmind.history.models import Model
from forkmind.masking.formats import NAMED_TOKEN, NAMED_TOKEN_PREFIX
from forkmind.store import tokens
from forkmind.store.database import Database
from forkmind.store.tokens import TokenRow

TokenState = Literal["active", "expired", "revoked"]

_NAMED_TOKEN = re.compile(NAMED_TOKEN)
_VALID_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._@-]{0,63}")
_SECRET_BYTES = 32


class Token(Model, frozen=True, kw_only=True):
    """What is known of a named token. The token itself is not."""

    name: str
    role: Role
    state: TokenState
    created_at: str
    expires_at: str | None
    revoked_at: str | None


class NewToken(Token, frozen=True, kw_only=True):
    """A token that has just been made. This is the only time that `token` is given."""

    token: str


def create_token(database: Database, name: str, role: str, expires: str | datetime | None = None) -> NewToken:
    """Make a token for a user. It takes the place of a revoked or expired one of that name."""
    _check_name(name)
    if role not in ROLES:
        raise InputError(f"That is not a role. Use one of {', '.join(ROLES)}.", options=("role",))
    expires_us = None if expires is None else parse_deadline(expires)
    if expires_us is not None and expires_us <= now_us():
        raise InputError(
            "The token would have expired already. Give a span such as 90d, or a later date.", options=("expires",)
        )

    token = NAMED_TOKEN_PREFIX + secrets.token_urlsafe(_SECRET_BYTES)
    row = TokenRow(
        name=name, role=role, digest=digest_of(cookie_for(token)), created_us=now_us(), expires_us=expires_us
    )
    with database.write() as connection:
        earlier = tokens.named(connection, name)
        if earlier and state_of(earlier) == "active":
            raise InputError(f"{earlier.name} has a token already. Revoke that one first, or choose another name.")
        if earlier:  # Authors must match exactly, so another spelling would split the user's history in two.
            row = row._replace(name=earlier.name)
        tokens.put(connection, row)
    described = _described(row)
    return NewToken(**{field: getattr(described, field) for field in Token.__struct_fields__}, token=token)


def list_tokens(database: Database) -> list[Token]:
    """The newest token of every name, in the order of the names."""
    rows = sorted(stored_tokens(database), key=lambda row: row.name.lower())
    return [_described(row) for row in rows]


def revoke_token(database: Database, name: str) -> Token:
    """End a user's token for good. Doing so again changes nothing."""
    _check_name(name)
    missing = NotFoundError("token", f"There is no token named {name}. `forkmind token list` has the names.")
    if not database.exists:
        raise missing
    with database.write() as connection:
        row = tokens.named(connection, name)
        if row is None:
            raise missing
        if row.revoked_us is None:
            row = row._replace(revoked_us=now_us())
            tokens.put(connection, row)
    return _described(row)


def stored_tokens(database: Database) -> list[TokenRow]:
    """Every row whose role this version knows. Any other admits nobody."""
    with database.read() as connection:
        return [row for row in tokens.all_rows(connection) if row.role in ROLES]


def refuse_as_servers_own(database: Database, token: str) -> None:
    """Raise if a server's own token is one of its users', who would then be an admin that cannot be revoked."""
    if not holds_named_token(token):
        return
    digest = digest_of(cookie_for(token))
    for row in stored_tokens(database):
        if row.digest == digest:
            raise InputError(
                f"FORKMIND_TOKEN is the token of {row.name}, and as a server's own it could do everything. "
                "Start the server with another value, such as one from `openssl rand -hex 24`."
            )


def state_of(row: TokenRow) -> TokenState:
    if row.revoked_us is not None:
        return "revoked"
    if row.expires_us is not None and row.expires_us <= now_us():
        return "expired"
    return "active"


def role_of(row: TokenRow) -> Role:
    return ROLES[ROLES.index(row.role)]


def holds_named_token(text: str) -> bool:
    """Whether any part of the text has the form of a named token."""
    return _NAMED_TOKEN.search(text) is not None


def cookie_for(token: str) -> str:
    """The value of the cookie that signing in with this token gives."""
    return hmac.new(token.encode(errors="replace"), b"dashboard", hashlib.sha256).hexdigest()


def digest_of(cookie: str) -> bytes:
    """What is stored of a token. A token is 256 random bits, so a slow hash would add nothing."""
    return hashlib.sha256(cookie.encode()).digest()


def _check_name(name: str) -> None:
    """The errors do not quote the name, since it may be a token that was pasted in its place."""
    if holds_named_token(name):
        raise InputError("That is a token. Give its user's name instead, as `forkmind token list` shows it.")
    if not _VALID_NAME.fullmatch(name):
        raise InputError(
            "A user's name has up to 64 characters: a letter or a digit, and then letters, digits and any of . _ @ -"
        )


def _described(row: TokenRow) -> Token:
    return Token(
        name=row.name,
        role=role_of(row),
        state=state_of(row),
        created_at=to_iso(row.created_us),
        expires_at=None if row.expires_us is None else to_iso(row.expires_us),
        revoked_at=None if row.revoked_us is None else to_iso(row.revoked_us),
    )
