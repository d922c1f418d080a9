"""A whole run as `show` and `diff` print it, and the same through Python, HTTP and the MCP tools."""

from contextlib import closing

import msgspec
import pytest

from forkmind.mcp.history import GetNodeTool
from forkmind.mcp.timetravel import DiffTool
from forkmind.mcp.tool import ToolContext
from forkmind.store.database import Database
from tests.support import user
from tests.support.whole_runs import MARKUP, ODD_NAME, add_other_calls, record_agent, reset_files
from tests.support.workspaces import git

PIPED = b"+ \x1b[2J caf\xc3\xa9\r\n"


@pytest.fixture(scope="module")
def box(_shared):
    """A server whose store has the runs `plus` and `times`, which ask the same and write other code."""
    reset_files(_shared)
    git(_shared, "init", "--initial-branch=main")
    git(_shared, "commit", "--allow-empty", "-m", "Start")
    record_agent(_shared, "plus", PIPED)
    record_agent(_shared, "times", b"*")
    _shared.cli("run", "--name", "bare", "--no-workspace", "--", "true")
    add_other_calls(_shared, "plus")
    return _shared


def first_step(box, run):
    return box.open().steps(run).items[-1]


def test_a_shared_node_has_the_files_of_the_attempt_that_is_shown(box):
    plus = first_step(box, "plus")
    times = first_step(box, "times")

    assert plus.id == times.id
    assert box.cli("show", plus.ref).out.endswith("files changed in this step (1)\n  ~ calc.py\n")
    assert "+    return a + b" in box.cli("show", plus.ref, "--patch").out
    assert "+    return a * b" in box.cli("show", times.ref, "--patch").out


def test_steps_count_their_files_and_are_refs(box):
    assert box.json("steps", "plus")["items"][0]["paths"] == ["calc.py"]
    assert "Files" in box.cli("steps", "plus").out
    assert "+    return a + b" in box.cli("show", "plus:1", "--new", "--patch").out
    assert box.get("/api/node/times:1")["meta"]["run"] == box.open().run("times").id
    assert box.json("diff", "plus:1", "times:2")["kind"] == "nodes"


def test_a_run_lists_its_steps_calls_and_files_in_order(box):
    header, timeline, files = box.cli("show", "plus").out.split("\n\n")

    assert f"commit   {git(box, 'rev-parse', 'HEAD')[:12]} on main" in header
    assert f"input    {len(PIPED)} bytes" in header
    first_words = [line.split()[0] for line in timeline.splitlines()]
    assert first_words == ["before", "call", "changed", "1", "changed", "2", "call", "call", "changed", "3"]
    assert "call 2  web GET https://docs.example/add?v=2  404" in timeline
    assert "call 3  mcp tools/call notes save  complete · served" in timeline
    assert files.splitlines()[2:] == ["  ~ calc.py", "  + logo.png", "  - notes/old.txt"]


def test_names_contents_and_input_cannot_steer_a_terminal(box):
    out = box.cli("show", "plus", "--patch").out

    assert "\x1b" not in out
    assert f"+ {MARKUP} [red]\\x1b[2J\\n.txt\n" in out


def test_an_other_call_is_read_decoded(box):
    assert MARKUP in box.cli("show", "plus", "--other-call", 2).out
    assert "(binary)" in box.cli("show", "plus", "--other-call", 3).out


def test_a_long_body_is_cut_unless_all_of_it_is_asked_for(box):
    assert box.json("show", "plus", "--other-call", 1)["response"]["cut"]
    assert len(box.json("show", "plus", "--other-call", 1, "--full")["response"]["text"]) == 120_000


def test_the_input_comes_back_exactly(box):
    assert box.cli("show", "plus", "--input").stdout == PIPED
    assert box.open().run_input("plus") == PIPED
    download = box.http("GET", "/api/run-input?run=plus")
    assert download.body == PIPED
    assert download.headers["content-disposition"].startswith("attachment")


def test_runs_with_the_same_steps_can_differ_in_their_files(box):
    out = box.cli("diff", "plus", "times").out

    assert "The steps are the same, and the files differ." in out
    assert "files that differ at the end (1)" in out
    assert "-    return a + b\n      +    return a * b\n" in out


def test_a_diff_counts_the_tokens_of_other_calls_as_a_run_does(box):
    comparison = box.json("diff", "times", "plus")

    assert comparison["deltas"]["inputTokens"] == 4
    assert comparison["figures"][1]["inputTokens"] == box.open().run("plus").totals.input_tokens


def test_files_that_were_not_recorded_are_unknown_rather_than_unchanged(box):
    assert box.json("diff", "plus", "bare")["files"] is None
    assert box.get("/api/files?ref=bare") is None
    assert "No files were recorded" in box.cli("show", "bare", "--patch").err
    assert box.json("diff", "plus", "plus")["files"]["total"] == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("plus", "--other-call", 0), "Use 1 to 3"),
        (("bare", "--other-call", 1), "none recorded"),
        (("bare", "--input"), "no recorded input"),
        (("plus", "--input", "--patch"), "Give one of them"),
        (("nothing",), "Nor is it a run"),
    ],
)
def test_bad_input_is_explained(box, arguments, message):
    assert message in box.cli("show", *arguments, code=2).err


def test_a_call_outside_a_run_has_no_input(box):
    assert "no run made" in box.cli("show", box.chat(user("Alone")).id, "--input", code=2).err


def test_json_python_and_http_agree(box):
    project = box.open()
    shown = box.json("show", "plus", "--patch")
    step = first_step(box, "plus").ref

    assert shown["files"]["items"][0]["path"] == ODD_NAME
    assert shown["files"] == box.get("/api/files?ref=plus") == msgspec.to_builtins(project.files("plus"))
    assert shown["otherCalls"] == box.get("/api/other-calls?run=plus")["items"]
    assert shown["otherCalls"] == msgspec.to_builtins(project.other_calls("plus").items)
    assert shown.items() > box.get("/api/run-details?run=plus").items()
    assert shown["workspace"] == msgspec.to_builtins(project.run_details("plus").workspace)
    assert box.json("show", step, "--patch")["files"] == box.get(f"/api/files?ref={step}")
    assert box.get("/api/other-calls/2?run=plus") == msgspec.to_builtins(project.other_call("plus", 2))


def test_the_mcp_tools_give_files_and_other_calls(box):
    with closing(Database(box.store)) as database:
        context = ToolContext(settings=box.settings(), database=database, max_characters=40_000)
        step = GetNodeTool(id=first_step(box, "plus").ref).call(context)
        run = GetNodeTool(id="run:plus").call(context)
        call = GetNodeTool(id="run:plus", other_call=2).call(context)
        diff = DiffTool(a="plus", b="times").call(context)

    assert [file.path for file in step["files"]] == ["calc.py"]
    assert run["fileCount"] == 4
    assert [row["kind"] for row in run["otherCalls"]] == ["provider", "web", "mcp"]
    assert call.response.text == MARKUP
    assert "+    return a * b" in diff["files"][0].patch
