"""Exporting a capsule as a bundle, and importing it."""

import json
import shutil

import pytest

from forkmind import ForgottenError, InputError
from tests.capsules.support import PASSPHRASE, npm_bundle
from tests.support import assistant, user

ITEMS = [user("PIN 4821"), assistant("Noted.")]


def test_a_bundle_keeps_its_id_and_its_privacy(capsules, elsewhere, cheap_scrypt):
    capsule_id = capsules.save(ITEMS, "secret title").id
    there = elsewhere.open().capsules
    bundle = capsules.export_bundle(capsule_id, PASSPHRASE)
    assert "secret title" not in json.dumps(bundle)
    assert bundle["kdf"]["N"] >= 32768
    for wrong, passphrase in (
        (bundle, "not the one"),
        ({**bundle, "kdf": {**bundle["kdf"], "N": 1 << 30}}, PASSPHRASE),
    ):
        with pytest.raises(InputError):
            there.import_bundle(wrong, passphrase)
    assert not elsewhere.store.exists()
    assert [there.import_bundle(bundle, PASSPHRASE).id for _ in range(2)] == [capsule_id, capsule_id]
    assert there.messages(capsule_id).messages == ITEMS
    there.forget(capsule_id, confirm=capsule_id)
    with pytest.raises(ForgottenError):
        there.save(ITEMS, "secret title")


def test_a_bundle_restores_a_capsule_whose_key_was_lost(box, capsules):
    capsule_id = capsules.save(ITEMS).id
    box.cli("context", "export", capsule_id, "-o", "b.json", stdin=PASSPHRASE.encode())
    shutil.rmtree(box.home / "keys")
    assert "new one" in box.cli("context", "import", "b.json", "-p", PASSPHRASE).err
    assert capsules.messages(capsule_id).messages == ITEMS


def test_saving_what_was_imported_gives_that_capsule(capsules):
    capsule_id = capsules.import_bundle(npm_bundle("t", ITEMS), PASSPHRASE).id
    assert capsules.save(ITEMS, "t").id == capsule_id


def test_a_cut_bundle_is_named_before_the_passphrase_is_asked_for(box):
    (box.dir / "b.json").write_text('{"format": ')
    assert "b.json is not JSON" in box.cli("context", "import", "b.json", code=2).err
