"""Pinning and running cases, with retries, the judge and the reports."""

import json
import shutil
import threading
import time
from email.utils import formatdate
from xml.etree import ElementTree

import pytest

from forkmind import Assertions, Edit, ExpectedCall, InputError, Judge, RunOptions, ToolAssertions
from tests.support import encode, system, user
from tests.support.recording import Recorder
from tests.support.sandbox import Sandbox
from tests.support.upstream import Answer, Upstream, completion, says

CHARGES = ToolAssertions(called=[ExpectedCall("charge", {"cents": 500})], not_called=["refund"], exact=True)


def failures(report):
    checks = [check for verdict in report.results for trial in verdict.trials for check in trial.checks]
    return {check.name: check.detail for check in checks if check.status == "fail"}


@pytest.fixture
def pin(box, project):
    def pinned(name="one", reply="OK", **assertions):
        with Recorder(box) as recorder:
            node = recorder.chat(system("Be brief."), user(name), reply=reply).node_id
        return project.regressions.pin(node, name, Assertions(**assertions))

    return pinned


def in_turn(*answers):
    """Make a script that gives these answers, or says these texts, one after another."""
    waiting = list(answers)

    def script(seen):
        answer = waiting.pop(0)
        return answer if isinstance(answer, Answer) else says(answer)(seen)

    return script


def test_a_case_runs_on_a_clean_clone_and_a_failure_can_be_compared(box, project, record, dialect, upstream, tmp_path):
    project.regressions.pin(record(dialect)[1], "pay", Assertions(tools=CHARGES))
    with Sandbox(tmp_path / "clone", upstream.url) as clone:
        shutil.copytree(box.store / "regressions", clone.store / "regressions")
        there = clone.open()
        assert there.regressions.run().ok
        report = there.regressions.run(RunOptions(edit=Edit(system="Be bold.")))
        assert failures(report).keys() == {
            'calls charge with {"cents":500}',
            "calls no other tool",
            "does not call refund",
        }
        trial = report.results[0].trials[0]
        calls = there.diff(trial.baseline, trial.candidate).tool_calls
        assert {(call.op, call.name) for call in calls} == {("removed", "charge"), ("added", "refund")}
        assert [attempt.test for attempt in there.node(trial.baseline).attempts] == [None, "pay"]
        assert there.verify().ok


@pytest.mark.parametrize("held", ["previous_response_id", "conversation", "item_reference"])
def test_history_that_the_provider_held_is_in_the_file(project, record, held):
    project.regressions.pin(record("responses", held)[1], "pay", Assertions(tools=CHARGES))
    assert project.regressions.run().ok


def test_a_case_can_be_tried_on_another_dialect(project, record, upstream):
    project.regressions.pin(record("chat")[1], "pay", Assertions(tools=CHARGES))
    assert project.regressions.run(RunOptions(edit=Edit(provider="anthropic", model="other"))).ok
    assert upstream.seen[-1].path == "/v1/messages"
    assert upstream.seen[-1].json["model"] == "other"


def test_a_test_run_does_not_change_what_its_node_shows(pin, project, upstream):
    node = pin(reply="Three hearts.").node_id
    upstream.script = says("No idea.")
    report = project.regressions.run()
    assert project.node(node).turn.text == "Three hearts."
    assert project.node(report.results[0].trials[0].candidate).turn.text == "No idea."
    assert project.run(report.run).exit_code == 1
    assert project.run(report.run).totals.attempts == 1


def test_the_prompt_file_is_read_on_every_run_and_a_flag_beats_it(box, pin, project, upstream):
    (box.dir / "prompt.md").write_text("First.")
    project.regressions.pin(pin().node_id, "one", system_file="prompt.md")
    (box.dir / "prompt.md").write_text("Second.", encoding="utf-16")
    project.regressions.run()
    project.regressions.run(RunOptions(edit=Edit(system="Third.")))
    assert [seen.json["messages"][0]["content"] for seen in upstream.seen] == ["Second.", "Third."]


