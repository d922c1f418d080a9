"""Forks and replays name attempts, on a store where nodes have several."""

import pytest

import forkmind
from tests.support import encode
from tests.support.lived_in import live_in
from tests.support.upstream import Answer, completion, says


@pytest.fixture
def lived(box, upstream):
    return live_in(box, upstream)


def looks_up_then_answers(seen):
    if b'"tool"' in seen.body:
        return Answer([encode(completion("Paris."))])
    return Answer([encode(completion("Again.", [("call_new", "atlas", {"country": "France"})]))])


def test_a_replay_follows_what_went_on_from_its_attempt(box, upstream, lived):
    project = box.open()
    upstream.script = looks_up_then_answers
    first_run = [f"{lived.opening}@1", f"{lived.closing}@1"]
    assert project.replay(first_run[0]).path_refs == first_run
    assert project.replay(first_run[0], to="answer").path_refs == first_run
    assert project.replay(f"{lived.opening}@2").path_refs == [f"{lived.opening}@2", f"{lived.closing}@2"]
    with pytest.raises(forkmind.InputError, match=f"went on from the reply of {lived.opening}@2"):
        project.replay(first_run[0], to=lived.fork)

    [resend] = project.fork(first_run[0]).branches
    alone = project.replay(resend.ref)
    assert alone.path_refs == [resend.ref]
    assert "No call went on" in alone.notes[0]


def test_a_resend_on_the_way_does_not_cut_a_replay_short(record, project):
    path = record("chat")
    project.fork(path[1])
    assert project.replay(f"{path[0]}@1").path == path


def test_reports_give_the_step_of_the_run_and_the_ref_of_each_attempt(box, upstream, lived):
    project = box.open()
    upstream.always(completion("Hm.", [("call_shrug", "shrug", {})]))
    printed = box.cli("replay", f"{lived.closing}@1")
    assert f"step 2 (call 1/1)  {lived.closing}@7" in printed.out
    assert "Diverged at step 2 (call 1/1)" in printed.out
    assert f"diff {lived.closing}@1 {lived.closing}@7" in printed.err

    upstream.always(Answer([encode({"error": {"message": "Out of credit."}})], status=400))
    assert project.replay(f"{lived.closing}@1").error.startswith("Step 2 failed")
    [failed] = project.fork("answer").branches
    assert project.node(failed.ref).turn.state == "error"

    upstream.script = says("Another.")
    printed = box.cli("fork", "answer", "--hint", "Be bold.", "-n", "2")
    assert f"{lived.fork}@3" in printed.out
    assert f"{lived.fork}@4" in printed.out
