"""Replicas, bundles, forgetting, and npm ForkMind's format."""

import json
import shutil

import pytest

from forkmind import DamagedError, ForgottenError, InputError, MissingKeyError
from tests.capsules.support import PASSPHRASE, npm_bundle, rot, snapshot, write_npm_capsule
from tests.support import assistant, user
from tests.support.sandbox import Sandbox

ITEMS = [user("PIN 4821"), assistant("Noted.")]


@pytest.fixture
def replicas(box, capsules):
    folders = [box.home / "a", box.home / "b"]
    for folder in folders:
        capsules.add_replica(folder)
    return folders


@pytest.fixture
def elsewhere(tmp_path, upstream):
    with Sandbox(tmp_path / "elsewhere", upstream.url) as other:
        yield other


def test_healing_takes_each_file_from_where_it_is_sound(box, capsules, replicas):
    one = capsules.save(ITEMS).id
    sound = snapshot(box.store / "contexts")
    rot(box.store)
    rot(replicas[0], slice(0, 1))
    rot(replicas[1], slice(1, None))
    (box.store / "contexts" / one / "manifest.json").unlink()
    assert [copy.state for copy in capsules.verify(one).replicas] == ["damaged", "damaged"]
    assert capsules.messages(one).messages == ITEMS
    assert snapshot(box.store / "contexts") == sound
    assert capsules.sync().copied == 2
    assert [copy.state for copy in capsules.verify(one).replicas] == ["ok", "ok"]


def test_no_copy_is_replaced_by_an_unverified_one(box, capsules, replicas):
    one = capsules.save(ITEMS).id
    rot(box.store, slice(0, 2))
    for folder in replicas:
        rot(folder, slice(1, None))
    before = [snapshot(folder) for folder in (box.store, *replicas)]
    with pytest.raises(DamagedError, match="no replica"):
        capsules.restore(one)
    assert capsules.sync().failed == 1
    assert [snapshot(folder) for folder in (box.store, *replicas)] == before


def test_an_unmounted_replica_is_offline_and_catches_up(box, capsules, replicas):
    doomed = capsules.save([user("doomed")]).id
    disk = replicas[0].rename(box.home / "disk")
    replicas[0].mkdir()
    saved = capsules.save(ITEMS)
    assert (saved.replication.failed, saved.replication.replicated) == ([str(replicas[0])], [str(replicas[1])])
    assert capsules.forget(doomed, confirm=doomed).unreachable == [str(replicas[0])]
    assert [one.reachable for one in capsules.replicas()] == [False, True]
    assert (capsules.sync().failed, snapshot(replicas[0])) == (1, {})
    disk.replace(replicas[0])
    assert capsules.replicas()[0].missing == 1
    result = capsules.sync()
    assert (result.copied, result.shredded, result.failed) == (1, 1, 0)
    assert snapshot(replicas[0]) == snapshot(replicas[1])
    assert json.loads((replicas[0] / "tombstones.json").read_text())["forgotten"] == [doomed]


def test_a_lost_store_comes_back_from_a_replica(box, capsules, replicas):
    one = capsules.save(ITEMS).id
    shutil.rmtree(box.store)
    assert "--adopt" in capsules.add_replica(replicas[0]).notes[0]
    capsules.sync(adopt=True)
    assert [capsule.id for capsule in capsules.list().capsules] == [one]
    capsules.forget(one, confirm=one)
    assert not list((box.home / "keys").rglob(f"{one}.key"))


