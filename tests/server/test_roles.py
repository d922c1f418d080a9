"""What each role may do, on a server that needs a token."""

import re
from contextlib import closing

import pytest
from fastapi import FastAPI
from starlette.routing import Mount

from forkmind.access.roles import ROLES
from forkmind.server.openapi import application
from forkmind.server.role_check import need_of
from forkmind.server.route_roles import ROUTES_BY_NEED, declared_need
from tests.support import user
from tests.support.sandbox import CHAT, Sandbox
from tests.support.upstream import Upstream
from tests.support.users import SERVERS_TOKEN, as_user, new_token, signed_in

# Written out again, so that a slip in the product's own table of roles shows.
MAY = {
    "viewer": {"anyone", "viewer"},
    "recorder": {"anyone", "recorder"},
    "member": {"anyone", "viewer", "recorder", "member"},
    "admin": {"anyone", "viewer", "recorder", "member", "admin"},
}
PROXIED = [("POST", CHAT), ("POST", "/v1/embeddings"), ("GET", "/v1/models"), ("POST", f"/p/mock{CHAT}")]


@pytest.fixture(scope="module")
def routes():
    """The method and the path of every route of the API."""
    found = []
    for route in application().routes:
        methods = ["GET"] if isinstance(route, Mount) else sorted(route.methods)
        found += [(method, route.path) for method in methods]
    return found


@pytest.fixture(scope="module")
def _team(tmp_path_factory):
    with Upstream() as upstream, Sandbox(tmp_path_factory.mktemp("team"), upstream.url) as box:
        box.upstream = upstream
        box.env["FORKMIND_TOKEN"] = SERVERS_TOKEN
        box.tokens = {role: new_token(box, f"the-{role}", role) for role in ROLES}
        box.headers = {role: as_user(token) for role, token in box.tokens.items()}
        yield box.start(shared=True)


@pytest.fixture
def team(_team):
    _team.upstream.reset()
    return _team


def answer_to(box, method, path, headers):
    """The status, and the text of a refusal. An event stream is not read. No route can act on the body that is sent."""
    path = "/assets/app.js" if path == "/assets" else re.sub(r"{.*?}", "x", path)
    body = None if method in ("GET", "HEAD") else b"["
    with closing(box.send(method, path, body, headers)) as connection:
        response = connection.getresponse()
        return response.status, response.read().decode() if response.status == 403 else ""


def test_every_route_has_one_declared_role(routes):
    declared = sorted(route for listed in ROUTES_BY_NEED.values() for route in listed)
    assert declared == sorted(f"{method} {path}" for method, path in routes if method != "HEAD")


def test_only_an_admin_has_a_route_that_removes(routes):
    removing = [
        (method, path) for method, path in routes if method == "DELETE" or re.search("remove|purge|prune|forget", path)
    ]
    open_to_others = [route for route in removing if declared_need(*route) != "admin"]
    assert open_to_others == [("DELETE", "/api/sessions/{name}/mount")]


@pytest.mark.parametrize("role", ROLES)
def test_a_role_reaches_its_routes_and_no_other(team, routes, role):
    needs = {route: declared_need(*route) for route in routes} | dict.fromkeys(PROXIED, "recorder")
    for (method, path), need in needs.items():
        status, refusal = answer_to(team, method, path, team.headers[role])
        if need in MAY[role]:
            assert status not in (401, 403, 500), (method, path, refusal)
        else:
            assert status == 403, (method, path)
            assert method == "HEAD" or f"needs the role {need}" in refusal, (method, path)
    assert bool(team.upstream.seen) == ("recorder" in MAY[role])


def test_the_servers_own_token_reaches_every_route(team, routes):
    statuses = {route: answer_to(team, *route, as_user(SERVERS_TOKEN))[0] for route in routes + PROXIED}
    assert [route for route, status in statuses.items() if status in (401, 403)] == []


def test_a_route_with_no_declared_role_needs_admin():
    api = FastAPI()
    api.get("/api/new")(lambda: None)
    assert need_of(api, {"type": "http", "method": "GET", "path": "/api/new"}) == "admin"


@pytest.mark.parametrize("path", ["/%61pi/stats", "/health/../api/stats", "/api/stats/", "/%761/traces", "/new"])
def test_another_spelling_of_a_path_gives_a_recorder_nothing(team, path):
    for method in ("GET", "POST"):
        assert team.http(method, path, None, team.headers["recorder"]).status == 403


def test_a_recorder_names_a_parent_only_by_its_whole_id(team):
    recorder = team.headers["recorder"]
    first = team.chat(user("first"), headers=recorder).id
    second = team.chat(user("second"), headers=recorder | {"x-forkmind-parent": first}).id
    assert team.http("GET", f"/api/node/{second}", None, team.headers["viewer"]).json["parentId"] == first
    for header in ("x-forkmind-parent", "x-forkmind-previous"):
        for ref in ("HEAD", first[:6], "no-such-tag"):
            assert team.chat(user("third"), headers=recorder | {header: ref}).status == 403
    assert team.chat(user("third"), headers=team.headers["member"] | {"x-forkmind-parent": "HEAD"}).status == 200


