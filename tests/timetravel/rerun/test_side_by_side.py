"""Checks after a rerun, and reruns that go side by side in copies of their own."""

import json
import signal

import pytest

from forkmind import Edit, InputError
from tests.livebranch.background import in_background
from tests.support import encode, eventually, need
from tests.support.upstream import Answer, completion

AGENT = """
ask() {
  curl -sf $OPENAI_BASE_URL/chat/completions -d '{"model":"gpt-4o","messages":[{"role":"user","content":"'$1'"}]}'
}
ask "$(cat)" > /dev/null && ask second >> answers
"""


@pytest.fixture
def recorded(box, upstream, monkeypatch):
    """A run of two steps, which leaves its last answer in a file. The model does well only if it is told to."""
    need("curl", "curl")
    monkeypatch.chdir(box.dir)
    upstream.script = lambda seen: Answer(
        [encode(completion("good" if b"well" in seen.body else "bad", model="gpt-4o"))]
    )
    box.cli("run", "--name", "base", "--workspace", ".", "--", "sh", "-c", AGENT, stdin=b"first")
    return box.open()


def test_each_hint_is_repeated_in_its_own_copy_and_summed_up(box, upstream, recorded):
    before = (box.dir / "answers").read_text()
    check = "grep -q good answers && test $(grep -o choices answers | wc -l) = 1"
    hints = ("--hint", "a=Do well.", "--hint", "b=Hurry.")
    done = box.cli("rerun", "base", "--restore", "--live-from", 2, "--repeat", 2, *hints, "--check", check, code=1)
    assert "4 reruns: about 4 live calls" in done.err.splitlines()[1]
    rows = [line.split() for line in done.out.splitlines()[1:]]
    assert [row[:4] for row in rows] == [["a", "2/2", "100%", "2.0"], ["b", "0/2", "0%", "2.0"]]
    assert rows[0][-1].startswith("$0.000")
    assert len(upstream.seen) == 2 + 4
    assert (box.dir / "answers").read_text() == before


def test_drift_is_listed_once_for_all_the_reruns(box, upstream):
    need("curl", "curl")
    upstream.script = lambda seen: Answer([encode(completion("Look."))])
    task = '{"role":"user","content":"Go."}'
    observed = """{"role":"assistant","content":"Look."},{"role":"user","content":"process '$$'"}"""
    ask = """curl -sf $OPENAI_BASE_URL/chat/completions -d '{"model":"m","messages":[%s]}'"""
    box.cli("run", "--", "sh", "-c", f"{ask % task}; {ask % f'{task},{observed}'}")
    said = box.cli("rerun", "last", "--offline", "--allow-drift", "--repeat", 2).err
    assert said.count("passed with drift") == 2
    assert said.count("drift from step 2 on") == 1


def test_a_fan_out_gets_the_recorded_input(box, upstream, recorded):
    box.cli("rerun", "base", "--hint", "a=A", "--hint", "b=B")
    assert sum(b'"first' in seen.body for seen in upstream.seen) == 3


def test_a_failed_check_fails_a_rerun_that_was_served(box, recorded):
    report = box.json("rerun", "base", "--offline", "--check", "echo no; exit 3", code=1)
    assert report["served"] == 2
    assert report["check"] == {"command": "echo no; exit 3", "passed": False, "exitCode": 3}
    assert report["failure"] == "Its check exited with 3."


@pytest.mark.parametrize("limit", [{"max_calls": 3}, {"max_cost": 1e-9}], ids=str)
def test_a_limit_stops_the_reruns_and_one_that_it_cut_has_no_verdict(upstream, recorded, limit):
    table = recorded.rerun_many("base", Edit(hint="Do well."), repeat=5, jobs=1, **limit)
    (variant,) = table.variants
    assert len(upstream.seen) == 2 + limit.get("max_calls", 1)
    assert variant.reruns[-1].cut_short
    assert variant.pass_rate == (1 if "max_calls" in limit else None)
    assert "limit" in table.stopped
    assert not table.ok


def test_an_interruption_keeps_the_reruns_that_are_done(box, recorded):
    temporary = box.home / "temporary"
    temporary.mkdir()
    box.env["TMPDIR"] = str(temporary)
    second_waits = "mkdir ~/first || { touch ~/waiting; sleep 600; }"
    flags = ("--offline", "--repeat", 3, "--jobs", 1, "--check", second_waits, "--json")
    with in_background(box, "rerun", "base", *flags) as command:
        eventually((box.home / "waiting").exists)
        command.send_signal(signal.SIGTERM)
        table = json.load(command.stdout)
        command.wait(30)
    assert table["stopped"] == "The reruns were interrupted."
    assert table["variants"][0]["finished"] == 1
    assert [rerun["cutShort"] for rerun in table["variants"][0]["reruns"]] == [False, True]
    assert not list(temporary.iterdir())


def test_python_dictates_answers_and_refuses_bad_options(box, recorded):
    rerun = recorded.rerun("base", calls={2: ("search", {"q": "x"})}, check="grep -q search answers", quiet=True)
    assert rerun.dictated == 1
    assert rerun.ok
    for options in (
        {"repeat": 0},
        {"repeat": 10**9},
        {"jobs": 0},
        {"max_calls": -1},
        {"check": " "},
        {"calls": {2: "x"}},
    ):
        with pytest.raises(InputError):
            recorded.rerun_many("base", **options)
    with pytest.raises(TypeError, match="restor"):
        recorded.rerun("base", restor=True)
