"""Which steps of two runs are compared, and where the runs part."""

from tests.support import assistant, user
from tests.support.lived_in import live_in
from tests.support.recording import Recorder


def talk(box, run, *prompts, after=()):
    """Records a run that goes on from the prompts in `after`. Returns its nodes' ids."""
    history = [message for prompt in after for message in (user(prompt), assistant(f"re {prompt}"))]
    ids = []
    with Recorder(box, run) as recorder:
        for prompt in prompts:
            ids.append(recorder.chat(*history, user(prompt), reply=f"re {prompt}").node_id)
            history += [user(prompt), assistant(f"re {prompt}")]
    return ids


def pairs(comparison):
    return [(step.a_step, step.b_step) for step in comparison.steps]


def test_a_step_names_the_attempts_that_differ(box, upstream, project):
    store = live_in(box, upstream)
    comparison = project.diff("run:first", "run:second")
    step = comparison.steps[0]
    assert step.a_ref == f"{store.opening}@1"
    assert step.b_ref == f"{store.opening}@2"
    assert project.diff(step.a_ref, step.b_ref).first_difference == "the reply"
    assert comparison.ancestor_ref == f"{store.opening}@1"
    assert f"1  {step.a_ref}" in box.cli("diff", "run:first", "run:second").out


def test_a_run_that_branches_from_another_is_paired_from_the_branch_on(box, project):
    trunk = talk(box, "trunk", "one", "two", "three", "four")
    branch = talk(box, "branch", "other three", "other four", "five", after=("one", "two"))
    comparison = project.diff("run:trunk", "run:branch")
    assert comparison.common_ancestor == trunk[1]
    assert comparison.parted_at == [trunk[2], branch[0]]
    assert comparison.first_difference == "step 3 of A and step 1 of B: message 5 (user)"
    assert pairs(comparison) == [(1, None), (2, None), (3, 1), (4, 2), (None, 3)]
    assert [step.before_branch for step in comparison.steps] == [True, True, False, False, False]
    assert "0 of 3 the same, after 2 from before the branch" in box.cli("diff", "run:trunk", "run:branch").out

    swapped = project.diff("run:branch", "run:trunk")
    assert swapped.common_ancestor == trunk[1]
    assert pairs(swapped) == [(1, 3), (2, 4), (3, None), (None, 1), (None, 2)]


def test_two_branches_have_the_ancestor_where_they_part(box, project):
    trunk = talk(box, "trunk", "one", "two", "three")
    left = talk(box, "left", "left", "on", after=("one", "two"))
    talk(box, "right", "right", "on", after=("one", "two"))
    talk(box, "twin", "left", "off", after=("one", "two"))
    talk(box, "late", "late", after=("one", "two", "three"))

    siblings = project.diff("run:left", "run:right")
    assert siblings.common_ancestor == trunk[1]
    assert pairs(siblings) == [(1, 1), (2, 2)]
    assert project.diff("run:left", "run:twin").common_ancestor == left[0]
    cousins = project.diff("run:left", "run:late")
    assert cousins.common_ancestor == trunk[1]
    assert pairs(cousins) == [(1, None), (2, None), (None, 1)]


def test_runs_that_meet_again_after_they_part_have_no_ancestor_there(box, project):
    for pet in ("cats", "dogs"):
        with Recorder(box, pet) as recorder:
            recorder.chat(user(pet))
            recorder.chat(user("Say goodbye."))
    comparison = project.diff("run:cats", "run:dogs")
    assert comparison.steps[1].a == comparison.steps[1].b
    assert comparison.common_ancestor is None


def test_a_retry_and_a_side_call_take_no_partner(box, project):
    history = [user("one"), assistant("re one")]
    with Recorder(box, "bumpy") as recorder:
        recorder.chat(user("one"), status=429)
        root = recorder.chat(user("one"), reply="re one").node_id
        recorder.chat(user("Give this chat a title."))
        recorder.chat(*history, user("two"))
    talk(box, "smooth", "one", "other two")
    comparison = project.diff("run:bumpy", "run:smooth")
    assert pairs(comparison) == [(1, None), (2, 1), (3, None), (4, 2)]
    assert comparison.common_ancestor == root


def test_runs_of_different_tasks_are_paired_in_turn_and_have_no_ancestor(box, project):
    talk(box, "cats", "cats", "more")
    talk(box, "dogs", "dogs", "more")
    comparison = project.diff("run:cats", "run:dogs")
    assert pairs(comparison) == [(1, 1), (2, 2)]
    assert comparison.common_ancestor is None
