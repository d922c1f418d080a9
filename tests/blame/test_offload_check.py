"""`forkmind offload check`, against scripted models that do and do not need what was offloaded."""

import itertools
import json
import os
import re
import signal

import pytest

from forkmind.blame.offload_check.models import CheckedStep
from forkmind.blame.offload_check.verdict import change_rates, verdict_of
from forkmind.errors import InputError
from tests.support import user
from tests.support.page_reader import PRICES, calling, page_of, record_reading
from tests.support.recording import Recorder
from tests.support.strict import check_messages, signature
from tests.support.upstream import Answer

CHECK = ("offload", "check", "r", "--offload-at", 500)
ALTERED = 6


@pytest.fixture
def project(box):
    record_reading(box, 11 + ALTERED)
    return box.open()


def reads_on(seen):
    return calling("read", page=page_of(seen))


def when_offloaded(answer):
    """A model that reads on while it has the first page, and otherwise gives `answer(capsule_id)`."""

    def script(seen):
        if b"The key is blue" in seen.body:
            return reads_on(seen)
        return answer(re.search(r"\[capsule (\w+)", seen.body.decode())[1])

    return script


def test_a_model_that_does_not_need_old_results_is_safe_and_probes_are_reused(box, upstream, project):
    upstream.script = reads_on
    head = project.node("HEAD").id
    printed = box.cli(*CHECK, "--tolerance", 0.4, "--yes")
    assert "takes 18 calls" in printed.err
    assert printed.out.startswith("Safe.")
    assert len(upstream.seen) == 3 * ALTERED
    assert project.node("HEAD").id == head
    assert project.run_details("r").run.totals.attempts == 11 + ALTERED

    again = box.json(*CHECK, "--yes", code=1)
    assert again["verdict"] == "inconclusive"
    assert "at least 35" in again["reason"]
    assert again["reused"] == 3 * ALTERED
    assert len(upstream.seen) == 3 * ALTERED


@pytest.mark.parametrize(
    ("answer", "outcome", "verdict"),
    [
        (lambda capsule: calling("read", page=0), "changed", "changes"),
        (lambda capsule: calling("shell", command=f"forkmind context show {capsule}"), "restores", "inconclusive"),
        (lambda capsule: calling("not_offered", id=capsule), "changed", "changes"),
        (lambda capsule: Answer([b'{"error":{"message":"No."}}'], status=400), "refused", "changes"),
    ],
)
def test_what_the_model_does_without_the_text_is_told_apart(upstream, project, answer, outcome, verdict):
    upstream.script = when_offloaded(answer)
    report = project.check_offload("r", offload_at=500, tolerance=0.4)
    assert [step.outcome for step in report.steps] == [outcome] * ALTERED
    assert report.changed_anyway.count == 0
    assert report.verdict == verdict


def test_an_argument_that_is_worded_anew_each_time_is_not_a_change(upstream, project):
    numbers = itertools.count()
    upstream.script = lambda seen: calling("read", page=page_of(seen), why=f"Reason {next(numbers)}")
    report = project.check_offload("r", offload_at=500)
    assert report.changed.count == 0
    assert "why of read" in report.notes[-1]


def test_a_dry_run_gives_the_estimate_and_sends_nothing(box, upstream, project):
    assert box.json(*CHECK, "--dry-run")["calls"] > 0
    assert upstream.seen == []


def test_nothing_is_sent_without_consent(box, upstream, project):
    assert "Add --yes" in box.cli(*CHECK, code=2).err
    assert upstream.seen == []


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({}, "window of m is unknown"),
        ({"offload_at": 10**6}, "alters no step"),
        ({"offload_at": 500, "offload_keep": "read"}, "alters no step"),
        ({"offload_at": 500, "max_cost": 1}, "cannot be kept"),
        ({"offload_at": 500, "tolerance": 0}, "above 0"),
    ],
)
def test_a_check_that_cannot_be_made_is_refused(project, keywords, message):
    with pytest.raises(InputError, match=message):
        project.estimate_offload_check("r", **keywords)


def test_the_limits_are_kept(box, upstream, project):
    upstream.script = reads_on
    assert len(project.check_offload("r", offload_at=500, max_calls=7).steps) == 2
    assert len(upstream.seen) == 6

    box.configure_project(PRICES)
    report = box.open().check_offload("r", offload_at=500, max_cost=0.00075, fresh=True, jobs=1)
    assert 0 < report.cost <= 0.00075
    assert "could pass the limit" in report.reason


def test_a_refused_key_ends_the_check(upstream, project):
    upstream.always(Answer([b'{"error":{"message":"Bad key."}}'], status=401))
    report = project.check_offload("r", offload_at=500, jobs=1)
    assert report.verdict == "inconclusive"
    assert "Bad key" in report.reason
    assert len(upstream.seen) == 1


def test_ctrl_c_keeps_what_was_answered(box, upstream, project):
    def script(seen):
        if len(upstream.seen) == 7:
            os.kill(os.getpid(), signal.SIGINT)  # The command runs in this process.
            seen.wait_for_hang_up()
        return reads_on(seen)

    upstream.script = script
    report = json.loads(box.cli(*CHECK, "--yes", "--json", "--jobs", 1, code=130).out)
    assert report["interrupted"]
    assert len(report["steps"]) == 2


def checked(*, same=0, only_with=0, only_anyway=0, both=0):
    kinds = [("same", False, same), ("changed", False, only_with), ("same", True, only_anyway), ("changed", True, both)]
    return [
        CheckedStep(step=1, ref="", outcome=outcome, changed_anyway=anyway, plain="", plain_again="", offloaded="")
        for outcome, anyway, count in kinds
        for _ in range(count)
    ]


@pytest.mark.parametrize(
    ("counts", "verdict"),
    [
        ({}, "inconclusive"),
        ({"same": 34}, "inconclusive"),
        ({"same": 35}, "safe"),
        ({"same": 38, "only_with": 2}, "inconclusive"),
        ({"same": 30, "only_with": 10}, "changes"),
        ({"same": 24, "only_with": 4, "only_anyway": 4, "both": 8}, "inconclusive"),
        ({"same": 240, "only_with": 40, "only_anyway": 40, "both": 80}, "safe"),
        ({"both": 400}, "inconclusive"),
    ],
)
def test_the_verdict_claims_no_more_than_the_counts_show(counts, verdict):
    assert verdict_of(change_rates(checked(**counts)), tolerance=0.1)[0] == verdict


def test_signed_thinking_is_valid_in_both_requests(box, upstream):
    body = {"model": "m", "max_tokens": 9, "messages": [user("Read on.")]}
    response = {"type": "message", "role": "assistant", "stop_reason": "tool_use"}
    with Recorder(box, "r") as recorder:
        for page in range(13):
            thinking = {"type": "thinking", "thinking": "Hm.", "signature": signature(body, len(body["messages"]))}
            response["content"] = [thinking, {"type": "tool_use", "id": f"t{page}", "name": "read", "input": {}}]
            recorder.call("/v1/messages", body, response)
            result = {
                "type": "tool_result",
                "tool_use_id": f"t{page}",
                "content": "Short." if page else "Long. " * 2000,
            }
            body["messages"] += [{"role": "assistant", "content": response["content"]}, user([result])]
    upstream.always(response)

    assert len(box.open().check_offload("r", offload_at=500).steps) == 2
    assert sum(b"[capsule" in seen.body for seen in upstream.seen) == 2
    for seen in upstream.seen:
        check_messages(seen.json)
