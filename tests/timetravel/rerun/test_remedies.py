"""What a miss tells the user to do, and when a rerun stops its program or fails."""

import json
import shlex
import sys

import pytest

from forkmind.timetravel.matching.volatile_shapes import proposed_masks
from forkmind.timetravel.rerun.cassette import Miss
from forkmind.timetravel.rerun.remedies import remedies_for
from tests.support.upstream import says
from tests.timetravel.rerun.in_process import agent

# It asks each of its arguments in turn, and goes on after a refusal.
PROGRAM = """
import json, os, socket, sys, time
host, port = os.environ["FORKMIND_PROXY"][7:].split(":")
for text in sys.argv[1:]:
    if text == "sleep":
        time.sleep(600)
    body = json.dumps({"model": "m", "messages": [{"role": "user", "content": text}]})
    with socket.create_connection((host, port)) as connection:
        head = f"POST /v1/chat/completions HTTP/1.0\\r\\nHost: {host}:{port}\\r\\nContent-Length: {len(body)}"
        connection.sendall(f"{head}\\r\\n\\r\\n{body}".encode())
        connection.makefile("rb").read()
"""
ASK = [sys.executable, "-S", "program.py"]


@pytest.fixture
def recorded(box, upstream):
    upstream.script = says()
    (box.dir / "program.py").write_text(PROGRAM)
    box.cli("run", "--name", "base", "--", *ASK, "It is 2026-01-02 10:11:12.", "Bye.")


@pytest.mark.parametrize(
    ("old", "new", "count"),
    [
        ("at 2026-01-02T10:11:12.123Z", "at 2026-01-02T10:11:59.9Z", 1),
        ("Wed Dec 30 02:12:28 UTC 2026", "Thu Dec 31 02:12:28 UTC 2026", 1),
        ("took 1798596748123456789 ns", "took 1798596749000000001 ns", 1),
        ("3 passed in 0.41s", "3 passed in 12.5s", 1),
        ("id 123e4567-e89b-12d3-a456-426614174000", "id 9f0c1b2a-0000-4abc-8def-0123456789ab", 1),
        ("[main 1a2b3c4] fix", "[main 9988776] fix", 1),
        ("req_Zx81Kqpw02", "req_A7ttyUi9mm", 1),
        ("/tmp/tmpab_12cde/out.txt at 10:11:12", "/tmp/tmpzz9y8x7w/out.txt at 10:11:13", 2),
        ("/tmp/pytest-of-me/pytest-3/a", "/tmp/pytest-of-me/pytest-14/a", 1),
        ("order 1234567", "order 7654321", 0),
        ("3 passed in 0.41s", "3 failed in 0.57s", 0),
        ("Be careful.", "Be bold.", 0),
        (1, 2, 0),
    ],
)
def test_masks_are_proposed_only_for_clocks_ids_and_temporary_paths(old, new, count):
    assert len(proposed_masks({"text": old}, {"text": new})) == count


def test_a_miss_says_whether_drift_or_a_mask_would_have_served_it(reruns):
    reruns.record(agent("messages", ["3 passed in 0.41s"]))
    [slower] = reruns.rerun(agent("messages", ["3 passed in 0.57s"]), offline=True).misses
    [failing] = reruns.rerun(agent("messages", ["3 failed in 0.57s"]), offline=True).misses
    [bolder] = reruns.rerun(agent("messages", [], prompt="Be bold."), offline=True).misses
    assert [miss.only_drift for miss in (slower, failing, bolder)] == [True, True, False]
    assert [bool(miss.masks) for miss in (slower, failing, bolder)] == [True, False, False]


@pytest.mark.parametrize(
    ("only_drift", "files", "has_web_calls", "options"),
    [
        (False, [], False, []),
        (False, ["a.txt"], False, ["restore"]),
        (True, ["a.txt"], False, ["restore", "allow_drift", "http"]),
        (True, [], True, ["allow_drift"]),
    ],
)
def test_only_the_remedies_that_fit_are_named(only_drift, files, has_web_calls, options):
    miss = Miss(step=1, nearest_step=1, difference=None, only_drift=only_drift)
    remedies = remedies_for([miss], unrestored_files=files, has_web_calls=has_web_calls)
    assert [remedy.option for remedy in remedies] == options


def test_the_printed_mask_makes_the_rerun_pass_unless_it_is_strict(box, recorded):
    later = ["--", *ASK, "It is 2026-01-02 10:11:40."]
    missed = box.cli("rerun", "base", "--offline", *later, code=1)
    flags = shlex.split(missed.err.partition("It matches with ")[2].splitlines()[0])
    assert "1 step served" in box.cli("rerun", "base", "--offline", *flags, *later).err
    assert "that of step 2" in box.cli("rerun", "base", "--offline", "--strict", *flags, *later, code=1).err


def test_a_program_that_keeps_repeating_a_refused_request_is_stopped_with_its_launcher(box, recorded):
    script = shlex.join([*ASK, *["New."] * 4, "sleep"]) + "; sleep 600"
    done = box.cli("rerun", "base", "--offline", "--", "sh", "-c", script, code=1)
    assert "so it was stopped" in done.err


def test_a_program_that_retries_twice_goes_on(box, recorded):
    done = box.cli("rerun", "base", "--offline", "--json", "--", *ASK, *["New."] * 3, "Bye.", code=1)
    report = json.loads(done.out)
    assert report["exitCode"] == 0
    assert report["served"] == 1


def test_a_dictated_answer_that_is_never_given_fails_the_rerun(box, recorded):
    done = box.cli("rerun", "base", "--offline", "--reply", "1=a", "--reply", "2=b", "--", *ASK, "Hi.", code=1)
    assert "1 dictated" in done.err
    assert "never came to step 2" in done.err


def test_a_program_that_trips_over_its_own_files_is_told_to_restore_them(box, recorded):
    script = f"test -e made.txt && exit 3; echo once > made.txt; {shlex.join([*ASK, 'Hi.'])}"
    box.cli("run", "--name", "writes", "--workspace", ".", "--", "sh", "-c", script)
    done = box.cli("rerun", "writes", "--offline", code=3)
    assert "The run changed made.txt. To rerun in a copy without those changes, add --restore" in done.err
