"""A shared server needs its token, and lets it go nowhere else."""

import re
import signal
import socket
import threading

import openai
import pytest
from starlette.routing import Mount

import forkmind
from forkmind.server.openapi import application
from tests.support import eventually, user
from tests.support.sandbox import CHAT, CURL, Sandbox
from tests.support.upstream import DONE, SSE, Answer, Upstream, delta

TOKEN = "team-token-0123456789"
SIGNED = {"x-forkmind-token": TOKEN}


@pytest.fixture
def guarded(box):
    box.env["FORKMIND_TOKEN"] = TOKEN
    return box


def assert_nothing_leaked(box, upstream):
    stored = b"".join(path.read_bytes() for path in box.store.rglob("*") if path.is_file())
    sent = str([(seen.path, seen.headers) for seen in upstream.seen])
    for secret in (TOKEN, "forkmind_session"):
        assert secret not in box.log
        assert secret not in sent
        assert secret.encode() not in stored


def test_no_route_is_left_without_the_token_check(guarded, upstream):
    routes = {
        (method, f"{route.path}/app.js" if isinstance(route, Mount) else route.path)
        for route in application().routes
        for method in getattr(route, "methods", ["GET"])
    }
    assert {("GET", "/metrics"), ("GET", "/"), ("GET", "/openapi.json"), ("POST", "/api/live")} < routes
    routes |= {
        ("POST", CHAT),
        ("GET", "/v1/models"),
        ("POST", f"/p/mock{CHAT}"),
        ("GET", "/health/../api/graph"),
        ("GET", "/new"),
    }
    guarded.start()
    for wrong, prefix in (({}, ""), ({"x-forkmind-token": "no", "cookie": "forkmind_session_0=00"}, "/t/no")):
        answered = {
            path
            for method, path in routes
            if guarded.http(method, prefix + re.sub(r"{.*?}", "x", path), None, wrong).status != 401
        }
        assert answered == {"/health", "/sign-in"}
    assert upstream.seen == []
    assert guarded.get("/health")["providers"] == []


def test_each_way_in_works_and_the_token_goes_nowhere(guarded, upstream):
    guarded.start()
    assert guarded.http("POST", "/sign-in", b"token=wrong").status == 401
    cookie = guarded.http("POST", "/sign-in", f"token={TOKEN}".encode()).headers["set-cookie"]
    assert "HttpOnly" in cookie
    for path, headers in (
        (CHAT, SIGNED),
        (f"/t/{TOKEN}{CHAT}", {"x-original-uri": f"/t/{TOKEN}{CHAT}"}),
        (CHAT, {"cookie": f"theirs=1; {cookie.partition(';')[0]}"}),
    ):
        assert guarded.chat(user("hi"), path=path, headers=headers).status == 200
    assert upstream.seen[-1].headers["cookie"] == "theirs=1"
    assert guarded.get(f"/t/{TOKEN}/api/stats")["totals"]["attempts"] == 3
    guarded.stop()
    assert_nothing_leaked(guarded, upstream)


def test_wrappers_and_private_proxies_supply_the_token(guarded, upstream):
    ask = ".chat.completions.create(model='m', messages=[{'role': 'user', 'content': 'hi'}])\n"
    guarded.start()
    guarded.env |= {"FORKMIND_PROXY": guarded.url, "OPENAI_API_KEY": "k"}
    program = (
        "import os, urllib.request, forkmind, openai\n"
        f"openai.OpenAI(){ask}"
        f"forkmind.ForkMindOpenAI(){ask}"
        f"forkmind.ForkMindOpenAI(proxy='{guarded.url}', base_url='{guarded.url}/v1'){ask}"
        "urllib.request.urlopen(os.environ['OPENAI_BASE_URL'].partition('/t/')[0] + '/v1/models')"
    )
    assert "HTTP Error 401" in guarded.python(program, "--upstream", guarded.url, code=1).err
    del guarded.env["FORKMIND_PROXY"]
    guarded.cli("run", "--upstream", f"{guarded.url}/t/{TOKEN}/v1", "--", "sh", "-c", CURL)
    guarded.stop()
    assert len(upstream.seen) == 4
    assert_nothing_leaked(guarded, upstream)


def test_off_loopback_a_token_is_made_and_only_configured_upstreams_are_called(box, upstream):
    box.configure_user('allowed_hosts = ["forkmind.team.example"]')
    box.start("--host", "0.0.0.0")
    signed = {"x-forkmind-token": re.search(r"token=(\S+)", box.log)[1]}
    assert box.chat(user("hi")).status == 401
    node = box.chat(user("hi"), headers=signed).id
    hosts = [
        box.http("GET", "/api/stats", None, {**signed, "host": name}).status
        for name in ("forkmind.team.example:80", "other.example")
    ]
    assert hosts == [200, 403]
    providers = box.http("GET", "/health", None, signed).json["providers"]
    assert providers != []
    assert "ollama" not in providers
    with Upstream() as other:
        named = {**signed, "x-forkmind-upstream": other.url}
        box.http("POST", "/api/regressions", {"ref": node, "name": "n"}, signed)
        for reply in (
            box.chat(user("hi"), headers=named),
            box.http("GET", "/v1/models", None, named),
            box.http("POST", "/api/fork", {"ref": node, "edits": [{"upstream": other.url}]}, signed),
            box.http("POST", "/api/replay", {"fromNodeId": node, "upstream": other.url}, signed),
            box.http("POST", "/api/regressions/run", {"edit": {"upstream": other.url}}, signed),
        ):
            assert b"does not call" in reply.body
        upstream.always(Answer([], 307, {"location": other.url + CHAT}))
        assert box.chat(user("hi"), headers=signed).status == 307
        assert other.seen == []


