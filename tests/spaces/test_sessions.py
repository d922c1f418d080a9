"""Renaming, finding and starting sessions, and removing branches."""

import json
import threading

import pytest

from forkmind import InputError, NotFoundError
from forkmind.spaces.finding import source_refs
from tests.spaces.conftest import echo
from tests.support import eventually


def test_a_renamed_session_and_space_keep_all_that_they_had(arch, box):
    used_at = arch.sessions.chat("one", "hello").session.updated_at
    box.cli("session", "rename", "one", "two")
    box.cli("space", "rename", "arch", "shop")
    session = arch.sessions.get("two")
    assert session.space == "shop"
    assert session.turns == 1
    assert session.former_names == ["one"]
    assert session.updated_at == used_at
    with pytest.raises(NotFoundError):
        arch.sessions.get("one")


@pytest.mark.parametrize("name", ["taken", "", "a/b", " padded"])
def test_a_new_name_must_be_valid_and_free(arch, name):
    arch.spaces.create("taken")
    arch.sessions.create("taken")
    with pytest.raises(InputError):
        arch.sessions.rename("one", name)
    with pytest.raises(InputError):
        arch.spaces.rename("arch", name)


def test_an_import_does_not_undo_a_rename(arch, box):
    box.cli("export", "before.jsonl")
    arch.sessions.chat("one", "hello")
    box.cli("export", "after.jsonl")
    arch.sessions.remove("one", yes=True)
    box.cli("import", "before.jsonl")
    arch.sessions.rename("one", "two")
    arch.spaces.rename("arch", "shop")
    arch.sessions.create("one")
    arch.spaces.create("arch")
    box.cli("import", "after.jsonl")
    assert arch.sessions.get("two").turns == 1
    assert arch.sessions.get("two").space == "shop"


def test_search_finds_the_first_turn_with_its_date(arch, box):
    arch.sessions.create("queue notes")
    arch.sessions.create("other")
    turns = [arch.sessions.chat("one", said).turn for said in ("hello", "An ÉVENT\nqueue (v2)", "évent queue (v2)?")]
    [hit] = arch.sessions.search("évent  queue (v2").items
    assert hit.turns == [2, 3]
    assert hit.said_at == turns[1].created_at
    assert hit.snippet == "An ÉVENT queue (v2)"
    assert [hit.session.name for hit in arch.sessions.search("queue").items] == ["one", "queue notes"]
    assert [hit.session.name for hit in arch.sessions.search("queue", "arch").items] == ["one"]
    assert "2 and 1 more" in box.cli("session", "search", "queue").out
    box.cli("session", "search", " ", code=2)


def test_a_snippet_locates_the_phrase_and_keeps_only_the_marks_that_were_sought(arch):
    arch.sessions.chat("one", "## Plan 🐙\n\n**We have long wanted a message broker** for `orders` in __init__.py")
    [hit] = arch.sessions.search("BROKER").items
    assert hit.snippet == "…ng wanted a message broker for orders in __init__.py"
    assert hit.snippet[hit.start : hit.end] == "broker"
    [hit] = arch.sessions.search("**we").items
    assert hit.snippet[hit.start : hit.end] == "**We"


def test_each_attempt_of_a_shared_node_leads_to_its_own_session(arch, box):
    arch.sessions.create("two")
    node = arch.sessions.chat("one", "hello").turn.node_id
    arch.sessions.chat("two", "hello")
    assert arch.sessions.of(f"{node}@1").session.name == "one"
    assert "Turn 1 of two" in box.cli("session", "of", f"{node}@2").out
    arch.sessions.remove("one", yes=True)
    arch.sessions.remove("two", yes=True)
    assert json.loads(box.cli("session", "of", node, "--json").out) is None


def test_a_checkpoint_leads_to_the_attempts_of_its_own_turns(arch):
    node = arch.sessions.chat("one", "hello").turn.node_id
    arch.sessions.create("two", "arch")
    arch.sessions.chat("two", "hello")
    saved = arch.checkpoints.create("one", {"title": "First"})
    arch.sessions.rename("one", "renamed")
    arch.sessions.create("one")
    arch.sessions.chat("one", "hello")
    assert source_refs(arch._database, saved.id) == [f"{node}@1"]
    arch.sessions.remove("renamed", yes=True)
    assert source_refs(arch._database, saved.id) == [node]


