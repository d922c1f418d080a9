"""`RUN:STEP` as a ref."""

import pytest

from forkmind.errors import InputError
from tests.support.agents import Agent, recorded_run


def record(box, name="fix", run_id="abc123"):
    with recorded_run(box, name, run_id) as recorder:
        Agent(recorder, "Go.").says("One.").hears("On.").says("Two.")


@pytest.mark.both_engines
def test_a_step_is_the_attempt_of_that_run(box, project):
    record(box)
    record(box, "other", "def456")
    for ref in ("fix:2", "abc:2", "run:fix:2", "fix:2~0"):
        meta = project.node(ref).meta
        assert (meta.run, meta.step) == ("abc123", 2), ref
    assert project.node("fix:2~1").meta.run == "abc123"
    assert project.node("last:1").meta.run == "def456"


@pytest.mark.parametrize("name", ["a:b", "night:1", "me@home~", "run", "run:x"])
def test_any_name_of_a_run_can_have_a_step(box, name):
    record(box, name)
    assert box.json("show", f"{name}:2")["turn"]["text"] == "Two."
    assert box.json("show", name if name != "run:x" else "run:run:x")["run"]["name"] == name


def test_a_tag_with_a_colon_keeps_its_meaning(box, project):
    record(box)
    project.tag("fix:2", "fix:1")
    assert project.node("fix:2").turn.text == "One."
    assert box.json("show", "fix:2")["turn"]["text"] == "One."


def test_a_wrong_step_or_run_is_explained(box, project):
    record(box)
    for ref, message in {"fix:3": "go from 1 to 2", "fix:0": "go from 1 to 2", "nope:1": "no run 'nope'"}.items():
        with pytest.raises(InputError, match=message):
            project.node(ref)


def test_a_step_is_not_taken_for_a_run(box, project):
    record(box)
    with pytest.raises(InputError, match="is a step, and this needs a whole run"):
        project.prune(run="fix:2")


def test_removing_a_step_spares_other_runs_of_its_node(box, project):
    record(box)
    record(box, "other", "def456")
    assert project.remove("fix:2").attempts == 1
    assert project.node("other:2").turn.text == "Two."


def test_removing_a_run_points_to_prune(box, project):
    record(box)
    with pytest.raises(InputError, match="prune --run abc123"):
        project.remove("fix")
