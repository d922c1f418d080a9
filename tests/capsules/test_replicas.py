"""Replicas: healing from them, syncing them, and what happens when they fail."""

import errno
import json
import shutil
from pathlib import Path

import pytest

from forkmind import DamagedError, MissingKeyError, StoreError
from forkmind.capsules import folders
from tests.capsules.support import ciphertext, rot, snapshot
from tests.support import assistant, user

ITEMS = [user("PIN 4821"), assistant("Noted.")]


def test_healing_takes_each_file_from_where_it_is_sound(box, capsules, replicas):
    capsule_id = capsules.save(ITEMS).id
    sound = snapshot(box.store / "contexts")
    rot(box.store)
    rot(replicas[0], slice(0, 1))
    rot(replicas[1], slice(1, None))
    (box.store / "contexts" / capsule_id / "manifest.json").unlink()
    assert [copy.state for copy in capsules.verify(capsule_id).replicas] == ["damaged", "damaged"]
    assert capsules.messages(capsule_id).messages == ITEMS
    assert snapshot(box.store / "contexts") == sound
    assert capsules.sync().copied == 2
    assert [copy.state for copy in capsules.verify(capsule_id).replicas] == ["ok", "ok"]


def test_no_copy_is_replaced_by_an_unverified_one(box, capsules, replicas):
    capsule_id = capsules.save(ITEMS).id
    rot(box.store, slice(0, 2))
    for folder in replicas:
        rot(folder, slice(1, None))
    before = [snapshot(folder) for folder in (box.store, *replicas)]
    with pytest.raises(DamagedError, match="no replica"):
        capsules.restore(capsule_id)
    assert capsules.sync().failed == 1
    assert [snapshot(folder) for folder in (box.store, *replicas)] == before


def test_an_unmounted_replica_is_offline_and_catches_up(box, capsules, replicas):
    doomed = capsules.save([user("doomed")]).id
    disk = replicas[0].rename(box.home / "disk")
    replicas[0].mkdir()
    saved = capsules.save(ITEMS)
    assert saved.replication.failed == [str(replicas[0])]
    assert saved.replication.replicated == [str(replicas[1])]
    assert capsules.forget(doomed, confirm=doomed).unreachable == [str(replicas[0])]
    assert [replica.reachable for replica in capsules.replicas()] == [False, True]
    assert capsules.sync().failed == 1
    assert snapshot(replicas[0]) == {}
    disk.replace(replicas[0])
    assert capsules.replicas()[0].missing == 1
    result = capsules.sync()
    assert result.copied == 1
    assert result.shredded == 1
    assert result.failed == 0
    assert snapshot(replicas[0]) == snapshot(replicas[1])
    assert json.loads((replicas[0] / "tombstones.json").read_text())["forgotten"] == [doomed]


def test_a_lost_store_comes_back_from_a_replica(box, capsules, replicas):
    capsule_id = capsules.save(ITEMS).id
    shutil.rmtree(box.store)
    assert "--adopt" in capsules.add_replica(replicas[0]).notes[0]
    capsules.sync(adopt=True)
    assert [capsule.id for capsule in capsules.list().capsules] == [capsule_id]
    capsules.forget(capsule_id, confirm=capsule_id)
    assert not list((box.home / "keys").rglob(f"{capsule_id}.key"))


def test_a_damaged_list_of_replicas_stops_neither_save_nor_forget(box, capsules, replica):
    (box.store / "replicas.json").write_text("{")
    saved = capsules.save(ITEMS)
    assert "replicas.json is damaged" in saved.notes[0]
    assert capsules.verify(saved.id).ok
    assert "replicas.json is damaged" in capsules.forget(saved.id, confirm=saved.id).notes[0]
    assert not ciphertext(box)
    with pytest.raises(StoreError, match="damaged"):
        capsules.sync()


def test_a_replica_that_cannot_be_listed_fails_nothing(capsules, replica, monkeypatch):
    def iterdir(path, real=Path.iterdir):
        if path == replica:
            raise OSError(errno.ESTALE, "Stale file handle")
        return real(path)

    monkeypatch.setattr(Path, "iterdir", iterdir)
    capsule_id = capsules.save(ITEMS).id
    assert capsules.sync().failed == 1
    assert capsules.forget(capsule_id, confirm=capsule_id).forgotten


def test_a_replica_that_vanishes_during_a_save_is_not_made_again(capsules, replica, monkeypatch):
    def write(folder, capsule, real=folders.CapsuleFolder.write):
        if folder.path == replica:
            shutil.rmtree(replica)
        return real(folder, capsule)

    monkeypatch.setattr(folders.CapsuleFolder, "write", write)
    assert capsules.save(ITEMS).replication.failed == [str(replica)]
    assert not replica.exists()


def test_odd_files_among_the_capsules_do_no_harm(box, capsules, replica):
    capsule_id = capsules.save(ITEMS).id
    contexts = box.store / "contexts"
    for name in (".DS_Store", "0123456789ab", f".{capsule_id}.partial"):
        (contexts / name).write_text("x")
    (contexts / capsule_id).symlink_to((contexts / capsule_id).rename(box.home / "moved"))
    assert capsules.sync().failed == 0
    assert capsules.replicas()[0].missing == 0
    capsules.forget(capsule_id, confirm=capsule_id)
    assert not ciphertext(box)


@pytest.mark.parametrize("harm", [lambda folder: (folder / "manifest.json").unlink(), shutil.rmtree])
def test_a_sound_replica_without_its_key_is_not_called_damaged(box, capsules, replica, harm):
    capsule_id = capsules.save(ITEMS).id
    harm(box.store / "contexts" / capsule_id)
    shutil.rmtree(box.home / "keys")
    for act in (capsules.restore, capsules.verify):
        with pytest.raises(MissingKeyError):
            act(capsule_id)
