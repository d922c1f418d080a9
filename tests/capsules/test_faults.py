"""Capsules under faults: a kill before each write, and a change to any byte."""

import itertools
import json
import shutil
import subprocess
import sys

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from forkmind import ForgottenError, ForkMindError, InputError
from tests.capsules.support import PASSPHRASE, rot, snapshot
from tests.support import assistant, user
from tests.support.sandbox import Sandbox

ITEMS = [user("PIN 4821"), assistant("Noted.")]

# For each line of input, forks a child that acts and kills itself at that step. Steps are the calls that change a file.
KILLER = """
import os, signal, sys, forkmind
forkmind.Project
CHANGES = ("os.rename", "os.remove", "os.rmdir", "os.mkdir", "os.link", "fsync")
for line in sys.stdin:
    if not os.fork():
        left = int(line)
        capsules = forkmind.open().capsules
        fsync = os.fsync
        def step(event, args):
            global left
            if event in CHANGES or (event == "open" and args[2] & (os.O_WRONLY | os.O_RDWR)):
                left -= 1
                if left < 0:
                    os.kill(os.getpid(), signal.SIGKILL)
        os.fsync = lambda descriptor: (step("fsync", ()), fsync(descriptor))
        sys.addaudithook(step)
        exec(sys.argv[1])
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
"""


def killed_at_each_step(box, act):
    """Yields after each kill, having started from the same files."""
    root = box.dir.parent
    for name in ("home", "project"):
        shutil.copytree(root / name, root / f"{name}.start")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with subprocess.Popen([sys.executable, "-c", KILLER, act], env=box.env, cwd=root, **pipes) as killer:
        for step in itertools.count():
            for name in ("home", "project"):
                shutil.rmtree(root / name)
                shutil.copytree(root / f"{name}.start", root / name)
            print(step, file=killer.stdin)
            code = int(killer.stdout.readline())
            if code == 0:
                return
            assert code == -9
            yield


@pytest.mark.parametrize("first", [True, False])
def test_a_killed_save_leaves_the_capsule_whole_or_absent(box, capsules, first):
    if not first:
        capsules.add_replica(box.home / "replica")
        capsules.save([user("earlier")], "earlier")
    outcomes = set()
    for _ in killed_at_each_step(box, f"capsules.save({ITEMS}, 'new')"):
        listed = capsules.list("new").capsules
        outcomes.add(len(listed))
        for capsule in listed:
            check = capsules.verify(capsule.id)
            assert check.ok
            assert all(copy.state in ("ok", "absent") for copy in check.replicas)
        assert all(capsule.state == "ok" for capsule in capsules.list().capsules)
        assert capsules.messages(capsules.save(ITEMS, "new").id).messages == ITEMS
    assert outcomes == {0, 1}


def test_a_killed_forget_leaves_the_capsule_whole_or_forgotten(box, capsules):
    capsules.add_replica(box.home / "replica")
    capsule_id = capsules.save(ITEMS).id
    outcomes = set()
    for _ in killed_at_each_step(box, f"capsules.forget('{capsule_id}', confirm='{capsule_id}')"):
        try:
            assert capsules.verify(capsule_id).ok
            outcomes.add("whole")
        except ForgottenError:
            assert capsules.list().capsules == []
            assert not any(b'"wrapped":"' in data for data in snapshot(box.home / "keys").values())
            outcomes.add("forgotten")
        capsules.forget(capsule_id, confirm=capsule_id)
        assert not [*box.store.rglob("*.enc"), *box.home.rglob("*.enc")]
    assert outcomes == {"whole", "forgotten"}


@pytest.mark.parametrize("harm", [rot, shutil.rmtree])
def test_a_killed_heal_loses_nothing(box, capsules, harm):
    capsules.add_replica(box.home / "replica")
    capsule_id = capsules.save(ITEMS).id
    healed = set()
    sound = snapshot(box.store / "contexts" / capsule_id)
    harm(box.store / "contexts" / capsule_id)
    for _ in killed_at_each_step(box, f"capsules.restore('{capsule_id}')"):
        healed.add(capsules.verify(capsule_id).ok)
        assert capsules.messages(capsule_id).messages == ITEMS
        assert snapshot(box.store / "contexts" / capsule_id) == snapshot(box.home / "replica" / capsule_id) == sound
    assert healed == {False, True}


def changed(data, at, mask):
    at %= len(data)
    return data[:at] + bytes([data[at] ^ mask]) + data[at + 1 :]


MASKS = st.sampled_from([1, 2, 3, 32]) | st.integers(1, 255)


def test_any_changed_byte_of_a_capsule_is_refused_or_harmless(box, capsules):
    capsule_id = capsules.save(ITEMS, "t", digest="d", source_node_ids=["n"]).id
    expected = (capsules.restore(capsule_id), capsules.digest(capsule_id))
    folder = box.store / "contexts" / capsule_id
    files = snapshot(folder)

    def check(name, at, mask):
        (folder / name).write_bytes(changed(files[name], at, mask))
        try:
            assert capsules.restore(capsule_id) == expected[0]
            assert capsules.digest(capsule_id) == expected[1]
            assert name == "manifest.json"
        except ForkMindError:
            assert len(capsules.list().capsules) == 1
        finally:
            (folder / name).write_bytes(files[name])

    for name, data in files.items():
        for at in range(len(data)):
            check(name, at, 1)
    given(st.sampled_from(sorted(files)), st.integers(0, 9999), MASKS)(lambda a, b, c: check(a, b, c))()


def test_swapped_segments_are_refused(box, capsules):
    capsule_id = capsules.save(ITEMS).id
    first, second = (
        box.store / "contexts" / capsule_id / f"seg-{item['segmentId']}.enc"
        for item in capsules.restore(capsule_id).items
    )
    first.write_bytes(second.read_bytes())
    assert not capsules.verify(capsule_id).ok


def test_any_changed_byte_of_a_bundle_is_refused_or_harmless(capsules, tmp_path, upstream, cheap_scrypt):
    capsule_id = capsules.save(ITEMS, "t", digest="d").id
    text = json.dumps(capsules.export_bundle(capsule_id, PASSPHRASE)).encode()

    @settings(max_examples=200, suppress_health_check=list(HealthCheck))
    @given(st.sampled_from(range(len(text))), MASKS)
    def check(at, mask):
        try:
            bundle = json.loads(changed(text, at, mask))
        except ValueError:
            return
        with Sandbox(tmp_path / f"{at}-{mask}", upstream.url) as other:
            there = other.open().capsules
            try:
                there.import_bundle(bundle, PASSPHRASE)
            except InputError:
                assert not other.store.exists()
            else:
                assert there.restore(capsule_id) == capsules.restore(capsule_id)
                assert there.digest(capsule_id) == capsules.digest(capsule_id)

    check()
