"""Where the server listens, and which hosts and pages it lets in."""

import pytest

from tests.support import eventually, user


def test_a_port_in_use_is_explained(box):
    assert "--port" in box.cli("start", "--port", box.start().port, code=1).err


def test_binding_off_loopback_warns(box):
    box.start("--host", "0.0.0.0")
    eventually(lambda: "nothing is encrypted" in box.log)
    assert box.http("GET", "/health", headers={"host": "192.0.2.1:4500"}).status == 200
    assert box.http("GET", "/health", headers={"host": "rebound.example"}).status == 403


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"host": "localhost:4500", "origin": "http://localhost:4500"}, 200),
        ({"host": "[::1]:4500"}, 200),
        ({"host": "localhost.example"}, 403),
        ({"host": "192.0.2.1"}, 403),
        ({"origin": "https://other.example"}, 403),
        ({"origin": "null"}, 403),
        ({"host": "localhost:4500", "origin": "http://localhost:3000"}, 403),
    ],
)
def test_foreign_hosts_and_origins_are_refused(served, headers, status):
    assert served.chat(user("a"), headers=headers).status == status
    assert served.http("GET", "/api/graph", None, headers).status == status
    assert len(served.upstream.seen) == (1 if status == 200 else 0)
