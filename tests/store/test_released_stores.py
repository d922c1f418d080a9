import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from forkmind import ForgottenError
from tests.support import ROOT, assistant, user
from tests.support.recording import Recorder
from tests.support.sandbox import Sandbox

pytestmark = pytest.mark.both_engines


STORES = ROOT / "tests/cases/stores"


def holds(new, old):
    """Later versions may add fields."""
    if isinstance(old, dict):
        return all(name in new and holds(new[name], value) for name, value in old.items())
    return len(new) == len(old) and all(map(holds, new, old)) if isinstance(old, list) else new == old


@pytest.mark.parametrize("version", sorted(path.name for path in STORES.iterdir()))
@pytest.mark.parametrize("source", ["store.zip", "export.jsonl"])
def test_what_a_release_wrote_opens_whole_and_can_be_continued(box, version, source):
    saved = STORES / version
    if source == "store.zip":
        box.env.pop("FORKMIND_DATABASE_URL", None)
        shutil.unpack_archive(saved / source, box.store)
    else:
        box.cli("import", saved / source)
    exports = (box.cli("export").stdout, (saved / "export.jsonl").read_bytes())
    assert holds(*([json.loads(line) for line in export.splitlines()] for export in exports))
    project = box.open()
    assert project.verify().ok
    [hit] = project.search("CONTINUE ME").items
    with Recorder(box) as record:
        assert record.chat(user("continue me"), assistant("go on"), user("now")).parent_id == hit.id


def test_every_kind_of_record_of_the_second_store_opens(tmp_path, upstream):
    """`beside.zip` has what lies outside a store: throwaway keys, a bundle, and a test with its recording."""
    with Sandbox(tmp_path, upstream.url) as box:
        shutil.unpack_archive(STORES / "2/store.zip", box.store)
        shutil.unpack_archive(STORES / "2/beside.zip", box.home)
        project = box.open()
        capsules, by_title = project.capsules, {one.title: one.id for one in project.capsules.list().capsules}
        assert capsules.messages(by_title["private"]).messages == [user("東京 " * 2000)]
        assert capsules.digest(by_title["public"]).source_node_ids == [project.node("kept").id]
        with pytest.raises(ForgottenError):
            capsules.save([user("gone")], "forgotten")
        bundle = json.loads((box.home / "bundle.json").read_text())
        assert capsules.import_bundle(bundle, "throwaway passphrase").id == by_title["private"]
        assert [one.reachable for one in capsules.replicas()] == [False]

        assert project.regressions.run().ok and project.trajectories.run().ok
        assert project.spaces.show("shop").checkpoints[-1].decisions == ["a", "b"]
        assert [project.sessions.context(name).mode for name in ("one", "two")] == ["MOUNTED", "HEAD"]
        assert project.search("was spooled").items and project.run("child").branch_of
        assert [one["path"] for one in box.json("live", "diff", "control", "child")["files"]] == ["plan.txt"]
        done = subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=box.home, env=box.env, capture_output=True)
        assert b"1 passed" in done.stdout


def test_the_third_stores_shingles_are_still_the_ones_that_search_asks_for_and_removal_deletes(tmp_path, upstream):
    with Sandbox(tmp_path, upstream.url) as box:
        shutil.unpack_archive(STORES / "3/store.zip", box.store)
        project = box.open()
        for phrase in ("the harbour light", "lighthouse", "line 1199 of many", "привет мир"):
            assert len(project.search(phrase).items) == 1
        project.prune(older_than="0s")
        with closing(sqlite3.connect(box.store / "history.db")) as raw:
            raw.execute("CREATE VIRTUAL TABLE temp.terms USING fts5vocab(main, shingles, row)")
            assert raw.execute("SELECT count(*) FROM temp.terms").fetchone() == (0,)
