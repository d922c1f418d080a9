"""Capsules, bundles and tombstones that npm ForkMind wrote."""

import json

import pytest

from forkmind import ForgottenError
from tests.capsules.support import PASSPHRASE, npm_bundle, write_npm_capsule
from tests.support import assistant, user

ITEMS = [user("PIN 4821"), assistant("Noted.")]


def test_an_npm_capsule_opens_upgrades_and_is_forgotten_with_a_warning(box, capsules, replicas):
    old = write_npm_capsule(box, "old", [*ITEMS, {"role": "file", "content": "x"}])
    next((box.home / "keys").glob("*.key")).rename(box.home / "keys" / "0123456789ab.key")  # As after a move.
    assert capsules.sync().copied == 2
    assert capsules.messages(old).messages == [*ITEMS, user("x")]
    new = capsules.upgrade().upgraded[old]
    assert capsules.restore(old).id == new
    assert capsules.restore(old).items[2]["role"] == "file"
    assert not [folder for folder in (box.store / "contexts", *replicas) if (folder / old).exists()]
    assert "can still be read" in capsules.forget(old, confirm=old).notes[0]
    for capsule_id in (old, new):
        with pytest.raises(ForgottenError):
            capsules.restore(capsule_id)


def test_an_npm_tombstone_holds(box, capsules):
    bundle = npm_bundle("old", ITEMS)
    box.store.mkdir()
    (box.store / "tombstones.json").write_text(json.dumps({"forgotten": [bundle["id"]]}))
    for act in (lambda: capsules.save(ITEMS, "old"), lambda: capsules.import_bundle(bundle, PASSPHRASE)):
        with pytest.raises(ForgottenError):
            act()


def test_a_cut_list_keeps_the_npm_tombstones_that_are_left_in_it(box, capsules):
    bundle = npm_bundle("old", ITEMS)
    box.store.mkdir()
    (box.store / "tombstones.json").write_text(f'{{"forgotten": ["{bundle["id"]}", "12')
    capsules.sync()
    with pytest.raises(ForgottenError):
        capsules.import_bundle(bundle, PASSPHRASE)


def test_an_npm_bundle_keeps_its_id_through_another_export(capsules, elsewhere):
    bundle = npm_bundle("old", ITEMS)
    there = elsewhere.open().capsules
    capsule_id = capsules.import_bundle(bundle, PASSPHRASE).id
    assert (
        there.import_bundle(capsules.export_bundle(capsule_id, PASSPHRASE), PASSPHRASE).id == capsule_id == bundle["id"]
    )
    assert there.messages(capsule_id).messages == ITEMS
    assert "can still be read" in there.forget(capsule_id, confirm=capsule_id).notes[0]


def test_an_npm_manifest_cannot_claim_another_capsule(box, capsules):
    capsule_id = capsules.save(ITEMS).id
    old = write_npm_capsule(box, "old", [user("old")])
    path = box.store / "contexts" / old / "manifest.json"
    path.write_text(json.dumps({**json.loads(path.read_text()), "aliases": [capsule_id]}))
    capsules.forget(old, confirm=old)
    assert capsules.messages(capsule_id).messages == ITEMS
