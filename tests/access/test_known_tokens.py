"""A server's copy of the tokens: what it costs, and how far it is trusted while the database cannot be read."""

import asyncio
import secrets
from contextlib import closing

import pytest

from forkmind.access import known_tokens, tokens
from forkmind.access.known_tokens import KnownTokens
from forkmind.access.roles import OPERATOR
from forkmind.capture.proxy.token_auth import NoTokenError, TokenAuth
from forkmind.errors import DatabaseAwayError, StoreError
from forkmind.history.clock import now_us
from tests.support.users import SERVERS_TOKEN, database_of, new_token


@pytest.fixture
def known(box):
    with closing(database_of(box)) as database, closing(KnownTokens(database)) as copy:
        yield copy


@pytest.fixture
def auth(known):
    return TokenAuth(SERVERS_TOKEN, required=True, named=known)


def admit(auth, token, is_call=True):
    return asyncio.run(auth.admit_token(token, is_call=is_call))


def wrong_token():
    return f"fmk_{secrets.token_urlsafe(32)}"


def take_database_away(monkeypatch):
    def fail(database):
        raise DatabaseAwayError("It is away.")

    monkeypatch.setattr(known_tokens, "stored_tokens", fail)


def test_a_token_works_as_soon_as_it_is_made(box, auth):
    asyncio.run(auth.catch_up())
    assert admit(auth, new_token(box, "ada", "member")).user.name == "ada"


def test_wrong_tokens_share_their_queries(auth, monkeypatch):
    reads = []
    monkeypatch.setattr(known_tokens, "stored_tokens", lambda database: reads.append(database) or [])

    async def try_many():
        return await asyncio.gather(*(auth.admit_token(wrong_token()) for _ in range(500)))

    assert set(asyncio.run(try_many())) == {None}
    assert len(reads) < 50


def test_the_stored_digest_is_neither_a_token_nor_a_cookie(box, auth):
    new_token(box, "ada", "admin")
    with closing(database_of(box)) as database:
        [row] = tokens.stored_tokens(database)
    headers = {"x-forkmind-token": row.digest.hex(), "cookie": f"forkmind_session_0={row.digest.hex()}"}
    assert asyncio.run(auth.admit(headers, None, is_call=True)) is None


def test_an_outage_admits_calls_for_an_hour_and_the_rest_for_half_a_minute(box, auth, monkeypatch):
    token = new_token(box, "ada", "member")
    call = admit(auth, token)
    page = admit(auth, token, is_call=False)
    take_database_away(monkeypatch)

    monkeypatch.setattr(KnownTokens, "age_s", 31)
    assert admit(auth, token).user.name == "ada"
    assert admit(auth, wrong_token()) is None
    assert call.is_valid()
    assert not page.is_valid()

    monkeypatch.setattr(KnownTokens, "age_s", 3601)
    assert not call.is_valid()
    with pytest.raises(StoreError, match="cannot tell"):
        admit(auth, token)
    assert admit(auth, SERVERS_TOKEN).user == OPERATOR


def test_a_worker_that_never_read_the_tokens_admits_none(box, auth, monkeypatch):
    token = new_token(box, "ada", "member")
    take_database_away(monkeypatch)
    with pytest.raises(StoreError, match="cannot tell"):
        admit(auth, token)


def test_a_token_expires_without_the_database(box, auth, monkeypatch):
    token = new_token(box, "ada", "member", "1h")
    admission = admit(auth, token)
    take_database_away(monkeypatch)
    monkeypatch.setattr(tokens, "now_us", lambda: now_us() + 3_600_000_000)
    assert not admission.is_valid()
    with pytest.raises(NoTokenError, match="is expired"):
        admit(auth, token)
