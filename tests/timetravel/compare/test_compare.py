"""Comparing two nodes, two attempts and two runs."""

import pytest

import forkmind
from forkmind import Change, Edit
from tests.support import assistant, user
from tests.support.recording import Recorder


def changed(spans):
    return [(span.op, span.text) for span in spans if span.op != "same"]


def test_two_nodes(record, project, dialect):
    first, second, *_ = record(dialect)
    fork = project.fork(second, Edit(system="Be cheap.", set={"temperature": 0})).nodes[0]
    comparison = project.diff(second, fork)
    assert comparison.common_ancestor == first
    assert comparison.parted_at == [second, fork]
    assert Change(path="temperature", op="added", old=None, new=0) in comparison.parameters
    assert changed(comparison.messages[0].spans) == [("removed", "careful"), ("added", "cheap")]
    [call] = comparison.tool_calls
    assert call.name == "charge"
    assert call.arguments == [Change(path="cents", op="changed", old=500, new=1)]
    tokens = [project.node(node).turn.input_tokens for node in (second, fork)]
    assert comparison.deltas.input_tokens == tokens[1] - tokens[0]
    assert comparison.deltas.output_tokens == 0
    assert comparison.deltas.cost is None


def test_two_attempts_and_their_signed_costs(box, project):
    with Recorder(box) as recorder:
        for text, tokens in (("heads it is", 2000), ("tails it is", 1000)):
            usage = {"prompt_tokens": tokens, "completion_tokens": 0}
            response = {"choices": [{"message": assistant(text)}], "usage": usage}
            node = recorder.call(
                "/v1/chat/completions", {"model": "gpt-4o", "messages": [user("flip")]}, response
            ).node_id
    comparison = project.diff(f"{node}@1", node)
    assert comparison.a == f"{node}@1"
    assert comparison.b == f"{node}@2"
    assert comparison.first_difference == "the reply"
    assert comparison.deltas.cost == pytest.approx(-0.0025)
    stdout = box.cli("diff", f"{node}@1", node).out
    assert "[-heads-]{+tails+} it is" in stdout
    assert "-1,000" in stdout
    assert "-$0.0025" in stdout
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
    comparison = project.diff("named-run1", "last")
    assert comparison.common_ancestor == first.node_id
    assert comparison.first_difference == "step 2: the reply"
    assert [step.same_request for step in comparison.steps] == [True, True, False]
    assert [step.same_reply for step in comparison.steps] == [True, False, False]
    assert changed(comparison.reply) == [("removed", "b"), ("added", "c")]
    assert comparison.deltas.input_tokens == 10
    assert box.start().get("/api/diff?a=run:run1&b=run2") == box.json("diff", "run1", "run2")
    assert "1 of 3 the same" in box.cli("diff", "run1", "run2").out
    with pytest.raises(forkmind.InputError, match="two runs, or two nodes"):
        project.diff("run1", "HEAD")