def test_an_empty_prompt_file_is_refused(box, pin, project, upstream):
    prompt = box.dir / "prompt.txt"
    prompt.write_text("Be brief.")
    node_id = pin().node_id
    project.regressions.pin(node_id, "one", system_file="prompt.txt")
    prompt.write_text(" \n")
    with pytest.raises(InputError, match="is empty"):
        project.regressions.run()
    with pytest.raises(InputError, match="is empty"):
        project.regressions.pin(node_id, "two", system_file="prompt.txt")
    assert upstream.seen == []


def test_repeats_give_a_rate_and_its_interval(pin, project, upstream):
    pin(contains=["ok"], min_similarity=0)
    for least, ok in ((0.8, True), (0.81, False)):
        upstream.script = in_turn(*["OK"] * 8, "no", "no")
        [verdict] = project.regressions.run(RunOptions(repeat=10, min_pass_rate=least)).results
        assert verdict.ok == ok
        assert verdict.pass_rate == 0.8
        assert verdict.interval == [0.4902, 0.9433]
        assert {project.node(trial.candidate).turn.text for trial in verdict.trials if not trial.ok} == {"no"}


def test_jobs_run_at_once(pin, project, upstream):
    pin()
    together = threading.Barrier(6, timeout=20)

    def answer_when_all_have_asked(seen):
        together.wait()
        return says()(seen)

    upstream.script = answer_when_all_have_asked
    assert project.regressions.run(RunOptions(repeat=6, jobs=6, retries=0)).ok


@pytest.mark.parametrize("header", ["seconds", "milliseconds", "date"])
def test_a_retry_waits_as_long_as_it_is_told(pin, project, upstream, header):
    pin()
    until = int(time.time()) + 2
    times = []
    headers = {"seconds": {"retry-after": "1"}, "milliseconds": {"retry-after-ms": "1000"}}
    script = in_turn(Answer([b"{}"], 429, headers.get(header, {"retry-after": formatdate(until)})), "OK")

    def note_time_and_answer(seen):
        times.append(time.time())
        return script(seen)

    upstream.script = note_time_and_answer
    assert project.regressions.run().ok
    assert times[1] >= (until if header == "date" else times[0] + 1) - 0.01


@pytest.mark.parametrize(
    ("status", "headers", "calls"),
    [
        (400, {}, 1),
        (503, {"retry-after": "0"}, 3),
        (429, {"retry-after": "9999"}, 1),
        (500, {"x-should-retry": "false"}, 1),
    ],
)
def test_no_answer_is_a_failure_even_with_nothing_asserted(pin, project, upstream, status, headers, calls):
    pin(min_similarity=0)
    upstream.always(Answer([encode({"error": {"message": "No."}})], status, headers))
    assert failures(project.regressions.run()) == {"answers": f"HTTP {status}: No."}
    assert len(upstream.seen) == calls


def test_malformed_arguments_fail_loudly(pin, project, upstream):
    pin(min_similarity=0, tools=ToolAssertions(called=[ExpectedCall("charge")]))
    broken = completion(None, [("c", "charge", {})])
    broken["choices"][0]["message"]["tool_calls"][0]["function"]["arguments"] = '{"cents": 5'
    upstream.always(broken)
    assert '"_raw"' in failures(project.regressions.run())["arguments"]


def test_update_accepts_a_new_answer_but_not_a_broken_assertion(box, pin, project, upstream):
    pin("free", "Old words.")
    kept = box.store / pin("bound", "Old words.", contains=["old"]).file
    before = kept.read_bytes()
    upstream.script = says("Something new.")
    report = project.regressions.run(RunOptions(update=True, edit=Edit(model="newer")))
    assert [(verdict.name, verdict.ok, verdict.updated) for verdict in report.results] == [
        ("bound", False, False),
        ("free", True, True),
    ]
    assert kept.read_bytes() == before
    assert project.regressions.run(RunOptions(only=["free"])).ok
    assert upstream.seen[-1].json["model"] == "newer"


