"""A team's server that a module's tests share, and its users' own projects."""

import itertools
from contextlib import ExitStack

import pytest

from tests.support.sandbox import Sandbox
from tests.support.upstream import Upstream
from tests.support.users import SERVERS_TOKEN, new_token

_ROLES = {"ann": "member", "bob": "member", "vic": "viewer", "ada": "admin"}


@pytest.fixture(scope="module")
def _servers(tmp_path_factory, request):
    """Returns the running server on an engine, which it starts when first asked."""
    started = {}
    with ExitStack() as stack:

        def server_on(engine):
            if engine not in started:
                upstream = stack.enter_context(Upstream())
                server = stack.enter_context(Sandbox(tmp_path_factory.mktemp("team"), upstream.url))
                server.env["FORKMIND_TOKEN"] = SERVERS_TOKEN
                if engine == "postgres":
                    server.env["FORKMIND_DATABASE_URL"] = request.getfixturevalue("postgres").new_database()
                server.tokens = {name: new_token(server, name, role) for name, role in _ROLES.items()}
                server.project = server.open()
                started[engine] = server.start(shared=True)
            return started[engine]

        yield server_on


@pytest.fixture
def team(_servers, engine):
    return _servers(engine)


@pytest.fixture
def machine_of(team, tmp_path, upstream):
    """Returns a new, empty project whose environment has a user's token for the team's server."""
    numbers = itertools.count()
    with ExitStack() as stack:

        def machine(name):
            box = stack.enter_context(Sandbox(tmp_path / f"{name}{next(numbers)}", upstream.url))
            box.env |= {"FORKMIND_PROXY": team.url, "FORKMIND_TOKEN": team.tokens[name]}
            box.project = box.open()
            return box

        yield machine
