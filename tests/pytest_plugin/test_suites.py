"""The pytest plugin, on suites such as users write."""

import datetime
import re
import shutil
from pathlib import Path

import pytest

from tests.pytest_plugin.support import as_mock, calls_of, recordings, run_pytest
from tests.support import ROOT
from tests.support.sandbox import Sandbox, refusing_port
from tests.support.upstream import Answer, Upstream

SUITES = Path(__file__).with_name("suites")
KEY = "sk-test-0123456789abcdef"
ASYNC = ("pytest_asyncio.plugin", "anyio.pytest_plugin")
RECORD = "--forkmind-record"


def test_a_suite_on_the_sdks_replays_in_a_clone_with_no_key(box, upstream, tmp_path):
    shutil.copy(SUITES / "sdks.py", box.dir / "test_sdks.py")
    example = re.search(r"^```py\n(.*?)^```", (ROOT / "docs/pytest.md").read_text(), re.M | re.S)[1]
    (box.dir / "test_docs.py").write_text(example)
    keys = {"OPENAI_API_KEY": KEY, "ANTHROPIC_API_KEY": KEY}
    recorded = run_pytest(box, RECORD, plugins=ASYNC, UPSTREAM=upstream.url, **keys)
    files = recordings(box)
    assert len(files) == 13
    assert len(recorded.passed) == 13
    assert sum(len(calls_of(data)) for data in files.values()) == len(upstream.seen)
    assert "/openai/deployments/m/chat/completions?api-version=2024-10-21" in [seen.path for seen in upstream.seen]
    for private in (KEY, str(tmp_path), "127.0.0.1"):
        assert [name for name, data in files.items() if private.encode() in data] == []
    assert not box.store.exists()
    assert not list(box.home.glob("forkmind-pytest-*"))

    upstream.reset()
    with Sandbox(tmp_path / "elsewhere", upstream.url) as clone:
        shutil.copytree(box.dir, clone.dir, dirs_exist_ok=True, ignore=shutil.ignore_patterns("__pycache__"))
        # Each worker is a new Python, in which nothing is imported yet.
        replayed = run_pytest(clone, "-n2", plugins=(*ASYNC, "xdist.plugin"), UPSTREAM=upstream.url)
        assert replayed.passed == recorded.passed
        assert "did not make" not in replayed.out
        assert upstream.seen == []
        assert recordings(clone) == files
        assert not clone.store.exists()


@pytest.fixture(scope="module")
def faults(tmp_path_factory):
    with Upstream(as_mock) as upstream, Sandbox(tmp_path_factory.mktemp("faults"), upstream.url) as box:
        shutil.copy(SUITES / "faults.py", box.dir / "test_faults.py")
        assert "GET /files is not recorded, and will fail offline" in run_pytest(box, RECORD).out
        upstream.reset()
        folder = box.dir / "recordings/test_faults"
        damaged = folder / "test_damaged.json"
        dated = folder / "test_date.json"
        damaged.write_text(damaged.read_text().replace('"chat"', "7"))
        dated.write_text(dated.read_text().replace(str(datetime.date.today()), "2020-02-02"))
        ran = run_pytest(box, code=1, CHANGED="1")
        assert upstream.seen == []
        return ran


@pytest.mark.parametrize(
    ("test", "cause"),
    [
        ("test_swallowed", 'recorded step 1 at messages.*\n  old: "hello"\n  new: "goodbye"'),
        ("test_swallowed", "pytest --forkmind-record test_faults.py::test_swallowed"),
        ("test_skips_on_error", "differs"),
        ("test_fixture", '(?s)"goodbye".*"goodbye again"'),
        ("test_wide_fixture", "module-scoped fixture `wide` calls a model"),
        ("test_repeats", "Step 2 repeats recorded step 1"),
        ("test_bad_mask", "not a regular expression"),
        ("test_bad_marker", "takes only `ignore=`"),
        ("test_direct", "tried to reach the provider at 127.0.0.1"),
        ("test_not_a_turn", "GET /files is not among the calls that ForkMind records"),
        ("test_damaged", r"test_damaged.json is damaged.*calls\[0\].dialect"),
        ("test_new", "no recording at .*test_new.json\n.*--forkmind-record test_faults.py::test_new"),
        ("test_fixture_without_marker", "needs the marker"),
    ],
)
def test_an_offline_test_fails_with_the_cause(faults, test, cause):
    assert re.search(cause, faults.failed[test]), faults.failed[test]


def test_masked_shorter_and_unmarked_tests_pass(faults):
    assert faults.passed == {f"test_{n}" for n in ("masked", "date", "fewer", "keeps_a_url", "straggler", "unmarked")}
    assert "did not make 1 of the calls" in faults.out
    assert not {"test_skipped", "test_live"} & set(faults.failed)


ENDINGS = """
import os, pytest
from test_faults import ask

@pytest.mark.forkmind
@pytest.mark.parametrize("ending", ["same", "fail", "skip", "teardown", "refused", "unreachable", "crash"])
def test_it(ending, request):
    bad = os.environ.get("BAD") and ending != "same" and ending
    ask(bad or "good", bad == "unreachable" and os.environ["FORKMIND_PROXY"] + "/p/down")
    assert bad != "fail"
    if bad == "skip":
        pytest.skip()
    if bad == "teardown":
        request.addfinalizer(lambda: 1 / 0)
    if bad == "crash":
        os._exit(9)
"""


def test_recording_again_changes_no_byte_and_a_bad_ending_keeps_the_file(box, upstream):
    shutil.copy(SUITES / "faults.py", box.dir / "test_faults.py")
    (box.dir / "test_endings.py").write_text(ENDINGS)
    run_pytest(box, RECORD, "test_endings.py")
    good = recordings(box)
    (box.dir / "recordings/test_endings/test_it-same.json").write_text("damaged")
    upstream.script = lambda seen: Answer([b'{"error": "bad key"}'], 401) if b"refused" in seen.body else as_mock(seen)
    with refusing_port() as port:
        box.configure_user(f'[providers.down]\nurl = "http://127.0.0.1:{port}"')
        ran = run_pytest(box, RECORD, "-v", "test_endings.py", code=9, BAD="1")
    assert "[refused] ERROR" in ran.out
    assert "[unreachable] ERROR" in ran.out
    assert len(good) == 7
    assert recordings(box) == good


def test_bad_settings_stop_a_marked_test_before_its_fixtures(box, upstream):
    shutil.copy(SUITES / "faults.py", box.dir / "test_faults.py")
    box.configure_project("[rerun]\nignore = 7")
    ran = run_pytest(box, "test_faults.py::test_fixture", "test_faults.py::test_unmarked", code=1)
    assert "config.toml is not valid" in ran.failed["test_fixture"]
    assert ran.passed == {"test_unmarked"}


def test_an_unrelated_suite_imports_nearly_nothing(box):
    (box.dir / "test_other.py").write_text(
        "import sys\n"
        "def test_it():\n"
        "    heavy = ('forkmind', 'msgspec', 'sqlalchemy', 'uvicorn', 'aiohttp', 'httpx')\n"
        "    found = {name for name in sys.modules if name.startswith(heavy)}\n"
        "    assert found <= {'forkmind', 'forkmind._version', 'forkmind.errors', 'forkmind.pytest_plugin'}\n"
    )
    assert run_pytest(box, installed=True).passed == {"test_it"}
