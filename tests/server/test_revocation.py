"""A revoked token ends on every server of a database, also where it is in use."""

import http.client
import queue
from contextlib import ExitStack, closing

import pytest

from tests.support import eventually, user
from tests.support.misled import record_misled_run
from tests.support.sandbox import CHAT, Sandbox
from tests.support.upstream import SSE, Answer, delta, says
from tests.support.users import SERVERS_TOKEN, as_user, new_token, signed_in


@pytest.mark.both_engines
def test_revoking_ends_requests_cookies_and_streams_on_two_servers(box, upstream, tmp_path):
    hang_ups = []

    def endless(seen):
        yield delta("first ")
        hang_ups.append(seen.wait_for_hang_up())

    box.env["FORKMIND_TOKEN"] = SERVERS_TOKEN
    token = new_token(box, "ada", "member")
    bob = as_user(new_token(box, "bob", "viewer"))
    with Sandbox(tmp_path / "second", upstream.url) as second, ExitStack() as connections:
        second.env |= {name: box.env[name] for name in box.env if name.startswith("FORKMIND_")}
        servers = [box.start(), second.start("--workers", "2")]
        cookie = signed_in(box, token)
        upstream.script = lambda seen: Answer(endless(seen), headers=SSE)
        streams = []
        for server in servers:
            for request in (
                ("GET", "/api/stream", None, as_user(token)),
                ("GET", "/api/ui/pulse", None, cookie),
                ("POST", f"/t/{token}{CHAT}", {"model": "m", "messages": [user(server.url)], "stream": True}),
            ):
                streams.append(connections.enter_context(closing(server.send(*request))).getresponse())
        assert {stream.status for stream in streams} == {200}

        box.cli("token", "revoke", "ada")
        for stream in streams:
            with pytest.raises((http.client.IncompleteRead, ConnectionError)):
                stream.read()
        eventually(lambda: hang_ups == [True, True])
        for server in servers:
            for headers in (as_user(token), cookie):
                eventually(lambda s=server, h=headers: s.http("GET", "/api/ui/signed-in", None, h).status == 401)
        eventually(lambda: len(box.http("GET", "/api/nodes?state=incomplete", None, bob).json["items"]) == 2)
        for server in servers:
            server.stop()


def test_revoking_cancels_the_work_that_would_outlast_its_request(box, upstream):
    hang_ups = queue.Queue()

    def endless(seen):
        yield delta("first ")
        hang_ups.put(seen.wait_for_hang_up())

    ref = record_misled_run(box)
    project = box.open()
    project.regressions.pin(ref, "shop/refund")
    project.sessions.create("design")
    box.env["FORKMIND_TOKEN"] = SERVERS_TOKEN
    ada = as_user(new_token(box, "ada", "member"))
    bob = as_user(new_token(box, "bob", "member"))
    upstream.reset(lambda seen: Answer(endless(seen), headers=SSE))
    work = {
        "/api/blame/jobs": {"ref": ref, "options": {"tool": ["refund"], "jobs": 1}},
        "/api/ui/suite/job?suite=shop": {},
        "/api/ui/tests/run/case": {"only": ["shop/refund"]},
        "/api/regressions/run": {},
        "/api/sessions/design/chat": {"message": "hi", "provider": "openai", "model": "m"},
    }
    box.start()
    with ExitStack() as connections:
        for path, body in work.items():
            connections.enter_context(closing(box.send("POST", path, body, ada)))
        connections.enter_context(closing(box.send("POST", "/api/fork", {"ref": ref}, bob)))
        eventually(lambda: len(upstream.seen) == len(work) + 1)
        box.http("DELETE", "/api/tokens/ada", None, as_user(SERVERS_TOKEN))
        assert [hang_ups.get(timeout=30) for _ in work] == [True] * len(work)
        eventually(lambda: box.http("GET", "/api/ui/suite/job?suite=shop", None, bob).json["state"] == "cancelled")
        eventually(lambda: box.http("GET", "/api/blame/jobs", None, bob).json[0]["state"] == "cancelled")
        assert hang_ups.empty()  # The other user's call goes on.
        assert len(upstream.seen) == len(work) + 1
    box.stop()


@pytest.mark.parametrize("engine", ["postgres"])
def test_known_users_calls_are_relayed_while_the_database_is_down(box, upstream, postgres):
    box.env["FORKMIND_TOKEN"] = SERVERS_TOKEN
    ci = as_user(new_token(box, "ci", "recorder"))
    gone = as_user(new_token(box, "gone", "recorder"))
    box.cli("token", "revoke", "gone")
    upstream.script = says("Paris")
    assert box.start().chat(user("before"), headers=ci).status == 200
    with postgres.stopped():
        eventually(lambda: "earlier copy" in box.log)
        assert box.chat(user("during"), headers=ci).status == 200
        assert box.chat(user("during"), headers=gone).status == 401
        assert box.chat(user("during"), headers=as_user("fmk_" + "x" * 43)).status == 401
    box.cli("token", "revoke", "ci")
    eventually(lambda: box.http("GET", "/v1/models", None, ci).status == 401)


def test_a_server_that_needs_no_token_warns_of_named_ones(box):
    new_token(box, "ada", "viewer")
    assert "avoid a role by giving none" in box.start().log


def test_a_users_token_cannot_be_the_servers_own(box):
    box.env["FORKMIND_TOKEN"] = new_token(box, "ada", "viewer")
    assert "is the token of ada" in box.cli("start", code=2).err
