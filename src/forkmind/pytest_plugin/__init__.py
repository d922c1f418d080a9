"""The pytest plugin: run a test behind a private proxy, and answer it from a recording.

pytest loads this in every suite of the environment, so it imports the rest only once a test is marked.
"""

import os
from collections.abc import Generator
from contextlib import suppress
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
    """A client that a marked module makes at import needs some key, even offline."""
    source = _source_of(collector)
    if b"mark.forkmind" not in source or collector.config.getoption("forkmind_record"):
        return (yield)
    from forkmind.capture.launch.environment import placeholder_keys
    from forkmind.capture.launch.inprocess import environment

    # A module that skips its live tests when a key is missing must find that it is.
    keys = placeholder_keys(os.environ).items()
    with environment({name: key for name, key in keys if not (b"skip" in source and name.encode() in source)}):
        return (yield)


def _source_of(collector: pytest.Collector) -> bytes:
    with suppress(OSError):
        return collector.path.read_bytes() if isinstance(collector, pytest.Module) else b""
    return b""


@pytest.hookimpl(tryfirst=True)
def pytest_collection_finish(session: pytest.Session) -> None:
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

    return Calls(*current)
