"""Damaged lists, odd files, failing disks, and one content under two ids."""

import errno
import json
import shutil
from pathlib import Path

import pytest

from forkmind import ForgottenError, MissingKeyError, StoreError
from forkmind.capsules import folders, lists
from tests.capsules.support import PASSPHRASE, npm_bundle, write_npm_capsule
from tests.support import assistant, encode, user
from tests.support.sandbox import Sandbox

ITEMS = [user("PIN 4821"), assistant("Noted.")]


@pytest.fixture
def replica(box, capsules):
    capsules.add_replica(box.home / "replica")
    return box.home / "replica"


def ciphertext(box):
    return [*box.store.rglob("*.enc"), *box.home.rglob("*.enc")]


@pytest.mark.parametrize("damage", [b"", b"\xff\xfe\xfd", b'{"forgotten": 7}'])
def test_damaged_tombstones_stop_nothing_and_revive_nothing(box, capsules, replica, damage):
    kept, gone = capsules.save(ITEMS).id, capsules.save([user("gone")]).id
    capsules.forget(gone, confirm=gone)
    for folder in (box.store, replica):
        (folder / "tombstones.json").write_bytes(damage)
    assert capsules.messages(kept).messages == ITEMS
    with pytest.raises(ForgottenError):
        capsules.save([user("gone")])
    assert capsules.sync().failed == 0
    for folder in (box.store, replica):
        assert json.loads((folder / "tombstones.json").read_text())["forgotten"] == [gone]


def test_a_cut_list_keeps_the_npm_tombstones_that_are_left_in_it(box, capsules):
    bundle = npm_bundle("old", ITEMS)
    box.store.mkdir()
    (box.store / "tombstones.json").write_text(f'{{"forgotten": ["{bundle["id"]}", "12')
    capsules.sync()
    with pytest.raises(ForgottenError):
        capsules.import_bundle(bundle, PASSPHRASE)


def test_a_newer_replica_keeps_its_list(capsules, replica):
    one, newer = capsules.save(ITEMS).id, '{"formatVersion": 2}'
    (replica / "tombstones.json").write_text(newer)
    assert capsules.forget(one, confirm=one).unreachable == [str(replica)]
    assert "newer" in capsules.sync().problems[0]
    assert (replica / "tombstones.json").read_text() == newer


def test_a_damaged_list_of_replicas_stops_neither_save_nor_forget(box, capsules, replica):
    (box.store / "replicas.json").write_text("{")
    saved = capsules.save(ITEMS)
    assert "replicas.json is damaged" in saved.notes[0]
    assert capsules.verify(saved.id).ok
    assert "replicas.json is damaged" in capsules.forget(saved.id, confirm=saved.id).notes[0]
    assert not ciphertext(box)
    with pytest.raises(StoreError, match="damaged"):
        capsules.sync()


def test_forget_removes_the_ciphertext_from_a_full_disk(box, capsules, replica, monkeypatch):
    def full(path, data):
        raise OSError(errno.ENOSPC, "No space left on device")

    one = capsules.save(ITEMS).id
    monkeypatch.setattr(lists, "replace_private", full)
    assert "No space" in capsules.forget(one, confirm=one).notes[0]
    assert not ciphertext(box)
    with pytest.raises(ForgottenError):
        capsules.save(ITEMS)


def test_a_replica_that_cannot_be_listed_fails_nothing(capsules, replica, monkeypatch):
    def iterdir(path, real=Path.iterdir):
        if path == replica:
            raise OSError(errno.ESTALE, "Stale file handle")
        return real(path)

    monkeypatch.setattr(Path, "iterdir", iterdir)
    one = capsules.save(ITEMS).id
    assert capsules.sync().failed == 1
    assert capsules.forget(one, confirm=one).forgotten


def test_a_replica_that_vanishes_during_a_save_is_not_made_again(capsules, replica, monkeypatch):
    def write(place, whole, real=folders.CapsuleFolder.write):
        if place.folder == replica:
            shutil.rmtree(replica)
        return real(place, whole)

    monkeypatch.setattr(folders.CapsuleFolder, "write", write)
    assert capsules.save(ITEMS).replication.failed == [str(replica)]
    assert not replica.exists()