def test_a_recorder_names_only_the_servers_providers_as_its_upstream(team):
    recorder = team.headers["recorder"]
    assert team.chat(user("hi"), headers=recorder | {"x-forkmind-upstream": team.upstream.url}).status == 200
    with Upstream() as other:
        assert team.chat(user("hi"), headers=recorder | {"x-forkmind-upstream": other.url}).status == 403
        assert other.seen == []


def test_a_recorder_is_told_no_names_and_cannot_sign_in(team):
    assert team.http("GET", "/health", None, team.headers["recorder"]).json["providers"] == []
    refused = team.http("POST", "/sign-in", f"token={team.tokens['recorder']}".encode())
    assert b"needs the role viewer" in refused.body
    assert "set-cookie" not in refused.headers


def test_a_cookie_has_its_tokens_role_and_signing_in_again_replaces_it(team):
    viewer = signed_in(team, team.tokens["viewer"])
    assert team.http("GET", "/api/ui/signed-in", None, viewer).json is True
    assert team.http("POST", "/api/spaces", {"name": "s"}, viewer).status == 403
    with closing(team.send("POST", "/sign-in", f"token={team.tokens['member']}".encode(), viewer)) as connection:
        forgotten, given = connection.getresponse().headers.get_all("set-cookie")
    assert forgotten.startswith(viewer["cookie"].partition("=")[0] + '=""')
    assert team.http("POST", "/api/spaces", {"name": "s"}, {"cookie": given.partition(";")[0]}).status == 200


def test_an_admin_steers_live_branches_only_from_the_servers_host(team):
    from_afar = team.headers["admin"] | {"x-forwarded-for": "192.0.2.1"}
    assert b"own host" in team.http("POST", "/api/live", {"name": "n", "command": ["true"]}, from_afar).body


def test_an_admin_manages_tokens(team):
    admin = team.headers["admin"]
    created = team.http("POST", "/api/tokens", {"name": "ada", "role": "viewer", "expires": "1d"}, admin)
    assert created.headers["cache-control"] == "no-store"
    ada = as_user(created.json["token"])
    assert team.http("GET", "/api/stats", None, ada).status == 200
    assert created.json["token"].encode() not in team.http("GET", "/api/tokens", None, admin).body
    assert team.http("DELETE", "/api/tokens/ada", None, admin).json["state"] == "revoked"
    refused = team.http("GET", "/api/stats", None, ada)
    assert refused.status == 401
    assert "is revoked" in refused.json["message"]


def test_a_replaced_token_is_told_so_and_its_name_keeps_its_spelling(team):
    admin = team.headers["admin"]
    old = as_user(new_token(team, "eve", "viewer"))
    team.http("DELETE", "/api/tokens/eve", None, admin)
    new = as_user(team.http("POST", "/api/tokens", {"name": "Eve", "role": "member"}, admin).json["token"])
    assert team.http("GET", "/api/ui/user", None, new).json == {"name": "eve", "role": "member"}
    assert "may have been replaced" in team.http("GET", "/api/nodes", None, old).json["message"]


def test_a_judges_call_has_its_users_name_and_not_the_token(team):
    member = team.headers["member"]
    node = team.chat(user("to be judged"), headers=team.headers["admin"]).id
    case = {"ref": node, "name": "judged", "assertions": {"judge": {"rubric": "It is polite."}}}
    team.http("POST", "/api/regressions", case, member)
    team.upstream.reset()
    team.http("POST", "/api/regressions/run", {}, {**member, "x-forkmind-judge-key": team.tokens["member"]})
    _, judging = team.upstream.seen
    assert team.tokens["member"] not in str(judging.headers)
    steps = team.http("GET", "/api/runs/last/steps", None, member).json["items"]
    assert [step["author"] for step in steps] == ["the-member", "the-member"]


def test_a_named_token_goes_nowhere(team):
    token = team.tokens["member"]
    cookie = signed_in(team, token)
    quoting = {
        "referer": f"http://a/t/{team.tokens['admin']}/",
        "x-original-uri": f"%2Ft%2F{token}/v1",
        "authorization": f"Bearer {token}",
        "x-forkmind-parent": token,
    }
    node = team.chat(user("hi"), path=f"/t/{token}{CHAT}?token={token}&beta=1", headers=cookie | quoting).id
    assert team.upstream.seen[0].path == f"{CHAT}?beta=1"
    assert team.chat(user("hi"), path=f"/t/{token}/v1/t/{token}{CHAT}").status == 400
    fork = team.http("POST", "/api/fork", {"ref": node}, cookie | {"authorization": f"Bearer {token}"})
    assert fork.json["ok"]

    stored = b"".join(path.read_bytes() for path in team.store.rglob("*") if path.is_file())
    sent = str([(seen.path, seen.headers) for seen in team.upstream.seen])
    for secret in (*team.tokens.values(), cookie["cookie"].partition("=")[2]):
        assert secret not in team.log
        assert secret not in sent
        assert secret.encode() not in stored


def test_where_no_token_is_needed_a_named_one_still_has_its_role(served):
    viewer = as_user(new_token(served, "ada", "viewer"))
    assert served.chat(user("hi"), headers=viewer).status == 403
    assert served.chat(user("hi")).status == 200
    assert served.chat(user("hi"), headers=as_user("fmk_" + "x" * 43)).status == 200  # Another server's.
    assert served.http("POST", "/api/tokens", {"name": "eve", "role": "admin"}).status == 401
