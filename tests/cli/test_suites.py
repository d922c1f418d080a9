"""`forkmind test`, from pinned tests to its table, its files and its exit code."""

import shlex
import signal
import subprocess
from xml.etree import ElementTree

import pytest

from forkmind import Assertions, Edit, MatrixOptions
from tests.support import encode, eventually, system, user
from tests.support.orders import OUTAGE, pin_order
from tests.support.recording import Recorder
from tests.support.upstream import Answer, completion


def desk(seen):
    """The model `bold` refunds order 0, `down` refuses every call, and `slow` never answers about order 1."""
    model = seen.json["model"]
    task = seen.json["messages"][1]["content"]
    if model == "down":
        return Answer([encode({"error": {"message": "No such model."}})], status=404)
    if model == "slow" and "1" in task:
        seen.wait_for_hang_up()
    tool = "refund" if model == "bold" and "0" in task else "charge"
    return Answer([encode(completion("", [("c1", tool, {})]))])


@pytest.fixture
def pinned(box, project, upstream):
    upstream.script = desk
    with Recorder(box) as recorder:
        for order in range(2):
            recorder.chat(system("Be careful."), user(f"Settle order {order}."), reply="", calls=[("c1", "charge", {})])
            project.trajectories.pin("HEAD", f"orders/order {order}")
    project.regressions.pin("HEAD", "single", Assertions(contains=["charge"]))
    return box


def command_after(label, output):
    [line] = [line for line in output.splitlines() if line.startswith(f"    {label} ")]
    return shlex.split(line, comments=True)[2:]


def test_both_kinds_run_after_an_estimate(pinned):
    done = pinned.cli("test")
    assert "3 scenarios: about 3 calls" in done.err
    assert done.out.splitlines()[-1].startswith("3 passed, 0 failed · 3 calls")


def test_repeated_flags_make_variants_in_the_order_asked(pinned):
    report = pinned.json("test", "orders", "--model", "m", "--model", "bold", code=1)
    assert [(variant["name"], variant["passed"]) for variant in report["variants"]] == [("m", 2), ("bold", 1)]


def test_the_printed_commands_work(pinned):
    output = pinned.cli("test", "--model", "bold", code=1).out
    assert "step 1: refund in place of charge (1 failure)" in output
    assert "refund" in pinned.cli(*command_after("compare", output)).out
    assert "calls refund" in pinned.cli(*command_after("blame", output), "--yes", "--max-calls", 4, code=1).out

    pinned.cli(*command_after("accept", output))
    report = pinned.json("test", "--failed")
    assert [scenario["name"] for scenario in report["scenarios"]] == ["orders/order 0"]
    assert "No test failed" in pinned.cli("test", "--failed").out


def test_a_stubbed_call_is_noted(pinned, project):
    with Recorder(pinned) as recorder:
        call = {"id": "c1", "type": "function", "function": {"name": "charge", "arguments": "{}"}}
        asked = {"role": "assistant", "content": "", "tool_calls": [call]}
        result = {"role": "tool", "tool_call_id": "c1", "content": "Charged."}
        recorder.chat(system("Be careful."), user("Settle order 0."), asked, result, reply="Done.")
    project.trajectories.pin("HEAD", "whole")
    flags = ("--model", "bold", "--keep-going", "--stub-missing", "--max-steps", 2)
    assert "whole: refund had no recorded result" in pinned.cli("test", "whole", *flags, code=1).out


def test_a_dry_run_sends_nothing(pinned, upstream):
    assert pinned.json("test", "orders/*", "--repeat", 3, "--dry-run")["calls"] == 6
    assert upstream.seen == []


def test_errors_and_tests_not_run_are_neither_passes_nor_failures(pinned):
    flags = ("--model", "down", "--max-calls", 1, "--jobs", 1, "--junit", "out/a.xml", "--markdown", "out/a.md")
    tally = "0 passed, 0 failed, 1 error, 2 not run"
    assert tally in pinned.cli("test", *flags, code=1).out
    assert tally in (pinned.dir / "out/a.md").read_text()
    suite = ElementTree.parse(pinned.dir / "out/a.xml").find("testsuite")
    assert [suite.get(count) for count in ("tests", "failures", "errors", "skipped")] == ["3", "0", "1", "2"]


def test_a_report_is_written_through_a_link(pinned):
    (pinned.dir / "link.md").symlink_to("summary.md")
    pinned.cli("test", "single", "--markdown", "link.md")
    assert "1 passed" in (pinned.dir / "summary.md").read_text()


def test_an_unreadable_file_is_named_after_the_report(pinned):
    (pinned.store / "regressions/broken.json").write_text("{")
    done = pinned.cli("test", code=2)
    assert "3 passed, 0 failed, 1 unusable file" in done.out
    assert "broken.json" in done.err


@pytest.mark.parametrize(
    ("flags", "message"),
    [(["odrers"], "No test or suite fits"), (["--junit", "a", "--markdown", "./a"], "a file of its own")],
)
def test_bad_input_sends_nothing(pinned, upstream, flags, message):
    assert message in pinned.cli("test", *flags, code=2).err
    assert upstream.seen == []


def test_ctrl_c_reports_what_has_finished(pinned, upstream):
    flags = ("orders", "--model", "slow", "--jobs", 1, "--junit", "a.xml")
    with pinned.spawn("test", *flags, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        eventually(lambda: len(upstream.seen) == 2)
        process.send_signal(signal.SIGINT)
        output = process.stdout.read().decode()
    assert process.returncode == 130
    assert "1 passed, 0 failed, 1 not run" in output
    assert ElementTree.parse(pinned.dir / "a.xml").getroot().get("errors") == "1"


def test_python_runs_the_same_matrix(pinned, project):
    options = MatrixOptions(only=["orders"], variants=[Edit(), Edit(model="bold")])
    assert project.suites.estimate(options).calls == 4
    report = project.suites.run(options)
    assert [variant.passed for variant in report.variants] == [2, 1]
    assert [result.run for result in project.suites.past_results("orders")] == [report.run]


def test_failures_tell_a_case_from_its_namesake_and_mark_no_skipped_check(box, upstream):
    upstream.always(OUTAGE)
    pin_order(box, 0, not_called=["issue_refund"])
    pin_order(box, 0, kind="case")
    out = box.cli("test", "--retries", "0", code=1).out
    assert "also orders/0 (trajectory)" in out
    assert "?" not in out