@pytest.mark.parametrize("workers", ["1", "2"])
def test_sigterm_lets_a_stream_finish(box, upstream, workers):
    go = threading.Event()

    def slowly():
        yield delta("first ")
        go.wait(30)
        yield from (delta("second"), delta(finish="stop"), DONE)

    def refuses():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", box.port))

    upstream.script = lambda seen: Answer(slowly(), headers=SSE)
    box.start("--workers", workers)
    response = box.send("POST", CHAT, {"model": "m", "messages": [user("hi")], "stream": True}).getresponse()
    response.readline()
    box.process.send_signal(signal.SIGTERM)
    eventually(refuses)
    threading.Timer(6 if workers == "1" else 0, go.set).start()  # Longer than Ctrl-C would wait.
    assert response.read().endswith(DONE)
    assert box.process.wait(30) == 0
    assert box.open().node("HEAD").turn.text == "first second"


def test_a_redirect_does_not_lead_the_token_away(guarded, upstream):
    with Upstream() as other:
        upstream.always(Answer([], 307, {"location": other.url + CHAT}))
        client = forkmind.ForkMindOpenAI(
            proxy=guarded.start().url, upstream=upstream.url, api_key="k", default_headers=SIGNED, max_retries=0
        )
        with client, pytest.raises(openai.APIStatusError) as refused:
            client.chat.completions.create(model="m", messages=[user("hi")])
        assert refused.value.response.headers["x-forkmind-location"] == other.url + CHAT
        assert other.seen == []
        assert guarded.chat(user("hi"), path=f"/t/{TOKEN}{CHAT}").headers["location"] == other.url + CHAT


def test_a_call_recorded_through_the_teams_base_url_can_be_forked(guarded, upstream, tmp_path):
    with Sandbox(tmp_path / "member", upstream.url) as member, Upstream() as other:
        member.env |= {"FORKMIND_TOKEN": TOKEN, "OPENAI_BASE_URL": f"{guarded.start().url}/t/{TOKEN}/v1"}
        member.cli("run", "--", "sh", "-c", CURL)
        project = member.open()
        assert project.fork("HEAD", forkmind.Edit(message="again")).ok
        assert project.fork("HEAD", forkmind.Edit(upstream=other.url)).ok
        assert TOKEN not in str([seen.headers for seen in (*other.seen, *upstream.seen)])


def test_a_fork_finds_the_part_of_a_url_that_was_not_stored(box, upstream):
    box.env["OPENAI_BASE_URL"] = f"{upstream.url}/t/tenant/v1"
    box.cli("run", "--", "sh", "-c", CURL)
    assert box.open().fork("HEAD", forkmind.Edit(message="again")).ok
    assert [seen.path for seen in upstream.seen] == [f"/t/tenant{CHAT}"] * 2
    assert "tenant" not in box.cli("export").out


def test_a_shared_server_runs_commands_only_for_a_direct_local_caller(guarded):
    guarded.configure_user('allowed_hosts = ["team.example"]')
    guarded.start()
    path = "/api/live"
    body = {"name": "n", "command": ["touch", "ran"]}
    for prefix, more in ((f"/t/{TOKEN}", {}), ("", {"x-forwarded-for": "192.0.2.1"}), ("", {"host": "team.example"})):
        assert b"own host" in guarded.http("POST", prefix + path, body, SIGNED | more).body
    assert guarded.http("POST", path, {}, SIGNED).status == 400
    assert not (guarded.dir / "ran").exists()


def test_signing_in_leads_back_to_the_link_and_to_no_other_host(guarded):
    guarded.start()
    link = "/node/abc?tab=a%26b"
    browser = {"accept": "text/html"}
    sign_in = re.search(r'href="(.*?)"', guarded.http("GET", link, None, browser).body.decode())[1]
    assert guarded.http("GET", f"/t/{TOKEN}{link}", None, browser).headers["location"] == sign_in
    action = re.search(r'action="(.*?)"', guarded.http("POST", sign_in, b"token=wrong").body.decode())[1]
    form = f"token={TOKEN}".encode()
    assert guarded.http("POST", action, form).headers["location"] == link
    for elsewhere in ("//a.example", "/%5Ca.example", "/%09/a.example", "http://a"):
        assert guarded.http("POST", f"/sign-in?next={elsewhere}", form).headers["location"] == "/"
    assert guarded.http("HEAD", "/health").status == 200


def test_a_header_that_quotes_the_token_stays_behind(guarded, upstream):
    quoting = {"referer": f"http://a/sign-in?token={TOKEN}", "x-came-by": f"%2Ft%2F{TOKEN}/v1", "x-other": "kept"}
    guarded.start().chat(user("hi"), headers=SIGNED | quoting)
    assert quoting.keys() & upstream.seen[0].headers.keys() == {"x-other"}


def test_a_token_in_the_path_stays_behind_even_where_none_is_needed(served):
    path = f"/t/{TOKEN}{CHAT}"
    served.chat(user("hi"), path=path, headers={"x-original-uri": path})
    assert "x-original-uri" not in served.upstream.seen[0].headers


def test_other_host_names_without_a_token_are_warned_of(box):
    box.configure_user('allowed_hosts = ["team.example"]')
    box.start().stop()
    assert "needs no token" in box.log
