"""Push and pull between real stores, through a real server."""

import itertools

import pytest

from forkmind import Edit
from forkmind.errors import ForbiddenError, InputError, TooLargeError, UpstreamError
from forkmind.history.clock import now_us
from forkmind.history.read.runs import find_run
from forkmind.sharing.selection import select_run
from forkmind.store import run_inputs, staged_parts
from forkmind.sync import staging
from forkmind.sync.arrival import RemovedRunError
from forkmind.sync.client import TeamServer
from forkmind.sync.messages import OfferAnswer, Wanted
from forkmind.sync.transfers import push
from tests.support import assistant, user
from tests.support.recording import Recorder
from tests.support.relay import CuttingRelay
from tests.support.run_data import add_other_call, noise, opened, recording_files, run_data_of
from tests.support.sandbox import refusing_port
from tests.support.upstream import Answer, says

MIB = 1 << 20
_numbers = itertools.count()


def record(box, *, text=None, file=None):
    """Stores a whole run of three steps, whose id and texts no other test has. Returns the id."""
    run = f"run{next(_numbers):03}"
    text = text or run
    messages = []
    with Recorder(box, run, count_steps=True) as recorder:
        for step in range(3):
            messages.append(user(f"question {step} {text}"))
            recorder.chat(*messages, reply=f"answer {step} {text[::-1]}")
            messages.append(assistant(f"answer {step} {text[::-1]}"))
    with opened(box) as database, database.write() as connection:
        run_inputs.put_input(connection, run, b"piped")
    add_other_call(box, f"call-{run}", run)
    with recording_files(box, run, file) as folder:
        (folder / "new.txt").write_text(run)
    return run


def attempts_of(box, run):
    """The ids of a run's steps, forks and probes."""
    with opened(box) as database:
        return set(select_run(database, run).roles)


def run_of(box, run):
    with opened(box) as database:
        return select_run(database, run).run


def has_run(box, run):
    return run in [listed["id"] for listed in box.json("runs", "--limit", 1000)["items"]]


def staged(box, run):
    with opened(box) as database, database.read() as connection:
        return staged_parts.digests_of_run(connection, run)


def files_of(box, run):
    data = run_data_of(box, run)
    return data["input"], data["workspace"], data["contents"], [bodies for _, *bodies in data["calls"]]


@pytest.mark.both_engines
def test_a_run_reaches_a_teammate_whole_and_alone(team, machine_of):
    ann, vic = machine_of("ann"), machine_of("vic")
    private, run = record(ann), record(ann)

    link = ann.cli("push", run, "--yes").out.strip()
    vic.cli("pull", link)

    assert link == f"{team.url}/runs/{run}"
    assert attempts_of(vic, run) == attempts_of(ann, run)
    assert files_of(vic, run) == files_of(ann, run)
    assert run_of(team, run).received
    assert run_of(vic, run).received
    assert run_of(vic, run).author == "ann"
    assert not has_run(team, private)
    assert not staged(team, run)
    assert not staged(vic, run)


def test_what_the_other_side_has_is_not_sent_again(machine_of):
    ann, bob = machine_of("ann"), machine_of("bob")
    alike = {"text": noise(1, 20_000).hex(), "file": noise(2, 100_000)}
    first, second = record(ann, **alike), record(ann, **alike)

    sent = [ann.project.push(run).bytes_sent for run in (first, second, second)]
    received = [bob.project.pull(run).bytes_received for run in (first, second, second)]

    assert min(sent[0], received[0]) > 140_000
    assert max(sent[1], received[1]) < 4_000
    assert max(sent[2], received[2]) < 500
    assert files_of(bob, second) == files_of(ann, second)


@pytest.mark.both_engines
def test_a_cut_leaves_no_half_run_and_little_is_sent_twice(team, machine_of, engine):
    ann, bob = machine_of("ann"), machine_of("bob")
    run = record(ann, file=noise(engine, 4 * MIB))

    with CuttingRelay(team.port, 3.5 * MIB) as relay, pytest.raises(UpstreamError, match="Try again"):
        ann.project.push(run, server=f"{relay.url}/t/{team.tokens['ann']}")
    assert not has_run(team, run)
    assert ann.project.push(run).bytes_sent < 1.1 * MIB

    with CuttingRelay(team.port, 3.5 * MIB) as relay, pytest.raises(UpstreamError, match="Try again"):
        bob.project.pull(run, server=f"{relay.url}/t/{team.tokens['bob']}")
    assert not has_run(bob, run)
    assert bob.project.pull(run).bytes_received < 1.1 * MIB
    assert files_of(bob, run) == files_of(ann, run)


