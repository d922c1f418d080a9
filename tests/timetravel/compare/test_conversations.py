"""Which conversations of two runs are paired, and how each pair is said to differ."""

import uuid

import pytest

from tests.support.talks import Talk, record

LOOK_UP = ("look_up", {})
REFUND = ("refund", {})


@pytest.fixture
def diff(box, project):
    def compare(run_a, run_b, side_by_side=False):
        record(box, "old", run_a)
        record(box, "new", run_b, side_by_side=side_by_side)
        return project.diff("run:old", "run:new")

    return compare


def statuses(comparison):
    return [conversation.status for conversation in comparison.conversations]


def first_steps(comparison):
    return [(conversation.a_step, conversation.b_step) for conversation in comparison.conversations]


def random_id(number):
    return str(uuid.uuid5(uuid.NAMESPACE_DNS, str(number)))


def test_conversations_pair_by_task_in_any_order_after_the_prompt_changed(diff, box):
    old = [Talk(f"Settle order {order}.", LOOK_UP, "Done.", system="Be careful.") for order in range(4)]
    new = [
        Talk("Settle order 9.", LOOK_UP, "Done.", system="Be bold."),
        Talk("Settle order 2.", LOOK_UP, "Done.", system="Be bold."),
        Talk("Settle order 1.", LOOK_UP, "All done.", system="Be bold."),
        Talk("Settle order 0.", REFUND, "Done.", system="Be bold."),
    ]
    comparison = diff(old, new, side_by_side=True)
    assert statuses(comparison) == ["route", "wording", "same", "gone", "new"]
    assert [conversation.same_route for conversation in comparison.conversations] == [False, True, True, False, False]
    assert [(step.a_step, step.b_step) for step in comparison.steps[:4]] == [(1, 4), (2, 8), (3, 3), (4, 7)]
    assert comparison.conversations[1].steps == [3, 4]
    printed = box.cli("diff", "run:old", "run:new", "--exit-code", code=1).out
    assert "1 changed route, 1 gone, 1 new, 1 changed only wording, 1 the same" in printed
    assert "look_up → refund" in printed
    box.cli("diff", "run:old", "run:new")
    box.cli("diff", "run:old", "run:old", "--exit-code")
    changed = comparison.conversations[0]
    box.cli("diff", changed.a_ref, changed.b_ref, "--exit-code", code=1)


def test_one_greeting_is_told_apart_by_the_customer_in_a_changed_prompt(diff):
    old = [Talk("Hi", "Hello.", system=f"You serve {name}. Be careful.") for name in ("Ann", "Bob", "Cy")]
    new = [Talk("Hi", "Hello.", system=f"You serve {name}. Be very bold.") for name in ("Di", "Bob", "Ann")]
    assert first_steps(diff(old, new)) == [(1, 3), (2, 2), (3, None), (None, 1)]


def test_one_greeting_is_told_apart_by_later_turns_that_run_side_by_side(diff):
    old = [Talk("Hi", "Hello.", "OK.", turns=[wish]) for wish in ("Cancel it.", "Refund me.", "Upgrade.")]
    new = [Talk("Hi", "Hello.", "OK.", turns=[wish]) for wish in ("Refund me.", "Where is my bag?", "Cancel it.")]
    assert statuses(diff(old, new, side_by_side=True)) == ["same", "same", "gone", "new"]


def test_repeats_of_a_task_pair_by_their_route(diff):
    old = [Talk("Settle.", call, "Done.") for call in (LOOK_UP, REFUND, LOOK_UP)]
    new = [Talk("Settle.", call, "Done.") for call in (REFUND, REFUND, LOOK_UP)]
    assert statuses(diff(old, new)) == ["same", "same", "route"]


def test_a_new_time_and_id_in_each_task_do_not_keep_it_from_its_partner(diff):
    old = [Talk(f"2026-01-05T10:00:0{order}Z {random_id(order)}: order {order}", "OK") for order in (1, 2)]
    new = [Talk(f"2026-01-06T11:30:0{order}Z {random_id(-order)}: order {order}", "OK") for order in (2, 1)]
    comparison = diff(old, new)
    assert first_steps(comparison) == [(1, 2), (2, 1)]
    assert comparison.conversations[0].paired_by == "task"


