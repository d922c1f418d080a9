"""`forkmind share`: its question, its output file, its passphrase and its routes."""

import io

import pytest

from forkmind.capsules import sealed_files
from forkmind.errors import InputError
from tests.support import user
from tests.support.recording import Recorder
from tests.support.run_data import add_whole_run, run_data_of

PASSPHRASE = "correct horse"


@pytest.fixture
def one(box):
    add_whole_run(box, "one")
    return box


def test_it_lists_and_writes_only_once_confirmed(one):
    refused = one.cli("share", "one", "--out", "new/bug.forkmind", code=2)
    assert "3 files" in refused.err
    assert "--yes" in refused.err
    assert not (one.dir / "new").exists()

    shared = one.json("share", "one", "--out", "new/bug.forkmind", "--yes")
    assert shared["sizeBytes"] == (one.dir / "new/bug.forkmind").stat().st_size


def test_only_an_earlier_share_is_replaced(one):
    add_whole_run(one, "two")
    project = one.open()
    (one.dir / "notes.txt").write_text("Mine.")
    project.export_to(one.dir / "all.forkmind")
    for name in ("notes.txt", "all.forkmind", "."):
        with pytest.raises(InputError, match=r"left alone|not a file"):
            project.share("one", one.dir / name)
    assert (one.dir / "notes.txt").read_text() == "Mine."

    project.share("one", one.dir / "bug.forkmind")
    assert project.share("two", one.dir / "bug.forkmind").run == "two"


@pytest.mark.parametrize("passphrase", ["short", "", "--no-files"])
def test_an_unusable_passphrase_writes_nothing(one, passphrase):
    one.cli("share", "one", "--out", "bug.forkmind", "--yes", "--passphrase", passphrase, code=2)
    assert not (one.dir / "bug.forkmind").exists()


def test_an_encrypted_share_needs_its_passphrase(one, receiver):
    path = one.dir / "bug.forkmind"
    one.cli("share", "one", "--out", path, "--yes", "--passphrase", "-", stdin=PASSPHRASE.encode())
    with pytest.raises(InputError, match="is encrypted"):
        receiver.open().import_from(path)
    receiver.cli("import", "--passphrase", PASSPHRASE, stdin=path.read_bytes())
    assert run_data_of(receiver, "one") == run_data_of(one, "one")


def test_a_sealed_file_that_was_cut_or_reordered_is_refused(monkeypatch):
    monkeypatch.setattr(sealed_files, "_key_for", lambda passphrase, salt: passphrase.ljust(32).encode())
    plain = b"a" * (1 << 20) + b"b" * (1 << 20)
    out = io.BytesIO()
    with sealed_files.sealing(out, PASSPHRASE) as stream:
        stream.write(plain)

    def opened(data, passphrase=PASSPHRASE):
        with sealed_files.unsealed(io.BytesIO(data), passphrase, "it") as unsealed:
            return unsealed.read()

    sealed = out.getvalue()
    blob = (1 << 20) + 28
    head, first, second, last = sealed[:36], sealed[36 : 36 + blob], sealed[36 + blob : -28], sealed[-28:]
    assert opened(sealed) == plain
    for damaged in (head + first + second, head + second + first + last, head + first + last, sealed + b"x", head[:20]):
        with pytest.raises(InputError, match=r"changed|cut short"):
            opened(damaged)
    with pytest.raises(InputError, match="passphrase is wrong"):
        opened(sealed, "another one")


def test_the_routes_give_the_list_and_the_file(served, receiver):
    with Recorder(served, "routed", name='a "b"') as recorder:
        recorder.chat(user("password: hunter22again"))
    assert served.get("/api/share?run=routed")["secretCount"] == 1

    download = served.http("GET", "/api/share/file?run=routed&redact=true")
    assert download.headers["content-disposition"] == 'attachment; filename="a-b.forkmind"'
    receiver.cli("import", stdin=download.body)
    assert "password: [redacted]" in receiver.cli("show", "routed:1").out
    assert served.http("GET", "/api/share/file?run=none").status == 404
