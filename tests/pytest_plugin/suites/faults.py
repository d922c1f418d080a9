"""A user's suite that goes wrong in many ways once CHANGED is set."""

import contextlib
import datetime
import json
import os
import urllib.request

import httpx
import pytest

CHANGED = bool(os.environ.get("CHANGED"))
WORD = "goodbye" if CHANGED else "hello"
marked = pytest.mark.forkmind


def ask(text, base=None, role="user", **fields):
    """Swallows every error."""
    body = {"model": "m", "messages": [{"role": role, "content": text}], **fields}
    with contextlib.suppress(OSError):
        url = (base or os.environ["OPENAI_BASE_URL"]) + "/chat/completions"
        return urllib.request.urlopen(url, json.dumps(body).encode()).read()


@pytest.fixture
def asking():
    ask(WORD)
    yield
    ask(WORD + " again")


@pytest.fixture(scope="module")
def wide():
    if CHANGED:
        ask("once")


@marked
def test_swallowed():
    ask(WORD)


@marked
def test_skips_on_error():
    if not ask(WORD):
        pytest.skip("no provider")


@marked
def test_fixture(asking):
    pass


@marked
def test_wide_fixture(wide):
    pass


@marked
def test_repeats():
    for _ in range(1 + CHANGED):
        ask("same")


@marked
def test_fewer():
    for _ in range(2 - CHANGED):
        ask("same")


@marked(ignore="hello|goodbye")
class TestMasks:
    @marked(ignore_fields=["seed"])
    def test_masked(self):
        assert ask(f"say {WORD}", seed=len(WORD))


@marked
def test_date():
    assert ask(f"It is {datetime.date.today()}.", role="system")


@marked(ignore="(" if CHANGED else "x")
def test_bad_mask():
    pass


@marked(**{"ignored" if CHANGED else "ignore": "x"})
def test_bad_marker():
    pass


@marked
def test_direct():
    if CHANGED:
        ask("direct", os.environ["FORKMIND_OPENAI_UPSTREAM"] + "/v1")


@marked
def test_not_a_turn():
    httpx.get(os.environ["FORKMIND_OPENAI_UPSTREAM"] + "/v1/files")


@marked
def test_damaged():
    ask("hello")


@marked
@pytest.mark.skipif(not CHANGED, reason="written since")
def test_new():
    ask("new")


@marked
@pytest.mark.skip
def test_skipped():
    pass


@marked
def test_keeps_a_url(forkmind, request):
    request.config.kept = forkmind.openai_base_url


def test_straggler(request):
    assert not CHANGED or ask("late", request.config.kept) is None


def test_fixture_without_marker(request):
    if CHANGED:
        request.getfixturevalue("forkmind")


def test_unmarked():
    assert not {"OPENAI_BASE_URL", "OPENAI_API_KEY", "FORKMIND_PROXY"} & set(os.environ)


@pytest.mark.skipif(not os.environ.get("OPENAI_API_KEY"), reason="needs a key")
def test_live():
    pytest.fail("It ran without a key.")