def test_a_renamed_session_goes_on_from_a_merge_of_what_it_saved(arch):
    base = arch.checkpoints.create("one", {"title": "Base"})
    arch.sessions.fork(base.id, "side")
    theirs = arch.checkpoints.create("side", {"decisions": ["Use a queue"]})
    ours = arch.checkpoints.create("one", {"decisions": ["Use SQL"]})
    arch.sessions.rename("one", "two")
    merged = arch.checkpoints.merge(ours.id, theirs.id)
    assert arch.checkpoints.create("two", {"title": "After"}).parents == [merged.id]


def test_only_an_empty_and_unused_branch_is_removed(arch, box):
    first = arch.checkpoints.create("one", {"title": "First"})
    arch.sessions.fork(first.id, "empty")
    arch.sessions.fork(first.id, "full")
    arch.checkpoints.create("full", {"title": "Second"})
    assert arch.spaces.show("arch").empty_branches == ["empty"]
    for branch, reason in [("main", "keeps its branch"), ("full", "has checkpoints"), ("empty", "in use by empty")]:
        with pytest.raises(InputError, match=reason):
            arch.spaces.remove_branch("arch", branch)
    arch.sessions.remove("empty")
    box.cli("space", "rm-branch", "arch", "empty")
    assert list(arch.spaces.show("arch").branches) == ["main", "full"]


def test_a_new_branch_inherits_no_turns_from_a_removed_one_of_its_name(arch):
    first = arch.checkpoints.create("one", {"title": "First"})
    arch.sessions.fork(first.id, "side")
    arch.sessions.remove("side")
    arch.sessions.attach("one", "arch", branch="side")
    arch.sessions.chat("one", "said on the old branch")
    arch.sessions.mount("one", first.id)
    arch.checkpoints.create("one", {"title": "Elsewhere"})
    arch.spaces.remove_branch("arch", "side")
    arch.sessions.fork(first.id, "side")
    arch.sessions.attach("one", "arch", branch="side")
    assert arch.sessions.context("one").turns == []


def test_a_session_starts_on_the_branch_that_is_named(arch, box):
    arch.sessions.fork(arch.checkpoints.create("one", {"title": "First"}).id, "side")
    head = arch.checkpoints.create("side", {"title": "Second"})
    box.cli("session", "create", "new", "--space", "arch", "--branch", "side")
    assert arch.sessions.get("new").checkpoint == head.id
    box.cli("session", "create", "lost", "--branch", "side", code=2)


def test_a_new_session_uses_the_configured_model_or_else_the_last(arch, box):
    arch.sessions.create("two")
    arch.sessions.create("new")
    arch.sessions.chat("one", "hello")
    arch.sessions.chat("two", "hello", provider="anthropic", model="big")
    arch.sessions.set("one", scope=3)
    assert arch.sessions.context("new").provider == "openai"
    box.configure_project("")
    unconfigured = box.open()
    assert unconfigured.sessions.context("new").provider == "anthropic"
    assert unconfigured.sessions.context("new").model == "big"
    arch.sessions.chat("two", "hello", provider="mock")
    assert unconfigured.sessions.context("new").provider is None


def test_a_session_whose_provider_is_gone_says_so_and_goes_on(arch, box):
    arch.sessions.chat("one", "hello", provider="responses")
    box.configure_user("")
    assert "'responses', which is no longer configured" in box.cli("chat", "one", "-m", "again", code=2).err
    assert box.cli("chat", "one", "-m", "again", "--provider", "openai", "--model", "m").out == "re again\n"


def test_over_http_a_turn_need_not_wait_for_its_title(arch, configure, box, upstream):
    configure('background_provider = "anthropic"')
    answered = threading.Event()

    def title_last(seen):
        if not seen.json.get("stream"):
            answered.wait(20)
        return echo(seen)

    upstream.script = title_last
    reply = box.start().http("POST", "/api/sessions/one/chat", {"message": "hi", "waitForTitle": False})
    answered.set()
    assert reply.json["session"]["title"] == "hi"
    assert eventually(lambda: arch.sessions.get("one").title == "re hi")