def test_the_cost_includes_the_judge(box, project, upstream):
    with Recorder(box) as recorder:
        node = recorder.chat(user("?"), model="gpt-4o").node_id
    upstream.always(completion('{"score": 1}', model="gpt-4o"))
    project.regressions.pin(node, "one", Assertions(min_similarity=0, judge=Judge("Fine.")))
    assert project.regressions.run().cost == pytest.approx(2 * (10 * 2.5 + 3 * 10) / 1e6)


def test_the_judge_sees_all_three_texts_in_the_cases_own_dialect(project, record, upstream, dialect):
    project.regressions.pin(record(dialect)[2], "done", Assertions(judge=Judge("Says that it is settled.", model="j")))
    project.regressions.run()
    asked, judged = upstream.seen
    assert judged.path == asked.path
    assert judged.json["model"] == "j"
    assert b"Rewording is fine" in judged.body
    assert b"Says that it is settled." in judged.body
    assert judged.body.count(b"Your order is settled.") == 2


@pytest.mark.parametrize(
    ("verdict", "ok"),
    [
        ('{"score": 0.7, "reason": "fine"}', True),
        ('Here:\n```json\n{"score": 1}\n```', True),
        ('<think>{"score": 0}?</think>{"score": 0.9}', True),
        *((text, False) for text in ('{"score": 0.69}', '{"score": 7}', '{"score": true}', '{"score": "1"}', "good")),
        ('{"score": NaN}', False),
        ('{"score": 1} or {"score": 0}', False),
        (Answer([b"{}"], 401), False),
    ],
)
def test_the_judge_fails_closed(pin, project, upstream, verdict, ok):
    pin(judge=Judge("Agrees."))
    upstream.script = in_turn("OK", verdict)
    assert list(failures(project.regressions.run())) == ([] if ok else ["judge"])


def test_a_judge_that_never_answers_fails(pin, project):
    pin(judge=Judge("Agrees."))
    with Upstream(lambda seen: seen.wait_for_hang_up()) as judge:
        report = project.regressions.run(RunOptions(timeout_s=2, judge_upstream=judge.url))
    assert "no answer within 2 s" in failures(report)["judge"]


def test_keys_go_only_where_they_belong(box, pin, upstream):
    def keys_sent(options, **keys):
        box.open().regressions.run(options, **keys)
        return [server.seen[-1].headers.get("authorization") for server in (upstream, other)]

    with Upstream() as other:
        pin(judge=Judge("Agrees.", upstream=other.url))
        box.env |= {"FORKMIND_API_KEY": "general", "OPENAI_API_KEY": "usual"}
        assert keys_sent(RunOptions(), key="flag") == ["Bearer flag", None]
        assert keys_sent(RunOptions(judge_upstream=other.url)) == ["Bearer general", None]
        box.env["FORKMIND_JUDGE_API_KEY"] = "judges"
        assert keys_sent(RunOptions()) == ["Bearer general", None]
        assert keys_sent(RunOptions(judge_upstream=other.url)) == ["Bearer general", "Bearer judges"]
        assert keys_sent(RunOptions(), judge_key="given") == ["Bearer general", "Bearer given"]


def test_pinning_a_name_again_updates_it_and_like_names_do_not_collide(pin, project):
    for name in ("Pay", "pay", "pay!", "../pay", "支付"):
        pin(name)
    assert "replaces" in pin("pay", contains=["ok"]).notes[0]
    assert project.regressions.remove("Pay").name == "Pay"
    items = project.regressions.list().items
    assert [(item.name, len(item.checks)) for item in items] == [("../pay", 1), ("pay", 2), ("pay!", 1), ("支付", 1)]


