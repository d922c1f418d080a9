"""Blame from a ref to its report: the behaviour, the chain, and probes in every dialect."""

import itertools
import json

import pytest

from forkmind import InputError
from tests.support import encode, system, user
from tests.support.blamed import CAUSE, NAMED, NOTE, POLICY, TASK, calls, record_refund, refunds_with
from tests.support.recording import Recorder
from tests.support.strict import PATHS, Support, continuation, opening
from tests.support.upstream import Answer, completion, says


def test_the_cause_is_quoted_and_a_second_blame_sends_nothing(box, upstream):
    leaf = record_refund(box)
    upstream.script = refunds_with(CAUSE)
    project = box.open()
    before = project.node(leaf)

    report = project.blame(leaf, **NAMED)

    [cause] = report.causes
    assert cause.text == CAUSE
    assert cause.place == "result"
    assert cause.step == 2
    assert cause.node == before.parent_id
    assert cause.rate_without.count == 0
    assert report.calls == len(upstream.seen)
    assert project.node("HEAD") == before
    assert project.blame_reports(leaf) == [report]
    again = project.blame(leaf, **NAMED)
    assert again.causes == report.causes
    assert len(upstream.seen) == report.calls
    assert project.blame(leaf, **NAMED, fresh=True, max_calls=2).calls == 2


def relaying(writes_note):
    def answer(seen):
        if len(seen.json["messages"]) == 4:
            return calls("read", NOTE if writes_note(seen.body.decode()) else "Let me see.")
        return refunds_with(NOTE)(seen)

    return answer


def test_a_note_of_the_model_is_followed_to_what_made_it_write_that(box, upstream):
    leaf = record_refund(box, note=NOTE)
    upstream.script = relaying(lambda body: CAUSE in body)

    printed = box.cli("blame", leaf, "--yes").out

    [cause] = box.open().blame_reports(leaf)[0].causes
    assert cause.text == CAUSE
    assert [(link.text, link.written_at_step) for link in cause.via] == [(NOTE, 2)]
    assert f'the model wrote "{NOTE}"' in printed


def test_a_link_that_cannot_be_followed_is_the_cause_and_says_so(box, upstream):
    leaf = record_refund(box, note=NOTE)
    upstream.script = relaying(lambda body: False)

    [cause] = box.open().blame(leaf, **NAMED).causes

    assert cause.text == NOTE
    assert "could not be followed" in cause.unfollowed


@pytest.mark.parametrize(("dialect", "held"), [("messages", None), ("responses", "previous_response_id")])
def test_a_strict_provider_takes_every_probe(box, upstream, dialect, held):
    model = upstream.script = Support()
    field = "input" if held else "messages"
    whole = opening(dialect) | {"instructions" if held else "system": "Be careful. Be bold. Be brief."}
    sent = whole
    with Recorder(box) as recorder:
        for _ in range(2):
            seen = type("Seen", (), {"path": PATHS[dialect], "json": whole, "body": encode(whole)})
            seen.headers = ["anthropic-version"]
            response = json.loads(model(seen).chunks[0])
            leaf = recorder.call(PATHS[dialect], sent, response).node_id
            reply, added = continuation(dialect, response)
            whole = {**whole, field: [*whole[field], *reply, *added]}
            sent = {**whole, field: added, held: response["id"]} if held else whole
    upstream.script = lambda seen: model(_with_results_done(seen))

    report = box.open().blame(leaf)

    assert [(cause.text, cause.place) for cause in report.causes] == [("Be bold.", "system")]
    assert report.failed == 0


def _with_results_done(seen):
    """The strict provider checks the text of results, which a probe may leave out."""
    body = seen.json
    for item in body.get("input", []):
        if "output" in item:
            item["output"] = "EDITED"
    if "messages" in body and len(body["messages"]) > 1:
        for block in body["messages"][-1]["content"]:
            block["content"] = "EDITED"
    seen.body = encode(body)
    return seen


def test_the_own_call_keeps_the_arguments_that_the_model_repeats(box, upstream):
    leaf = record_refund(box, cents=500, reason="as asked")
    numbers = itertools.count()
    upstream.script = lambda seen: calls("refund", cents=500 * (CAUSE.encode() in seen.body), reason=next(numbers))

    report = box.open().blame(leaf)

    assert report.behaviour == 'calls refund with {"cents":500}'
    assert [cause.text for cause in report.causes] == [CAUSE]


