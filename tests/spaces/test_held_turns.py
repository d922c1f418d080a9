"""A checkpoint takes the place of the turns that it holds, and of no others."""

import pytest

from forkmind import InputError
from tests.spaces.conftest import echo


@pytest.fixture
def drafting(arch, configure, upstream):
    """The project `arch` after one turn, with a background model that has little room."""
    arch.sessions.chat("one", "first")
    project = configure('background_provider = "anthropic"\nbackground_model = "s"\ncontext_tokens = { s = 1000 }')
    upstream.script = lambda seen: echo(seen, '{"title": "Drafted"}' if seen.json["model"] == "s" else "Noted")
    return project


def still_sent(project, session="one"):
    return [turn.message for turn in project.sessions.context(session).turns]


def test_a_turn_after_the_draft_is_still_sent(drafting):
    draft = drafting.checkpoints.draft("one")
    drafting.sessions.chat("one", "second")
    assert drafting.checkpoints.create("one", draft).turns == [1]
    assert still_sent(drafting) == ["second"]
    assert drafting.checkpoints.create("one", {"title": "By hand"}).turns == [2]
    assert still_sent(drafting) == []


@pytest.mark.parametrize(
    ("source", "sent"), [(["--session", "one"], ["second"]), (["--transcript", "pasted.txt"], ["first", "second"])]
)
def test_a_draft_in_a_file_remembers_what_it_holds(drafting, box, source, sent):
    (box.dir / "pasted.txt").write_text("We chose A.")
    (box.dir / "draft.yaml").write_text(box.cli("checkpoint", "draft", *source).out)
    drafting.sessions.chat("one", "second")
    box.cli("checkpoint", "create", "--session", "one", "--file", "draft.yaml")
    assert drafting.sessions.get("one").mode == "HEAD"
    assert still_sent(drafting) == sent


def test_a_draft_from_a_transcript_holds_no_turn(drafting):
    saved = drafting.checkpoints.create("one", drafting.checkpoints.draft("one", transcript="We chose A."))
    assert saved.nodes == []
    assert still_sent(drafting) == ["first"]


def test_a_draft_from_a_node_holds_the_turns_up_to_it(drafting):
    node = drafting.sessions.chat("one", "second").turn.node_id
    drafting.sessions.chat("one", "third")
    drafting.checkpoints.create("one", drafting.checkpoints.draft("one", from_node=node))
    assert still_sent(drafting) == ["third"]


def test_a_draft_does_not_hold_the_turns_that_did_not_fit(drafting):
    drafting.sessions.chat("one", "long " * 1000)
    drafting.sessions.chat("one", "third")
    assert drafting.checkpoints.create("one", drafting.checkpoints.draft("one")).turns == [3]
    assert len(still_sent(drafting)) == 2


def test_a_draft_holds_no_turn_of_another_session(drafting):
    drafting.sessions.create("two", "arch")
    drafting.sessions.chat("two", "elsewhere")
    drafting.checkpoints.create("two", drafting.checkpoints.draft("one"))
    assert still_sent(drafting, "two") == ["elsewhere"]


def test_saving_while_mounted_leaves_unsaved_turns_on_their_branch(arch):
    base = arch.checkpoints.create("one", {}).id
    arch.sessions.chat("one", "on main")
    arch.sessions.mount("one", base)
    arch.sessions.chat("one", "held")
    arch.sessions.chat("one", "not held")
    arch.checkpoints.create("one", {"turns": [2]})
    assert still_sent(arch) == ["not held"]
    arch.checkpoints.create("one", {"title": "Again"})
    arch.sessions.attach("one", "arch")
    assert still_sent(arch) == ["on main"]


def test_a_reply_that_ends_after_a_save_from_a_mount_is_still_sent(arch, upstream):
    arch.sessions.mount("one", arch.checkpoints.create("one", {}).id)

    def save_meanwhile(seen):
        arch.checkpoints.create("one", {"title": "Meanwhile"})
        return echo(seen)

    upstream.script = save_meanwhile
    arch.sessions.chat("one", "under way")
    assert still_sent(arch) == ["under way"]


def test_saving_on_a_new_branch_takes_the_turns_along(arch, box):
    base = arch.checkpoints.create("one", {}).id
    arch.sessions.chat("one", "held")
    arch.sessions.chat("one", "not held")
    arch.sessions.create("two", "arch")
    arch.checkpoints.create("two", {"title": "Theirs"})
    (box.dir / "mine.yaml").write_text("turns: [1]")
    box.cli("checkpoint", "create", "--session", "one", "--file", "mine.yaml", "--new-branch")
    saved = arch.checkpoints.get(arch.sessions.get("one").checkpoint)
    assert saved.branch == "one"
    assert saved.parents == [base]
    assert still_sent(arch) == ["not held"]


@pytest.mark.parametrize(("turns", "says"), [([1], "has no turn 1"), ("all", "list of numbers")])
def test_turns_that_cannot_be_held_are_refused(arch, turns, says):
    with pytest.raises(InputError, match=says):
        arch.checkpoints.create("one", {"turns": turns})