def test_odd_files_among_the_capsules_do_no_harm(box, capsules, replica):
    one, contexts = capsules.save(ITEMS).id, box.store / "contexts"
    for name in (".DS_Store", "0123456789ab", f".{one}.partial"):
        (contexts / name).write_text("x")
    (contexts / one).symlink_to((contexts / one).rename(box.home / "moved"))
    assert (capsules.sync().failed, capsules.replicas()[0].missing) == (0, 0)
    capsules.forget(one, confirm=one)
    assert not ciphertext(box)


@pytest.mark.parametrize("harm", [lambda folder: (folder / "manifest.json").unlink(), shutil.rmtree])
def test_a_sound_replica_without_its_key_is_not_called_damaged(box, capsules, replica, harm):
    one = capsules.save(ITEMS).id
    harm(box.store / "contexts" / one)
    shutil.rmtree(box.home / "keys")
    for act in (capsules.restore, capsules.verify):
        with pytest.raises(MissingKeyError):
            act(one)


def test_forgetting_twice_spares_the_project_that_shares_the_replica(box, capsules, replica, tmp_path, upstream):
    one = capsules.save(ITEMS).id
    with Sandbox(tmp_path / "other", upstream.url) as other:
        other.env["FORKMIND_KEY_DIR"] = box.env["FORKMIND_KEY_DIR"]
        there = other.open().capsules
        there.import_bundle(capsules.export_bundle(one, PASSPHRASE), PASSPHRASE)
        capsules.forget(one, confirm=one)
        there.add_replica(replica)
        capsules.forget(one, confirm=one)
        assert there.messages(one).messages == ITEMS


def test_saving_what_was_imported_gives_that_capsule(capsules):
    one = capsules.import_bundle(npm_bundle("t", ITEMS), PASSPHRASE).id
    assert capsules.save(ITEMS, "t").id == one


def test_forget_names_a_capsule_with_the_same_content(capsules):
    own, imported = capsules.save(ITEMS, "t").id, capsules.import_bundle(npm_bundle("t", ITEMS), PASSPHRASE).id
    assert imported in capsules.forget(own, confirm=own).notes[0]


def test_a_capsule_forgotten_after_adoption_cannot_be_saved_again(box, capsules, replica):
    one = capsules.save(ITEMS).id
    shutil.rmtree(box.store)
    capsules.add_replica(replica)
    capsules.sync(adopt=True)
    capsules.forget(one, confirm=one)
    with pytest.raises(ForgottenError):
        capsules.save(ITEMS)


def test_an_npm_manifest_cannot_claim_another_capsule(box, capsules):
    one, old = capsules.save(ITEMS).id, write_npm_capsule(box, "old", [user("old")])
    path = box.store / "contexts" / old / "manifest.json"
    path.write_text(json.dumps({**json.loads(path.read_text()), "aliases": [one]}))
    capsules.forget(old, confirm=old)
    assert capsules.messages(one).messages == ITEMS


def test_restored_items_are_saved_without_their_labels(capsules):
    items = [*ITEMS, user("long " * 4000)]
    restored = capsules.restore(capsules.save(items, "t").id)
    assert capsules.save(restored.items, "t").id == restored.id
    assert capsules.messages(capsules.save(restored.items, "again").id).messages == items


def test_a_saved_anthropic_request_keeps_its_system_prompt_apart(box, capsules):
    box.cli("context", "save", stdin=encode({"system": "Be brief.", "messages": ITEMS}))
    ready = capsules.messages(capsules.list().capsules[0].id)
    assert (ready.system, ready.messages) == ("Be brief.", ITEMS)


def test_a_changed_role_is_named(capsules):
    assert "model" in capsules.messages(capsules.save([{"role": "model", "content": "hi"}]).id).notes[0]


def test_an_item_of_no_known_shape_is_shown_as_its_json(box, capsules):
    one = capsules.save([{"type": "user", "message": {"content": "PIN 4821"}}, user({"pin": "PIN 7"})]).id
    out = box.cli("context", "show", one).out
    assert "PIN 4821" in out and "PIN 7" in out


def test_a_cut_bundle_is_named_before_the_passphrase_is_asked_for(box):
    (box.dir / "b.json").write_text('{"format": ')
    assert "b.json is not JSON" in box.cli("context", "import", "b.json", code=2).err
