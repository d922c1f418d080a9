"""A shared run where features meet: going on with it elsewhere, sharing it again, and its reruns."""

import pytest

from forkmind import Edit
from forkmind.errors import InputError
from forkmind.history.records import GivenMasks, RunRecord
from forkmind.history.write.runs import save_run
from forkmind.timetravel.rerun.options import RerunOptions
from forkmind.timetravel.rerun.plan import plan_rerun
from tests.support import user
from tests.support.recording import Recorder
from tests.support.run_data import opened
from tests.support.sandbox import CURL
from tests.support.shares import handed_over, unpacked
from tests.support.strict import Support
from tests.timetravel.rerun.in_process import Reruns, agent


def save(box, **fields):
    with opened(box) as database, database.write() as connection:
        save_run(connection, RunRecord(**{"started_us": 1, "ended_us": 2, "exit_code": 0, **fields}))


def record(box, run, text="hi"):
    with Recorder(box, run, count_steps=True) as recorder:
        recorder.chat(user(text))


def masks_of(box, run):
    with opened(box) as database:
        return plan_rerun(box.settings(), database, run, ["true"], box.dir, RerunOptions()).masks


@pytest.mark.parametrize(
    ("dialect", "provider", "mark"), [("messages", "anthropic", "signature"), ("responses", "openai", "encrypted")]
)
def test_signed_reasoning_is_kept_at_the_provider_that_signed_it(box, receiver, upstream, dialect, provider, mark):
    program = agent(dialect, ["verify done, lookup done"], **({"max_tokens": 9} if dialect == "messages" else {}))
    with opened(box) as database:
        sender = Reruns(box.settings(), database, upstream)
        upstream.script = Support()
        sender.record(program)
    recorded_request = upstream.seen[1].json
    handed_over(box, "base", receiver)
    with opened(receiver) as database:
        reruns = Reruns(receiver.settings(), database, upstream)
        [same] = reruns.rerun(program, live_from=2, edit=Edit(provider=provider)).live
        [other] = reruns.rerun(program, live_from=2, edit=Edit(upstream=upstream.url)).live
    assert mark in str(same)
    assert same == recorded_request
    assert mark not in str(other)
    receiver.open().fork("base:2", Edit(provider=provider))
    assert upstream.seen[-1].json == recorded_request


def test_the_masks_of_a_rerun_that_worked_reach_a_store_that_has_the_run(box, receiver):
    box.cli("run", "--name", "bug", "--", "sh", "-c", CURL)
    handed_over(box, "bug", receiver)
    box.cli("rerun", "bug", "--offline", "--ignore", "took .* s", "--ignore-field", "user")
    [run_id] = {listed["rerunOf"] for listed in box.json("runs")["items"]} - {None}
    save(box, id="failed", started_us=2**52, rerun_of=run_id, exit_code=1, given_masks=GivenMasks(text=[".*"]))
    handed_over(box, "bug", receiver)
    assert masks_of(receiver, "bug").received == ["took .* s"]
    assert masks_of(receiver, "bug").fields == ["user"]


@pytest.mark.parametrize("is_rerun", [False, True])
def test_secrets_of_key_files_are_masked_when_the_runs_folder_is_gone(box, is_rerun):
    folder = box.home if is_rerun else box.dir
    (folder / ".env").write_text("DB_PASSWORD=swordfishes\n")
    save(box, id="first", cwd=str(folder))
    save(box, id="r", cwd=str(box.home / "gone"), rerun_of="first" if is_rerun else None)
    record(box, "r", "Try swordfishes")
    shared = box.open().share("r", box.home / "bug.forkmind", redact=True)
    assert b"swordfishes" not in unpacked(shared.path)


def test_a_plain_copy_does_not_mix_with_a_redacted_one(box, receiver):
    record(box, "r")
    handed_over(box, "r", receiver, redact=True)
    with pytest.raises(InputError, match="only one of the two copies is redacted"):
        handed_over(box, "r", receiver)
    receiver.cli("prune", "--run", "r", "--yes")
    handed_over(box, "r", receiver)
