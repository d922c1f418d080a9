"""The stores that export and import are tried on."""

import gzip
import shutil

import pytest

from tests.support import assistant, cases, encode, user
from tests.support.recording import Recorder
from tests.support.sandbox import CHAT, Sandbox
from tests.support.upstream import Upstream, completion


@pytest.fixture
def other(tmp_path, upstream):
    with Sandbox(tmp_path / "other", upstream.url) as sandbox:
        yield sandbox


@pytest.fixture(scope="session")
def _full_store(tmp_path_factory):
    with Upstream() as upstream, Sandbox(tmp_path_factory.mktemp("full"), upstream.url) as box:
        _record_everything(box)
        box.open().tag("good")
    return box.store


@pytest.fixture
def full(box, _full_store):
    """A store with one of everything, in a copy of the test's own."""
    shutil.copytree(_full_store, box.store, dirs_exist_ok=True)
    return box.open()


def _record_everything(box):
    with Recorder(box, "run1") as record:
        for name, case in cases("wire").items():
            record.call(case["path"], {**case["request"], "user": name}, case["body"].encode(), case["status"])
        record.chat(user("flip"), reply="heads")
        record.chat(user("flip"), reply="tails")
        record.chat(user("flip"), assistant("heads"), user("again \u2028 \0"))
        record.call(CHAT, b'{ "t":1.0, "e":1e2, "messages":["\\ud83d"]}', b"\xff\xfe", 500)
        record.call(CHAT, b"\x80 not json", gzip.compress(encode(completion())), headers=[("content-encoding", "gzip")])