def test_a_teammates_fork_comes_back_and_the_run_stays_the_users_own(team, machine_of):
    ann, bob = machine_of("ann"), machine_of("bob")
    run = record(ann)
    ann.project.push(run)
    bob.project.pull(run)
    bob.cli("fork", f"{run}:2", "--message", "another", "--provider", "mock")

    assert bob.project.push(run).added.attempts == 1
    assert ann.project.pull(run).added.attempts == 1
    assert not run_of(ann, run).received
    assert run_of(team, run).author == "ann"


def test_a_blame_made_later_is_added(machine_of, upstream):
    ann, bob = machine_of("ann"), machine_of("bob")
    run = record(ann)
    ann.project.push(run)
    upstream.script = says("answer")
    ann.project.blame(f"{run}:1", contains="answer", max_calls=40)

    assert ann.project.push(run).added.blame_reports == 1
    assert bob.project.pull(run).added.blame_reports == 1


def test_files_can_be_left_out_and_only_the_author_adds_them_later(team, machine_of):
    ann = machine_of("ann")
    run = record(ann)
    ann.cli("push", run, "--no-files", "--yes")
    assert run_data_of(team, run)["workspace"] is None

    ann.env["FORKMIND_TOKEN"] = team.tokens["bob"]
    assert "is someone else's on the server" in ann.cli("push", run, "--yes").err
    assert run_data_of(team, run)["workspace"] is None
    assert ann.project.push(run).added.workspaces == 1


@pytest.mark.both_engines
def test_only_an_admin_brings_a_removed_run_back(team, machine_of):
    ann = machine_of("ann")
    run = record(ann)
    ann.project.push(run)
    team.project.prune(run=run)

    assert "was removed from the server" in ann.cli("push", run, "--yes", code=1).err
    with pytest.raises(ForbiddenError, match="needs the role admin"):
        ann.project.push(run, force=True)
    assert not has_run(team, run)
    ann.project.push(run, server=f"{team.url}/t/{team.tokens['ada']}", force=True)
    assert attempts_of(team, run) == attempts_of(ann, run)


def test_a_removed_node_stays_out_with_its_new_forks_and_in_other_runs(team, machine_of):
    ann = machine_of("ann")
    run, again = record(ann, text="leaked"), record(ann, text="leaked")
    node = ann.json("show", f"{run}:2")["id"]
    ann.project.push(run)
    team.cli("rm", node, "--recursive", "--yes")
    ann.cli("fork", f"{run}:3", "--message", "another", "--provider", "mock")

    assert f"3 calls (at {node}, " in ann.cli("push", run, "--yes").err
    assert ann.project.push(again).added.attempts == 1
    team.cli("show", node, code=2)


def test_a_pruned_run_does_not_keep_out_another_with_the_same_requests(team, machine_of):
    ann = machine_of("ann")
    run, again = record(ann, text="pruned"), record(ann, text="pruned")
    ann.project.push(run)
    team.project.prune(run=run)

    assert ann.project.push(again).added.attempts == 3


def test_the_server_keeps_a_removed_step_out_whatever_the_client_sends(team, machine_of, monkeypatch):
    ann = machine_of("ann")
    run = record(ann)
    ann.project.push(run)
    team.cli("rm", f"{run}:3", "--yes")
    server = TeamServer(ann.settings())
    everything = OfferAnswer(wanted=Wanted(run=run, attempts=attempts_of(ann, run)))
    ask = server.ask
    monkeypatch.setattr(server, "ask", lambda path, *rest: everything if "offer" in path else ask(path, *rest))

    with opened(ann) as database:
        pushed = push(ann.settings(), database, server, select_run(database, run), files=True, force=False)

    assert pushed.removed.startswith("1 call")
    assert len(attempts_of(team, run)) == 2


def test_a_pull_brings_back_what_was_removed_here_only_when_forced(machine_of):
    ann = machine_of("ann")
    run = record(ann)
    ann.project.push(run)
    ann.cli("rm", f"{run}:3", "--yes")

    assert ann.project.pull(run).removed.startswith("1 call")
    assert ann.project.pull(run, force=True).added.attempts == 1
    assert not run_of(ann, run).received

    ann.project.prune(run=run)
    with pytest.raises(RemovedRunError):
        ann.project.pull(run)
    assert ann.project.pull(run, force=True).added.runs == 1


