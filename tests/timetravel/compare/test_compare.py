import pytest
from hypothesis import given
from hypothesis import strategies as st

import forkmind
from forkmind import Edit
from forkmind.timetravel.textdiff import diff_text
from tests.support import assistant, user
from tests.support.recording import Recorder

TEXT = st.text("ab .\n東京é\0", max_size=40)


def changed(spans):
    return [(span.op, span.text) for span in spans if span.op != "same"]


@given(TEXT, TEXT)
def test_spans_join_back_to_both_texts(old, new):
    spans = diff_text(old, new)
    assert ["".join(span.text for span in spans if span.op != other) for other in ("added", "removed")] == [old, new]


@pytest.mark.parametrize(
    ("old", "new", "removed", "added"),
    [
        ("Charge the card now.", "Charge the cart now.", "card", "cart"),
        ("a red old car. Fine.", "a blue new car. Fine.", "red old", "blue new"),
        ("退款已经批准，三天内到账", "退款已经批准，五天内到账", "三", "五"),
        ("यह किताब है", "यह कुर्सी है", "किताब", "कुर्सी"),
        ("word " * 20_000 + "old" + " word" * 20_000, "word " * 20_000 + "new" + " word" * 20_000, "old", "new"),
    ],
    ids=["english", "neighbours", "chinese", "hindi", "200 KB"],
)
def test_changes_are_words(old, new, removed, added):
    assert changed(diff_text(old, new)) == [("removed", removed), ("added", added)]


def test_two_nodes(record, project, dialect):
    first, second, *_ = record(dialect)
    fork = project.fork(second, Edit(system="Be cheap.", set={"temperature": 0})).nodes[0]
    found = project.diff(second, fork)
    assert (found.common_ancestor, found.parted_at) == (first, [second, fork])
    assert ("temperature", "added", 0) in [(one.path, one.op, one.new) for one in found.parameters]
    assert changed(found.messages[0].spans) == [("removed", "careful"), ("added", "cheap")]
    [call] = found.tool_calls
    assert [(call.name, one.path, one.old, one.new) for one in call.arguments] == [("charge", "cents", 500, 1)]
    tokens = [project.node(node).turn.input_tokens for node in (second, fork)]
    assert (found.deltas.input_tokens, found.deltas.output_tokens, found.deltas.cost) == (
        tokens[1] - tokens[0],
        0,
        None,
    )


def test_two_attempts_and_their_signed_costs(box, project):
    with Recorder(box) as recorder:
        for text, tokens in (("heads it is", 2000), ("tails it is", 1000)):
            usage = {"prompt_tokens": tokens, "completion_tokens": 0}
            response = {"choices": [{"message": assistant(text)}], "usage": usage}
            node = recorder.call(
                "/v1/chat/completions", {"model": "gpt-4o", "messages": [user("flip")]}, response
            ).node_id
    found = project.diff(f"{node}@1", node)
    assert (found.a, found.b, found.first_difference) == (f"{node}@1", f"{node}@2", "the reply")
    assert found.deltas.cost == pytest.approx(-0.0025)
    said = box.cli("diff", f"{node}@1", node).out
    assert "[-heads-]{+tails+} it is" in said and "-1,000" in said and "-$0.0025" in said
    assert project.diff(node, node).first_difference is None


def test_two_runs(box, project):
    for run, answer, call_id in (("run1", "b", "id1"), ("run2", "c", "id2")):
        with Recorder(box, run) as recorder:
            first = recorder.chat(user("a"), calls=[(call_id, "look", {})])
            history = [user("a"), first.outcome.response["choices"][0]["message"]]
            history.append({"role": "tool", "tool_call_id": call_id, "content": "seen"})
            recorder.chat(*history, reply=answer)
            if run == "run2":
                recorder.chat(*history, assistant(answer), user("more"))
    found = project.diff("named-run1", "last")
    assert (found.common_ancestor, found.first_difference) == (first.node_id, "step 2: the reply")
    assert [(step.same_request, step.same_reply) for step in found.steps] == [
        (True, True),
        (True, False),
        (False, False),
    ]
    assert (changed(found.reply), found.deltas.input_tokens) == ([("removed", "b"), ("added", "c")], 10)
    assert box.start().get("/api/diff?a=run:run1&b=run2") == box.json("diff", "run1", "run2")
    assert "1 of 3 the same" in box.cli("diff", "run1", "run2").out
    with pytest.raises(forkmind.InputError, match="two runs, or two nodes"):
        project.diff("run1", "HEAD")
