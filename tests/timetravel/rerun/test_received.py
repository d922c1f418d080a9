"""Someone else's run: its command waits for a confirmation, and its upstream gets no key."""

from functools import partial

import pytest

from forkmind.errors import InputError
from forkmind.history.records import AttemptMeta
from forkmind.masking import received as received_masks
from forkmind.providers.keys import Keys
from forkmind.timetravel.edit.destination import destination_for
from forkmind.timetravel.edit.edits import Edit
from forkmind.wire.dialects import dialect_named
from tests.support.received import node, receive, run, workspace
from tests.support.sandbox import CURL

KEY = "sk-made0up1key2for3a4test"


@pytest.fixture
def keyed(box):
    box.env |= {"OPENAI_API_KEY": KEY, "FORKMIND_API_KEY": KEY, "FORKMIND_TOKEN": KEY, "SEARCH_TOKEN": f"{KEY}2"}
    return box


def keys_seen(upstream):
    return [seen.headers.get("authorization") for seen in upstream.seen]


def test_a_command_is_shown_and_confirmed_once(box):
    command = ["/sender/venv/bin/sh", "-c", f"{CURL} && touch ran", "\x1b[2K\nhidden"]
    receive(box, run(command=command, cwd=str(box.home)), node())
    assert r"\x1b[2K\nhidden" in box.cli("rerun", "bug", "--offline", code=2).err
    with pytest.raises(InputError, match="Nothing was run"):
        box.open().bisect("bug")
    assert not (box.dir / "ran").exists()

    box.cli("rerun", "bug", "--offline", "--yes")
    assert (box.dir / "ran").exists()
    assert box.open().rerun("last", offline=True).ok
    assert all(listed["received"] for listed in box.json("runs")["items"])


def test_a_confirmation_does_not_cover_files_that_come_later(box):
    theirs = run(command=["sh", "agent.sh"])
    receive(box, theirs, node())
    box.open().confirm_command("bug")
    receive(box, theirs, workspace({"agent.sh": "true"}))
    with pytest.raises(InputError, match="Nothing was run"):
        box.open().rerun("bug", restore_all=True)


def test_forks_and_tests_get_a_key_only_once_a_provider_is_named(keyed, upstream):
    receive(keyed, run(), node(upstream=upstream.url))
    keyed.cli("fork", "bug:1", "-m", "first")
    keyed.cli("fork", "HEAD", "-m", "a fork of that fork")
    keyed.cli("regression", "pin", "HEAD", "--name", "pinned")
    keyed.cli("test")
    assert keys_seen(upstream) == [None] * 3
    keyed.cli("fork", "bug:1", "--provider", "openai")
    assert keys_seen(upstream)[3:] == [f"Bearer {KEY}"]


def test_a_named_provider_is_not_called_at_a_path_of_the_files_choice(keyed, upstream):
    receive(keyed, run(), node(upstream=upstream.url, path="/v1/files?/chat/completions"))
    keyed.cli("fork", "bug:1", "--provider", "openai")
    assert [seen.path for seen in upstream.seen] == ["/v1/chat/completions"]


def test_a_rerun_sends_a_key_only_to_a_provider_that_is_named(keyed, upstream):
    receive(keyed, run(upstream=upstream.url), node())
    with_a_key_from_a_file = f"env; {CURL} -H 'authorization: Bearer {KEY}'"
    done = keyed.cli("rerun", "bug", "--live-from", "1", "--check", "env", "--", "sh", "-c", with_a_key_from_a_file)
    assert KEY not in done.out + done.err
    keyed.cli("fork", "last:1", "-m", "a fork of the rerun")
    assert keys_seen(upstream) == [None, None]

    program = f'{CURL} -H "authorization: Bearer $OPENAI_API_KEY"'
    keyed.cli("rerun", "bug", "--provider", "openai", "--", "sh", "-c", program)
    assert keys_seen(upstream)[2:] == [f"Bearer {KEY}"]


def test_a_mask_that_never_ends_is_given_up(monkeypatch):
    assert received_masks.ReceivedMasks([r"\d+", "("]).apply("at 12", "#") == "at #"
    monkeypatch.setattr(received_masks, "_START_SECONDS", 0.05)
    text = "a" * 60 + "!"
    assert received_masks.ReceivedMasks([r"(a|aa)+$"]).apply(text, "#") == text
    assert received_masks.ReceivedMasks(["."] * 100).apply(text, "##") == text


def test_a_call_to_bedrock_is_signed_only_once_a_provider_is_named(box, upstream):
    box.env |= {"AWS_ACCESS_KEY_ID": "AKIAMADEUP", "AWS_SECRET_ACCESS_KEY": KEY}
    meta = AttemptMeta(id="call", started_us=1, provider="bedrock", path="/model/m/converse", received=True)
    destination = partial(destination_for, box.settings(), Keys(), meta, dialect_named("bedrock"))
    assert not destination(Edit()).needs_signature
    assert destination(Edit(provider="bedrock")).needs_signature


def test_reruns_side_by_side_send_no_key_either(keyed, upstream):
    receive(keyed, run(upstream=upstream.url), node())
    program = f"{CURL} -H 'authorization: Bearer {KEY}'"
    keyed.cli("rerun", "bug", "--hint", "a=A", "--hint", "b=B", "--", "sh", "-c", program)
    assert keys_seen(upstream) == [None, None]


def test_a_rerun_that_lacks_the_files_names_the_flag_that_brings_them(box):
    receive(box, run(command=["cat", "notes.txt"]), node(), workspace({"notes.txt": "text"}))
    assert "add --restore-all" in box.cli("rerun", "bug", "--offline", "--yes", code=1).err