def test_nothing_brings_a_forgotten_capsule_back(box, capsules, replicas, elsewhere):
    one = capsules.save(ITEMS, "t").id
    twin = elsewhere.open().capsules
    bundles = [capsules.export_bundle(one, PASSPHRASE), twin.export_bundle(twin.save(ITEMS, "t").id, PASSPHRASE)]
    shutil.copytree(box.store, box.home / "backup")
    capsules.forget(one, confirm=one)
    assert not [path for folder in (box.store, *replicas) for path in folder.rglob("*.enc")]
    shutil.rmtree(box.store)
    shutil.copytree(box.home / "backup", box.store)
    for act in (
        lambda: capsules.restore(one),
        lambda: capsules.save(ITEMS, "t"),
        *(lambda bundle=bundle: capsules.import_bundle(bundle, PASSPHRASE) for bundle in bundles),
    ):
        with pytest.raises(ForgottenError):
            act()
    assert capsules.list().capsules == []
    next((box.home / "keys").rglob("*.forgotten")).unlink()  # The key is gone, and not just marked.
    with pytest.raises(MissingKeyError):
        capsules.restore(one)


def test_forgetting_names_the_nodes_that_still_hold_the_text(project, record):
    ids = record("chat")
    one = project.capsules.save_node("HEAD").id
    assert project.capsules.forget(one, confirm=one).source_node_ids == ids


def test_a_bundle_keeps_its_id_and_its_privacy(capsules, elsewhere, cheap_scrypt):
    one, there = capsules.save(ITEMS, "secret title").id, elsewhere.open().capsules
    bundle = capsules.export_bundle(one, PASSPHRASE)
    assert "secret title" not in json.dumps(bundle) and bundle["kdf"]["N"] >= 32768
    for wrong, passphrase in (
        (bundle, "not the one"),
        ({**bundle, "kdf": {**bundle["kdf"], "N": 1 << 30}}, PASSPHRASE),
    ):
        with pytest.raises(InputError):
            there.import_bundle(wrong, passphrase)
    assert not elsewhere.store.exists()
    assert [there.import_bundle(bundle, PASSPHRASE).id for _ in range(2)] == [one, one]
    assert there.messages(one).messages == ITEMS
    there.forget(one, confirm=one)
    with pytest.raises(ForgottenError):
        there.save(ITEMS, "secret title")


def test_a_bundle_restores_a_capsule_whose_key_was_lost(box, capsules):
    one = capsules.save(ITEMS).id
    box.cli("context", "export", one, "-o", "b.json", stdin=PASSPHRASE.encode())
    shutil.rmtree(box.home / "keys")
    assert "new one" in box.cli("context", "import", "b.json", "-p", PASSPHRASE).err
    assert capsules.messages(one).messages == ITEMS


def test_an_npm_capsule_opens_upgrades_and_is_forgotten_with_a_warning(box, capsules, replicas):
    old = write_npm_capsule(box, "old", [*ITEMS, {"role": "file", "content": "x"}])
    next((box.home / "keys").glob("*.key")).rename(box.home / "keys" / "0123456789ab.key")  # As after a move.
    assert capsules.sync().copied == 2
    assert capsules.messages(old).messages == [*ITEMS, user("x")]
    new = capsules.upgrade().upgraded[old]
    assert (capsules.restore(old).id, capsules.restore(old).items[2]["role"]) == (new, "file")
    assert not [folder for folder in (box.store / "contexts", *replicas) if (folder / old).exists()]
    assert "can still be read" in capsules.forget(old, confirm=old).notes[0]
    for one in (old, new):
        with pytest.raises(ForgottenError):
            capsules.restore(one)


def test_an_npm_tombstone_holds(box, capsules):
    bundle = npm_bundle("old", ITEMS)
    box.store.mkdir()
    (box.store / "tombstones.json").write_text(json.dumps({"forgotten": [bundle["id"]]}))
    for act in (lambda: capsules.save(ITEMS, "old"), lambda: capsules.import_bundle(bundle, PASSPHRASE)):
        with pytest.raises(ForgottenError):
            act()


def test_an_npm_bundle_keeps_its_id_through_another_export(capsules, elsewhere):
    bundle, there = npm_bundle("old", ITEMS), elsewhere.open().capsules
    one = capsules.import_bundle(bundle, PASSPHRASE).id
    assert there.import_bundle(capsules.export_bundle(one, PASSPHRASE), PASSPHRASE).id == one == bundle["id"]
    assert there.messages(one).messages == ITEMS
    assert "can still be read" in there.forget(one, confirm=one).notes[0]
