"""The author of what a command stores directly, and that authors last as long as the history."""

from contextlib import closing

import pytest

from forkmind.access.authors import by_author, own_author
from forkmind.history.files import spool
from forkmind.history.files.nodefile import NodeFile
from forkmind.history.other_calls import NewOtherCall, OtherCallMeta
from forkmind.history.records import RunRecord
from tests.support import encode, user
from tests.support.attempts import new_attempt
from tests.support.sandbox import Sandbox
from tests.support.upstream import says
from tests.support.users import SERVERS_TOKEN, database_of, new_token

AGENT = """
import json, os, urllib.request
turn = {"messages": [{"role": "user", "content": "hi"}]}
for path, body in (("chat/completions", turn), ("embeddings", {"input": "x"})):
    data = json.dumps({"model": "gpt-4o", **body}).encode()
    urllib.request.urlopen(urllib.request.Request(f"{os.environ['OPENAI_BASE_URL']}/{path}", data)).read()
"""


def author_with(box, token):
    box.env["FORKMIND_TOKEN"] = token
    with closing(database_of(box)) as database:
        return own_author(box.settings(), database)


def attempt_by(author):
    attempt = new_attempt(body=encode({"messages": [user("hi")]}))
    attempt.meta.author = author
    return attempt


def authors_in(box):
    """The authors of the run `r`, its call, its other call, the chat, its turn and the checkpoint, found by filters."""
    with box.open() as project:
        [run] = project.runs(author="ada").items
        [call] = project.log(run="r", author="ada").items
        [session] = project.sessions.list(author="ada").items
        [turn] = project.sessions.turns(session.name).items
        [checkpoint] = project.checkpoints.list(author="ada").items
        return {item.author for item in (run, call, session, turn, checkpoint, *project.other_calls("r").items)}


def test_only_a_working_token_of_this_database_gives_an_author(box, caplog):
    token = new_token(box, "ada", "member")
    assert author_with(box, token) == "ada"
    assert author_with(box, SERVERS_TOKEN) is None
    assert author_with(box, "fmk_" + "a" * 43) is None
    box.cli("token", "revoke", "ada")
    assert author_with(box, token) is None
    assert "The token of ada is revoked" in caplog.text


def test_authors_are_shown_and_survive_export_import_backup_and_repair(box, upstream, tmp_path):
    upstream.script = says("Hello")
    box.env["FORKMIND_TOKEN"] = new_token(box, "ada", "member")
    box.python(AGENT, "--name", "r")
    box.cli("space", "create", "shop")
    box.cli("session", "create", "design", "--space", "shop")
    box.cli("chat", "design", "--provider", "openai", "--model", "m", "--message", "hello")
    box.cli("checkpoint", "create", "--session", "design", stdin=b"title: One")
    del box.env["FORKMIND_TOKEN"]
    box.cli("fork", "r:1", "--model", "cheap")

    assert authors_in(box) == {"ada"}
    assert [entry["author"] for entry in box.json("stats")["authors"]] == ["ada", None]
    assert "(unknown)" in box.cli("stats").out
    for command in (["runs"], ["log"], ["show", "r"], ["show", "r:1"], ["session", "list"]):
        assert "ada" in box.cli(*command).out
    for command in (["runs"], ["log"], ["search", "hi"], ["session", "list"], ["checkpoint", "list"]):
        assert box.json(*command, "--author", "bob")["items"] == []

    for name in ("all.forkmind", "all.jsonl"):
        box.cli("export", tmp_path / name)
    with Sandbox(tmp_path / "packed", upstream.url) as other:
        other.cli("import", tmp_path / "all.forkmind", "--trust")
        assert authors_in(other) == {"ada"}
    with Sandbox(tmp_path / "plain", upstream.url) as other:
        other.cli("import", tmp_path / "all.jsonl")
        assert authors_in(other) == {"ada"}
    with Sandbox(tmp_path / "restored", upstream.url) as other:
        box.cli("backup", other.store)
        assert authors_in(other) == {"ada"}
    box.cli("repair")
    assert authors_in(box) == {"ada"}


def test_history_without_authors_says_nothing_of_them(box, upstream, tmp_path):
    upstream.script = says("Hello")
    box.cli("session", "create", "design")
    box.cli("chat", "design", "--provider", "openai", "--model", "m", "--message", "hello")
    box.cli("export", tmp_path / "all.jsonl")
    assert '"author"' not in (tmp_path / "all.jsonl").read_text()
    assert box.json("stats")["authors"] == []
    assert box.json("log")["items"][0]["author"] is None


@pytest.mark.parametrize("pusher", ["bob", None])
def test_a_record_loses_the_author_that_it_came_with(pusher):
    attempt = attempt_by("ada")
    other_call = NewOtherCall(meta=OtherCallMeta(id="o", started_us=0, kind="web", author="ada"))
    assert by_author(NodeFile([attempt], []), pusher).attempts[0].meta.author == pusher
    assert by_author(other_call, pusher).meta.author == pusher
    assert by_author(RunRecord(id="r", started_us=0, author="ada"), pusher).author == pusher


def test_a_call_that_waited_in_the_spool_keeps_its_author(box):
    with closing(database_of(box)) as database:
        spool.write(database, spool.file_for(database, attempt_by("ada")), on_progress=lambda: None)
    assert len(box.json("log", "--author", "ada")["items"]) == 1
