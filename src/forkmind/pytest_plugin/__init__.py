"""The pytest plugin: run a test behind a private proxy, and answer it from a recording.

pytest loads this in every suite of the environment, so it imports the rest only once a test is marked.
"""

import os
from collections.abc import Generator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from forkmind.pytest_plugin.calls import Calls

_RUNNER = "forkmind-runner"


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("forkmind").addoption(
        "--forkmind-record",
        action="store_true",
        help="Let tests marked `forkmind` call their providers, and record the answers beside them.",
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "forkmind(ignore=(), ignore_fields=()): answer this test's model calls from its recording."
    )


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(
    collector: pytest.Collector,
) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
    """Set placeholder keys while a marked module is imported, since a client made then needs one, even offline."""
    source = _source_of(collector)
    if b"mark.forkmind" not in source or collector.config.getoption("forkmind_record"):
        return (yield)
    from forkmind.capture.launch.inprocess import temporary_variables
    from forkmind.providers.sdks import GEMINI_SDK, placeholder_keys

    keys = placeholder_keys(os.environ)
    if b"genai" in source:
        keys |= placeholder_keys(os.environ, [GEMINI_SDK])
    if b"skip" in source:  # A module that skips its live tests when a key is missing must find that it is.
        keys = {name: key for name, key in keys.items() if name.encode() not in source}
    with temporary_variables(keys):
        return (yield)


def _source_of(collector: pytest.Collector) -> bytes:
    if not isinstance(collector, pytest.Module):
        return b""
    try:
        return collector.path.read_bytes()
    except OSError:
        return b""


@pytest.hookimpl(tryfirst=True)
def pytest_collection_finish(session: pytest.Session) -> None:
    """Register the other hooks, if any test is marked."""
    plugins = session.config.pluginmanager
    if not plugins.has_plugin(_RUNNER) and any(item.get_closest_marker("forkmind") for item in session.items):
        from forkmind.pytest_plugin.runner import Runner

        plugins.register(Runner(session.config), _RUNNER)


@pytest.fixture(name="forkmind")
def forkmind_fixture(request: pytest.FixtureRequest) -> "Calls":
    """The model calls that this test has made, with assertions on their tools."""
    runner = request.config.pluginmanager.get_plugin(_RUNNER)
    current = runner.current() if runner else None
    if current is None:
        pytest.fail("The `forkmind` fixture needs the marker. Add @pytest.mark.forkmind to this test.", pytrace=False)
    from forkmind.pytest_plugin.calls import Calls

    test, proxy_url = current
    return Calls(test, proxy_url)
