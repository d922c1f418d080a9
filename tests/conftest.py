"""Settings for the whole suite, and the fixtures that nearly every test uses."""

import gc
import os
import signal
from contextlib import nullcontext

import pytest
from hypothesis import settings

from tests.support.postgres import Postgres
from tests.support.quick import skipping_programs
from tests.support.sandbox import Sandbox
from tests.support.upstream import Upstream

pytest_plugins = ["tests.support.fixtures"]

gc.set_threshold(100_000)  # The SDKs make a large heap, which is slow to visit.

# A background job, or nohup, ignores these, and the programs that tests start would inherit that. A handler is not
# inherited.
for _number in (signal.SIGINT, signal.SIGHUP, signal.SIGQUIT):
    if signal.getsignal(_number) == signal.SIG_IGN:
        signal.signal(_number, lambda *_: None)


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="Skip tests that start a program, and try fewer examples.")


def pytest_configure(config):
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"  # botocore reads this process's environment, and no sandbox's.
    examples = 20 if config.getoption("quick") else 120
    settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=examples)
    settings.load_profile("seeded")


def pytest_collection_finish():
    gc.freeze()  # What is imported by now lives on, so the collector need not visit it again.


def pytest_sessionfinish():
    gc.freeze()  # pytest's own last collection would take seconds.


@pytest.fixture(scope="session", autouse=True)
def _quick(pytestconfig):
    with skipping_programs() if pytestconfig.getoption("quick") else nullcontext():
        yield


@pytest.fixture
def upstream():
    """The scripted provider. It answers "OK" until a test sets `upstream.script`."""
    with Upstream() as server:
        yield server


def pytest_generate_tests(metafunc):
    if metafunc.definition.get_closest_marker("both_engines") and "engine" in metafunc.fixturenames:
        metafunc.parametrize("engine", ["sqlite", "postgres"])


@pytest.fixture
def engine():
    """The database under `box`. The marker `both_engines` adds PostgreSQL."""
    return "sqlite"


@pytest.fixture(scope="session")
def postgres():
    with Postgres("-F") as server:
        yield server


@pytest.fixture
def box(tmp_path, upstream, engine, request):
    """An empty project whose default providers are the scripted upstream."""
    with Sandbox(tmp_path, upstream.url) as sandbox:
        if engine == "postgres":
            sandbox.env["FORKMIND_DATABASE_URL"] = request.getfixturevalue("postgres").emptied_database()
        yield sandbox


@pytest.fixture(scope="module")
def _shared(tmp_path_factory):
    with Upstream() as server, Sandbox(tmp_path_factory.mktemp("shared"), server.url) as sandbox:
        sandbox.upstream = server
        yield sandbox.start(shared=True)


@pytest.fixture
def served(_shared):
    """A running server that a module's tests share. Its upstream is `served.upstream`."""
    _shared.upstream.reset()
    return _shared