def test_ids_that_last_from_run_to_run_tell_tasks_apart(diff):
    old = [Talk(f"Close {random_id(ticket)}", "OK") for ticket in (1, 2)]
    new = [Talk(f"Close {random_id(ticket)}", "OK") for ticket in (3, 1)]
    assert statuses(diff(old, new)) == ["same", "gone", "new"]


def test_ids_that_last_in_the_prompt_tell_customers_apart(diff):
    old = [Talk("Hi", "OK", system=f"Serve {random_id(customer)} with care.") for customer in (1, 2)]
    new = [Talk("Hi", "OK", system=f"Serve {random_id(customer)} with speed.") for customer in (3, 1)]
    assert statuses(diff(old, new)) == ["same", "gone", "new"]


def test_a_few_shared_words_pair_nothing(diff):
    old = [Talk("Tell a joke.", "OK"), Talk("What is the capital of France?", "OK")]
    new = [Talk("Tell a joke.", "OK"), Talk("What is wrong with my code?", "OK")]
    assert statuses(diff(old, new)) == ["same", "gone", "new"]


def test_a_reworded_task_is_paired_by_similarity(diff):
    old = [Talk("Cancel booking ZX81 for Mia Li.", "OK"), Talk("Add a bag for Omar Davis.", "OK")]
    new = [Talk("Omar Davis wants a bag.", "OK"), Talk("Please cancel ZX81, says Mia Li.", "OK")]
    comparison = diff(old, new)
    assert first_steps(comparison) == [(1, 2), (2, 1)]
    assert comparison.conversations[0].paired_by == "similarity"


def test_the_only_conversations_are_paired_as_a_guess(diff):
    [conversation] = diff([Talk("Cats", "OK")], [Talk("Dogs", "OK")]).conversations
    assert conversation.paired_by == "guess"


@pytest.mark.parametrize(("taken", "status"), [(3, "same"), (4, "route")])
def test_a_random_id_in_arguments_counts_by_its_place(diff, taken, status):
    def talk(listed, chosen):
        close = ("close", {"id": random_id(chosen), "key": random_id(-chosen)})
        return Talk("Close one.", LOOK_UP, close, "Done.", result=" ".join(map(random_id, listed)))

    assert statuses(diff([talk((1, 2), 1)], [talk((3, 4), taken)])) == [status]


def test_a_time_that_the_model_chose_is_part_of_the_route(diff):
    old, new = (Talk("Book.", ("book", {"who": "me", "at": f"2026-01-05 {hour}:00"}), "OK") for hour in (10, 11))
    [conversation] = diff([old], [new]).conversations
    assert conversation.difference == 'book(at="2026-01-05 10:00") → book(at="2026-01-05 11:00")'


def test_a_command_that_is_written_as_text_is_part_of_the_route(diff):
    old, new = (Talk("Tidy.", f"```bash\n{command}\n```", "Done.", turns=["exit 0"]) for command in ("ls", "rm a"))
    assert diff([old], [new]).conversations[0].difference == "ls → rm a"


def test_retries_change_nothing_and_a_failure_is_neither_a_change_nor_a_pass(diff):
    old = [Talk(task, LOOK_UP, REFUND, "Done.") for task in ("One", "Two")]
    new = [Talk("One", 429, LOOK_UP, 500, REFUND, "Done."), Talk("Two", LOOK_UP, 500)]
    comparison = diff(old, new)
    assert statuses(comparison) == ["same", "failed"]
    assert comparison.route_changed


def test_a_new_conversation_alone_changes_no_route(diff):
    assert not diff([Talk("One", "OK")], [Talk("Two", "OK"), Talk("One", "OK")]).route_changed


def test_a_subagent_is_a_conversation_of_its_own(diff):
    task = "Check the customer's credit rating."
    caller = Talk("Serve Ann.", ("delegate", {"task": task}))
    comparison = diff([caller, Talk(task, LOOK_UP)], [caller, Talk(task, REFUND)])
    assert statuses(comparison) == ["same", "route"]
    assert comparison.conversations[1].is_subagent
