"""A new tool with a fixed result is answered, is shown, and leaves an exact sequence whole."""

import json

import pytest

from forkmind import Edit, InputError, RouteAssertions, RunOptions
from tests.regression.test_trajectories import Route, failures
from tests.support import fixtures, strict, user

FIXED = {"peek": "peek done"}


def fixed_calls(report):
    return [call.name for call in report.results[0].trials[0].fixed]


@pytest.mark.parametrize(("dialect", "keep_going"), [("messages", False), ("responses", False), ("chat", True)])
def test_an_exact_sequence_passes_over_a_new_tool(project, record, upstream, dialect, keep_going):
    project.trajectories.pin(record(dialect)[3], "pay", RouteAssertions(results=FIXED))
    upstream.script = Route("peek verify+lookup peek+charge peek . .")
    report = project.trajectories.run(RunOptions(keep_going=keep_going))
    assert failures(report) == []
    assert fixed_calls(report) == ["peek"] * 3
    assert upstream.seen[-1].body.count(b"peek done") == 3
    assert upstream.seen[-1].body.count(b"charge done") == 1
    assert upstream.seen[-1].body.count(b"Thanks") == 1


@pytest.mark.parametrize(
    ("wanted", "steps", "failure"),
    [
        ({}, "peek charge", "sequence: step 1/3: expected [verify, lookup], got [charge]"),
        ({}, "peek .", "sequence: step 1/3"),
        ({}, "peek " * 11, "step budget: step 11"),
        ({"not_called": ["peek"]}, "peek verify+lookup charge .", "does not call peek"),
        ({"sequence": "none"}, "peek refund", "unverifiable: step 2"),
    ],
)
def test_a_fixed_result_hides_no_other_change(project, record, upstream, wanted, steps, failure):
    project.trajectories.pin(record("chat")[2], "pay", RouteAssertions(results=FIXED, **wanted))
    upstream.script = Route(steps)
    [problem] = failures(project.trajectories.run())
    assert problem.startswith(failure)


@pytest.mark.parametrize("command", [["trajectory", "run"], ["test"]])
def test_a_run_gives_new_tools_and_their_result_and_shows_it(box, project, record, upstream, command):
    project.trajectories.pin(record("chat")[2], "pay")
    (box.dir / "tools.json").write_text(json.dumps([{"name": "peek", "input_schema": {"type": "object"}}]))
    upstream.script = Route("peek verify+lookup charge .")
    flags = ["--tools-file", "tools.json", "--tool-result", "peek=peek done", "--tool-result", "charge=No."]
    out = " ".join(box.cli(*command, *flags).out.split())
    assert "The model called peek, and got its fixed result." in out
    assert "The baseline calls charge itself" in out
    assert [seen.json["tools"][0]["function"]["name"] for seen in upstream.seen] == ["peek"] * 4


@pytest.mark.parametrize("update", [True, False])
def test_a_baseline_takes_one_edit_after_another(project, record, upstream, update):
    project.trajectories.pin(record("chat")[2], "pay")
    edits = [Edit(replace={"careful.": "careful. Look."}), Edit(patch={"Be {mood}. Look.": "Look. Be {mood}."})]
    for edit in edits:
        upstream.script = Route("peek verify+lookup charge .")
        report = project.trajectories.run(RunOptions(edit=edit, results=FIXED, update=update))
        if not update:
            project.trajectories.accept("pay", report.results[0].trials[0].accept_ref)
        with pytest.raises(InputError, match="new text already"):
            project.trajectories.run(RunOptions(edit=edit))
    upstream.reset(Route("peek verify+lookup charge ."))
    assert project.trajectories.run().ok
    assert [seen.json["messages"][0]["content"] for seen in upstream.seen] == ["Look. Be careful."] * 4


@pytest.mark.parametrize(
    ("sequence", "steps"), [("exact", "peek+verify+lookup charge ."), ("none", "verify lookup+peek lookup charge .")]
)
def test_text_that_came_with_the_results_is_sent_once(project, record, upstream, dialect, monkeypatch, sequence, steps):
    def with_reminder(dialect, response):
        reply, added = strict.continuation(dialect, response)
        if "verify done" not in json.dumps(added):
            return reply, added
        if dialect == "messages":
            return reply, [user([*added[0]["content"], {"type": "text", "text": "Mind the limit."}])]
        return reply, [*added, user("Mind the limit.")]

    monkeypatch.setattr(fixtures, "continuation", with_reminder)
    project.trajectories.pin(record(dialect)[2], "pay", RouteAssertions(sequence=sequence, results=FIXED))
    upstream.script = Route(steps)
    assert failures(project.trajectories.run()) == []
    body = upstream.seen[-1].body
    assert body.count(b"Mind the limit.") == 1
    assert body.index(b"lookup done") < body.index(b"Mind the limit.") < body.index(b"charge done")