def test_a_repair_keeps_the_record_of_removals(machine_of):
    ann = machine_of("ann")
    run = record(ann)
    ann.project.push(run)
    ann.project.prune(run=run)
    ann.project.close()
    with (ann.store / "history.db").open("r+b") as file:
        file.write(bytes(16))
    ann.cli("repair")

    assert "was removed from this store" in ann.cli("pull", run, code=1).err


def test_staged_parts_are_bounded_and_dropped(box, monkeypatch):
    run = record(box)
    with opened(box) as database:
        with database.write() as connection:
            staged_parts.add(connection, "old", {bytes(32): b"old"}, now_us() - staged_parts.LIFETIME_US - 1)
        staging.stage(database, "new", [b"new"])
        assert not staged(box, "old")

        monkeypatch.setattr(staging, "MAX_STAGED_BYTES", 1000)
        with pytest.raises(TooLargeError):
            staging.stage(database, "new", [noise(0, 1000)])
        assert len(staged(box, "new")) == 1
    box.cli("rm", f"{run}:3", "--yes")
    assert not staged(box, "new")


def test_nothing_is_sent_without_a_yes_or_by_a_viewer(team, machine_of):
    ann, vic = machine_of("ann"), machine_of("vic")
    run = record(ann)

    assert "--yes" in ann.cli("push", run, code=2).err
    assert ann.json("push", run, "--dry-run")["run"] == run
    assert "needs the role member" in vic.cli("push", run, "--yes", code=2).err
    assert not has_run(team, run)


@pytest.mark.parametrize(
    ("env", "words", "said"),
    [
        ({"FORKMIND_PROXY": ""}, ["last"], "No server is named"),
        ({"FORKMIND_TOKEN": ""}, ["last"], "needs a token"),
        ({"FORKMIND_TOKEN": "wrong-0123456789"}, ["last"], "does not accept the token"),
        ({}, ["last", "--server", "team.internal"], "not an http or https URL"),
        ({}, ["nothing"], "There is no run 'nothing'"),
        ({}, ["http://127.0.0.1/runs/abc"], "no link to a run of"),
    ],
)
def test_a_mistake_is_named(machine_of, env, words, said):
    ann = machine_of("ann")
    ann.env |= env
    assert said in ann.cli("pull", *words, code=2).err


def test_a_server_that_is_down_is_named(box):
    with refusing_port() as port:
        assert "Cannot reach" in box.cli("pull", "last", "--server", f"http://127.0.0.1:{port}", code=1).err


@pytest.mark.parametrize(
    ("status", "body", "said"),
    [
        (200, b"<html>", "does not answer as a ForkMind"),
        (404, b"<html>", "does not answer as a ForkMind"),
        (404, b'{"ok":true,"version":"1"}', "too old for push and pull"),
        (200, b'{"syncVersion":2,"mayPush":true}', "Upgrade this one"),
        (307, b"", "redirect, which is not followed"),
    ],
)
def test_another_kind_of_server_gets_neither_the_token_nor_the_run(machine_of, upstream, status, body, said):
    ann = machine_of("ann")
    upstream.script = lambda seen: Answer([body], status, {"location": f"{upstream.url}/elsewhere"})

    with pytest.raises(InputError, match=said):
        ann.project.push("last", server=upstream.url)

    assert {seen.path for seen in upstream.seen} <= {"/api/sync", "/health"}
    assert not any("x-forkmind-token" in seen.headers for seen in upstream.seen)


@pytest.mark.parametrize("path", ["push/offer", "push/parts", "push/finish", "pull/offer", "pull/index", "pull/parts"])
def test_a_body_that_is_no_message_is_refused(team, path):
    reply = team.http("POST", f"/api/sync/{path}", b"nonsense", {"x-forkmind-token": team.tokens["ann"]})
    assert reply.status == 400


def test_a_teammates_push_does_not_change_what_reruns_ignore(team, machine_of):
    ann, bob = machine_of("ann"), machine_of("bob")
    run = record(ann)
    ann.project.push(run)
    bob.project.pull(run)
    bob.project.fork(f"{run}:1", Edit(hint="Be brief."))
    bob.configure_project('[rerun]\nignore = [".*"]\n')
    assert bob.open().push(run).added.attempts == 1
    with opened(team) as database, database.read() as connection:
        assert find_run(connection, run).ignore == []
