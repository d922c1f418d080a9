"""Forgetting a capsule, and the tombstones that keep it forgotten."""

import errno
import json
import shutil

import pytest

from forkmind import ForgottenError, MissingKeyError
from forkmind.capsules import lists
from tests.capsules.support import PASSPHRASE, ciphertext, npm_bundle
from tests.support import assistant, user
from tests.support.sandbox import Sandbox

ITEMS = [user("PIN 4821"), assistant("Noted.")]


def test_nothing_brings_a_forgotten_capsule_back(box, capsules, replicas, elsewhere):
    capsule_id = capsules.save(ITEMS, "t").id
    twin = elsewhere.open().capsules
    bundles = [capsules.export_bundle(capsule_id, PASSPHRASE), twin.export_bundle(twin.save(ITEMS, "t").id, PASSPHRASE)]
    shutil.copytree(box.store, box.home / "backup")
    capsules.forget(capsule_id, confirm=capsule_id)
    assert not [path for folder in (box.store, *replicas) for path in folder.rglob("*.enc")]
    shutil.rmtree(box.store)
    shutil.copytree(box.home / "backup", box.store)
    for act in (
        lambda: capsules.restore(capsule_id),
        lambda: capsules.save(ITEMS, "t"),
        *(lambda bundle=bundle: capsules.import_bundle(bundle, PASSPHRASE) for bundle in bundles),
    ):
        with pytest.raises(ForgottenError):
            act()
    assert capsules.list().capsules == []
    next((box.home / "keys").rglob("*.forgotten")).unlink()  # The key is gone, and not just marked.
    with pytest.raises(MissingKeyError):
        capsules.restore(capsule_id)


def test_forgetting_names_the_nodes_that_still_hold_the_text(project, record):
    ids = record("chat")
    capsule_id = project.capsules.save_node("HEAD").id
    assert project.capsules.forget(capsule_id, confirm=capsule_id).source_node_ids == ids


def test_forget_names_a_capsule_with_the_same_content(capsules):
    own = capsules.save(ITEMS, "t").id
    imported = capsules.import_bundle(npm_bundle("t", ITEMS), PASSPHRASE).id
    assert imported in capsules.forget(own, confirm=own).notes[0]


def test_a_capsule_forgotten_after_adoption_cannot_be_saved_again(box, capsules, replica):
    capsule_id = capsules.save(ITEMS).id
    shutil.rmtree(box.store)
    capsules.add_replica(replica)
    capsules.sync(adopt=True)
    capsules.forget(capsule_id, confirm=capsule_id)
    with pytest.raises(ForgottenError):
        capsules.save(ITEMS)


def test_forgetting_twice_spares_the_project_that_shares_the_replica(box, capsules, replica, tmp_path, upstream):
    capsule_id = capsules.save(ITEMS).id
    with Sandbox(tmp_path / "other", upstream.url) as other:
        other.env["FORKMIND_KEY_DIR"] = box.env["FORKMIND_KEY_DIR"]
        there = other.open().capsules
        there.import_bundle(capsules.export_bundle(capsule_id, PASSPHRASE), PASSPHRASE)
        capsules.forget(capsule_id, confirm=capsule_id)
        there.add_replica(replica)
        capsules.forget(capsule_id, confirm=capsule_id)
        assert there.messages(capsule_id).messages == ITEMS


def test_forget_removes_the_ciphertext_from_a_full_disk(box, capsules, replica, monkeypatch):
    def full(path, data):
        raise OSError(errno.ENOSPC, "No space left on device")

    capsule_id = capsules.save(ITEMS).id
    monkeypatch.setattr(lists, "replace_private", full)
    assert "No space" in capsules.forget(capsule_id, confirm=capsule_id).notes[0]
    assert not ciphertext(box)
    with pytest.raises(ForgottenError):
        capsules.save(ITEMS)


@pytest.mark.parametrize("damage", [b"", b"\xff\xfe\xfd", b'{"forgotten": 7}'])
def test_damaged_tombstones_stop_nothing_and_revive_nothing(box, capsules, replica, damage):
    kept = capsules.save(ITEMS).id
    gone = capsules.save([user("gone")]).id
    capsules.forget(gone, confirm=gone)
    for folder in (box.store, replica):
        (folder / "tombstones.json").write_bytes(damage)
    assert capsules.messages(kept).messages == ITEMS
    with pytest.raises(ForgottenError):
        capsules.save([user("gone")])
    assert capsules.sync().failed == 0
    for folder in (box.store, replica):
        assert json.loads((folder / "tombstones.json").read_text())["forgotten"] == [gone]


def test_a_newer_replica_keeps_its_list(capsules, replica):
    capsule_id = capsules.save(ITEMS).id
    newer = '{"formatVersion": 2}'
    (replica / "tombstones.json").write_text(newer)
    assert capsules.forget(capsule_id, confirm=capsule_id).unreachable == [str(replica)]
    assert "newer" in capsules.sync().problems[0]
    assert (replica / "tombstones.json").read_text() == newer