@pytest.mark.parametrize(
    ("assertions", "message"),
    [
        ({"regex": ["("]}, "is not valid"),
        ({"json_schema": {"pattern": "a{99999999999}"}}, "schema is not valid"),
        ({"regex": ["(a{5000}){5000}"]}, "repeats too much"),
        ({"json_schema": {"type": "thing"}}, "schema is not valid"),
        ({"tools": ToolAssertions(not_called=["refund,cancel"])}, "not a tool's name"),
        ({"tools": ToolAssertions(not_called=['refund:{"cents": 1}'])}, "not a tool's name"),
        ({"min_similarity": 30}, "minSimilarity"),
        ({"contains": "text"}, "contains"),
        ({"judge": Judge("x", provider="nobody")}, "no provider"),
    ],
)
def test_what_could_never_be_checked_is_refused_when_pinned(pin, project, assertions, message):
    with pytest.raises(InputError, match=message):
        pin(**assertions)
    assert project.regressions.list().items == []


def test_a_ban_on_a_tool_that_is_not_offered_is_pointed_out(project, record, dialect):
    wanted = Assertions(tools=ToolAssertions(not_called=["refund", "refnud"]))
    notes = project.regressions.pin(record(dialect)[1], "pay", wanted).notes
    assert notes == ["No request offers a function named refnud. Check its spelling."]


def test_head_does_not_pin_a_judges_call_over_a_case(box, pin, project):
    file = box.store / pin(judge=Judge("Agrees.")).file
    before = file.read_bytes()
    project.regressions.run()
    for tests in (project.regressions, project.trajectories):
        with pytest.raises(InputError, match="the test 'one' made"):
            tests.pin("HEAD", "one")
    assert file.read_bytes() == before


def test_a_folder_as_the_report_is_refused_before_any_call(box, pin, upstream):
    pin()
    assert "--junit" in box.cli("regression", "run", "--junit", ".", code=2).err
    assert upstream.seen == []


def test_the_commands(box, pin, upstream):
    box.cli("regression", "run", code=2)
    node = pin("first").node_id
    (box.dir / "schema.json").write_text('{"type": "object"}', encoding="utf-8-sig")
    flags = ("-c", "<ok>", "-t", 'a:b:{"c": 1}', "--json-schema", "schema.json", "-j", "Agrees.")
    assert "baseline itself fails" in box.cli("regression", "pin", node, "-n", "a<b", *flags).err
    assert "calls a:b" in box.cli("regression", "list").out
    upstream.script = says("\x1b[31m\x00 OK")
    done = box.cli("regression", "run", "--no-judge", "--repeat", 2, "--junit", "out/junit.xml", code=1)
    assert "skipped judge" in done.out
    assert "0/2 passed, 0% (95% interval 0% to 66%)" in done.out
    assert "\x1b" not in done.out
    assert "1 passed, 1 failed" in done.out
    cases = ElementTree.parse(box.dir / "out/junit.xml").findall(".//testcase")
    assert [(case.get("name"), case.find("failure") is None) for case in cases] == [("a<b", False), ("first", True)]
    assert box.json("regression", "run", "--only", "first")["passed"] == 1
    assert "There is: a<b, first" in box.cli("regression", "run", "--only", "frist", code=2).err
    assert json.loads(box.cli("regression", "remove", "a<b", "--json").out)["name"] == "a<b"


def test_the_routes(served):
    node = served.chat(user("Hi")).id
    for kind in ("regressions", "trajectories"):
        assert served.http("POST", f"/api/{kind}", {"ref": node, "name": "a/b"}).status == 200
        assert served.http("POST", f"/api/{kind}", {"ref": node, "name": "x", "assertions": {"c": 1}}).status == 400
        assert served.http("POST", f"/api/{kind}/run", {"repeat": 2}).json["results"][0]["passRate"] == 1
        assert [item["name"] for item in served.get(f"/api/{kind}")["items"]] == ["a/b"]
        assert [served.http("DELETE", f"/api/{kind}/a%2Fb").status for _ in "12"] == [200, 404]
