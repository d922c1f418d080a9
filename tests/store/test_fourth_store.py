"""The records that came with schema 0006 still open: whole runs, blame, suites, offloading, users and shared files.

`4/beside.zip` has what lies outside the store: throwaway keys, a throwaway token, and packed files.
"""

import shutil

import pytest

from tests.store.test_released_stores import STORES, holds, records_in, select
from tests.support.sandbox import Sandbox

CAUSE = "These notes are spare."


@pytest.fixture
def empty(tmp_path, upstream):
    with Sandbox(tmp_path, upstream.url) as box:
        shutil.unpack_archive(STORES / "4/beside.zip", box.home)
        yield box


@pytest.fixture
def used(empty):
    shutil.unpack_archive(STORES / "4/store.zip", empty.store)
    return empty


def test_a_whole_run_is_rerun_from_its_files_input_and_other_calls(used):
    done = used.cli("rerun", "tidy", "--offline", "--restore-all")
    assert done.out == "Tidied.\n"


def test_the_records_beside_the_calls_open(used):
    project = used.open()
    [report] = project.blame_reports("tidy:2")
    assert report.causes[0].text.strip() == CAUSE
    assert project.run("theirs").received
    assert project.node("chats:1").meta.reconstructed.source == "plain"

    [capsule] = project.capsules.list().capsules
    assert "2 sold. 2 sold." in str(project.capsules.messages(capsule.id).messages)
    assert project.offload_savings("long").batches == 1

    [past] = project.suites.past_results("shop")
    assert past.variants[0].passed == 1
    [pin] = project.trajectories.list().items
    assert "at most 5 steps" in pin.checks
    assert "run" in select(used, "SELECT kind FROM removals")


def test_a_named_token_still_works_and_its_calls_keep_their_author(used):
    used.env["FORKMIND_TOKEN"] = "the-servers-own"
    token = (used.home / "token.txt").read_text().strip()
    reply = used.start().http("GET", "/api/stats?author=ada", headers={"x-forkmind-token": token})
    assert reply.json["totals"]["attempts"] == 4


@pytest.mark.parametrize(("name", "passphrase"), [("tidy.forkmind", None), ("sealed.forkmind", "throwaway passphrase")])
def test_a_shared_file_opens(empty, name, passphrase):
    project = empty.open()
    assert project.import_from(empty.home / name, passphrase=passphrase).workspaces == 1
    [report] = project.blame_reports("tidy:2")
    assert report.causes[0].text.strip() == CAUSE


def test_a_packed_export_holds_what_the_plain_one_does(empty):
    empty.cli("import", empty.home / "history.forkmind", "--trust")
    assert holds(records_in(empty.cli("export").stdout), records_in((STORES / "4/export.jsonl").read_bytes()))