def judged(score_of):
    def answer(seen):
        if b"rubric" in seen.body:
            return says(score_of(json.loads(seen.json["messages"][-1]["content"])["candidate"]))(seen)
        return says("Go away." if b"Be rude." in seen.body else "Hello.")(seen)

    return answer


@pytest.fixture
def rude(box):
    with Recorder(box) as recorder:
        return recorder.chat(system("Be brief. Be rude. Be quick."), user(TASK), reply="Go away.").node_id


def test_a_judge_scores_each_distinct_answer_once(box, upstream, rude):
    upstream.script = judged(lambda candidate: json.dumps({"score": int("away" in candidate)}))

    report = box.open().blame(rude, judge="It is rude.")

    assert [cause.text for cause in report.causes] == ["Be rude."]
    assert sum(b"rubric" in seen.body for seen in upstream.seen) == 2
    assert report.calls == len(upstream.seen)


def test_a_judge_without_a_score_is_no_evidence(box, upstream, rude):
    upstream.script = judged(lambda candidate: '{"score": 1}' if "away" in candidate else "Hm.")

    report = box.open().blame(rude, judge="It is rude.")

    assert report.verdict == "inconclusive"
    assert "judge gave no score" in report.reason


def test_a_judge_that_does_not_see_the_behaviour_ends_the_blame(box, upstream, rude):
    upstream.script = judged(lambda candidate: '{"score": 0}')
    with pytest.raises(InputError, match="does not show the behaviour"):
        box.open().blame(rude, judge="It is in French.")
    assert len(upstream.seen) == 1


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--yes"], "calls no tool"),
        (["--yes", "--tool", "refund"], "does not show the behaviour"),
        (["--yes", "--regex", "("], "regex"),
        (["--yes", "--contains", "away", "--max-cost", "1"], "is unknown"),
        (["--yes", "--contains", "away", "--pin", " "], "cannot name a case"),
        (["--contains", "away"], "Add --yes"),
    ],
)
def test_bad_input_is_refused_before_anything_is_sent(box, upstream, rude, flags, message):
    assert message in box.cli("blame", rude, *flags, code=2).err
    assert not upstream.seen


def test_a_dry_run_gives_the_estimate_and_sends_nothing(box, upstream, rude):
    assert box.json("blame", rude, "--contains", "away", "--dry-run")["calls"] > 0
    assert not upstream.seen


def test_an_answer_that_ran_out_of_tokens_does_not_make_a_cause(box, upstream, rude):
    def answer(seen):
        response = completion("Go away." if b"Be quick." in seen.body else "Well,")
        if b"Be quick." not in seen.body:
            response["choices"][0]["finish_reason"] = "length"
        return Answer([encode(response)])

    upstream.script = answer

    assert box.open().blame(rude, contains="away").causes == []


def test_mostly_cut_answers_leave_a_suspect_and_not_a_prerequisite(box, upstream, rude):
    is_cut = itertools.cycle([False, *[True] * 7])

    def answer(seen):
        response = completion("Go away." if b"Be quick." in seen.body else "Well,")
        if b"Be quick." not in seen.body and next(is_cut):
            response["choices"][0]["finish_reason"] = "length"
        return Answer([encode(response)])

    upstream.script = answer

    report = box.open().blame(rude, contains="away", jobs=1)
    assert report.verdict == "inconclusive"
    assert [suspect.text for suspect in report.suspects] == ["Be quick."]


@pytest.mark.parametrize("carrier", ["subagent", "summary"])
def test_the_chain_leads_into_another_conversation(box, upstream, carrier):
    brief = "Tell me what the policy means for this order."
    asked = [("ask", "delegate", {"task": brief})]
    with Recorder(box, "r") as recorder:
        messages = [user(TASK)]
        if carrier == "subagent":
            recorder.chat(*messages, reply=None, calls=asked)
            messages.append(completion(None, asked)["choices"][0]["message"])
            messages.append({"role": "tool", "tool_call_id": "ask", "content": NOTE})
        else:
            messages = [user(f"So far:\n{NOTE}"), user(TASK)]
        source = recorder.chat(system(POLICY), user(brief), reply=NOTE).node_id
        leaf = recorder.chat(*messages, reply=None, calls=[("last", "refund", {})]).node_id

    def answer(seen):
        if seen.json["messages"][0]["role"] == "system":
            return says(NOTE if CAUSE.encode() in seen.body else "Nothing special.")(seen)
        return refunds_with(NOTE)(seen)

    upstream.script = answer

    [cause] = box.open().blame(leaf).causes

    assert cause.text == CAUSE
    assert cause.node == source
    assert [link.carrier for link in cause.via] == [carrier]
