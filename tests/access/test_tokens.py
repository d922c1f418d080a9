"""Making, listing and revoking tokens, and what becomes of them when a store is copied or repaired."""

import shutil
from contextlib import closing

import pytest

from forkmind.access import tokens
from forkmind.history.clock import now_us
from forkmind.history.files.salvage_tokens import salvage_tokens
from forkmind.store.database import Database
from forkmind.store.engines.sqlite_remains import Remains
from forkmind.store.tokens import TokenRow
from tests.support import ROOT, user
from tests.support.damage import zero_first
from tests.support.recording import Recorder
from tests.support.users import database_of, new_token

DAY_US = 86_400_000_000


def states(box):
    return {token["name"]: token["state"] for token in box.json("token", "list")}


def stored_rows(database):
    with closing(database):
        return sorted(tokens.stored_tokens(database))


@pytest.mark.both_engines
def test_a_token_is_shown_once_and_its_name_is_free_again_once_it_is_revoked(box):
    first = box.cli("token", "create", "ada", "--role", "member").out.strip()
    assert tokens.holds_named_token(first)
    assert first not in box.cli("token", "list").out
    assert "has a token already" in box.cli("token", "create", "ADA", "--role", "viewer", code=2).err

    revoked = box.json("token", "revoke", "ada")
    assert states(box) == {"ada": "revoked"}
    assert box.json("token", "revoke", "ada") == revoked

    second = box.json("token", "create", "ada", "--role", "viewer")
    assert second["token"] != first
    assert states(box) == {"ada": "active"}


def test_a_token_expires(project, monkeypatch):
    project.tokens.create("ci", "recorder", expires="2d")
    for days, state in ((1, "active"), (3, "expired")):
        monkeypatch.setattr(tokens, "now_us", lambda days=days: now_us() + days * DAY_US)
        assert [token.state for token in project.tokens.list()] == [state]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["create", "ada", "--role", "owner"], "not a role"),
        (["create", "", "--role", "admin"], "up to 64 characters"),
        (["create", "a/b", "--role", "admin"], "up to 64 characters"),
        (["create", "a" * 65, "--role", "admin"], "up to 64 characters"),
        (["create", "ada", "--role", "admin", "--expires", "soon"], "is not a time"),
        (["create", "ada", "--role", "admin", "--expires", "999999w"], "is not a time"),
        (["create", "ada", "--role", "admin", "--expires", "2020-01-01"], "expired already"),
        (["revoke", "nobody"], "no token named nobody"),
    ],
)
def test_bad_input_is_refused_and_makes_no_store(box, words, cause):
    assert cause in box.cli("token", *words, code=2).err
    assert not box.store.exists()


def test_a_token_given_in_place_of_a_name_is_not_echoed(box):
    token = new_token(box, "ada", "member")
    assert token not in box.cli("token", "revoke", token, code=2).err


def test_exports_hold_no_tokens_and_a_redacted_one_masks_a_quoted_token(box, tmp_path):
    token = new_token(box, "ada", "admin")
    with Recorder(box) as record:
        record.chat(user(f"use {token} here"))
    assert token not in box.cli("export", "--redact").out
    for name in ("all.jsonl", "all.forkmind"):
        box.env["FORKMIND_DIR"] = str(box.store)
        box.cli("export", name)
        box.env["FORKMIND_DIR"] = str(tmp_path / f"from-{name}")
        box.cli("import", name)
        assert states(box) == {}


@pytest.mark.both_engines
def test_a_backup_keeps_the_tokens(box, tmp_path):
    new_token(box, "ada", "member", "30d")
    box.cli("backup", tmp_path / "copy")
    [copied] = stored_rows(Database(tmp_path / "copy"))
    assert [copied] == stored_rows(database_of(box))


def test_a_repair_keeps_the_tokens_as_they_were(box):
    new_token(box, "ada", "member", "30d")
    new_token(box, "bob", "admin")
    box.cli("token", "revoke", "bob")
    before = stored_rows(database_of(box))
    zero_first(box.store, "facts")
    box.cli("repair")
    assert stored_rows(database_of(box)) == before


def test_a_repair_does_not_take_an_earlier_state_of_a_token_for_its_last(box):
    active = TokenRow(name="ada", role="admin", digest=b"new", created_us=2)
    revoked = active._replace(revoked_us=3)
    replaced = active._replace(digest=b"old", created_us=1)
    with closing(database_of(box)) as database, database.write() as connection:
        salvage_tokens(Remains(tokens=[revoked, active, replaced]), connection)
    assert stored_rows(database_of(box)) == [revoked]


def test_a_repair_reads_the_rows_that_were_stored_before_there_were_authors(box):
    shutil.unpack_archive(ROOT / "tests/cases/stores/3/store.zip", box.store)
    attempts = box.json("stats")["totals"]["attempts"]
    runs = box.json("runs")
    assert box.json("repair")["attempts"] == attempts
    assert box.json("runs") == runs
