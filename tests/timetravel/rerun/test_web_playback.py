"""Serving a run's web requests again."""

import gzip
from contextlib import closing, contextmanager

import httpx
import pytest

from forkmind.history.read.other_calls import other_calls_of
from forkmind.store.database import Database
from forkmind.timetravel.rerun.web_playback import WebPlayback
from forkmind.timetravel.volatile_text import TextMasker
from tests.support import eventually, need
from tests.support.sandbox import CURL
from tests.support.upstream import Answer, Upstream
from tests.support.web import TEXT, counting, server_tls, trust_test_servers, web_run

SECRET = "s3cr3t-0123456789"


@pytest.fixture
def site():
    with Upstream(tls=server_tls()) as server:
        yield counting(server)


@contextmanager
def rerun_of(box, run, *, offline=True, ignore=()):
    """Yields a second run, which is served from `run`, and its playback."""
    with closing(Database(box.store)) as database:
        masker = TextMasker(patterns=ignore, folders=[], start_times_us=[], rewrite=str)
        playback = WebPlayback(other_calls_of(database, run.id, "web"), masker, offline=offline, live_from=None)
        with web_run(box, hook=playback) as rerun:
            yield rerun, playback


def test_equal_requests_are_served_in_order_and_no_more_often(box, site):
    with web_run(box) as run:
        for path in ("/a", "/b", "/a"):
            run.get(site.url + path)

    with rerun_of(box, run) as (rerun, playback):
        texts = [rerun.get(site.url + path).text for path in ("/b", "/a", "/a", "/a")]

    assert texts[:3] == ["answer 2", "answer 1", "answer 3"]
    assert "is repeated more often than it was recorded" in texts[3]
    assert len(playback.refusals) == 1
    assert len(site.seen) == 3


def test_what_may_differ_and_what_may_not(box, site):
    with web_run(box) as run:
        run.get(f"{site.url}/search?keyword=cats&page=1&at=1700000000")
        run.request("POST", site.url, json={"a": 1, "b": 2})
        run.request("POST", site.url, files={"file": b"content"})
        run.get(f"{site.url}/file", headers={"range": "bytes=0-9"})

    with rerun_of(box, run) as (rerun, playback):
        rerun.get(f"{site.url}/search?keyword=cats&page=1&at=1800000000")
    (miss,) = playback.misses

    with rerun_of(box, run, ignore=miss.masks) as (rerun, _):
        assert "The nearest is GET" in rerun.get(f"{site.url}/search?keyword=dogs&page=1&at=1700000000").text
        assert "in its body" in rerun.request("POST", site.url, json={"a": 1, "b": 3}).text
        assert "in its range header" in rerun.get(f"{site.url}/file", headers={"range": "bytes=5-9"}).text
        assert rerun.get(f"{site.url}/search?at=1800000000&page=1&keyword=cats").text == "answer 1"
        assert rerun.request("POST", site.url, json={"b": 2, "a": 1}).text == "answer 2"
        assert rerun.request("POST", site.url, files={"file": b"content"}).text == "answer 3"


def test_credentials_are_neither_stored_nor_compared(box, site):
    def echo(seen):
        if seen.path.startswith("/start"):
            return Answer([], status=302, headers={"location": f"/end?token={SECRET}", "set-cookie": f"id={SECRET}"})
        body = gzip.compress(f"You sent {seen.path}".encode())
        return Answer([body], headers={"content-encoding": "gzip", "content-length": str(len(body))})

    def fetch(run, key):
        url = site.url.replace("//", f"//me:{key}@") + f"/start?api_key={key}"
        return run.get(url, headers={"x-api-key": key, "cookie": f"a={key}"}, follow_redirects=True)

    site.script = echo
    with web_run(box) as run:
        assert fetch(run, SECRET).text == f"You sent /end?token={SECRET}"
        stored = [(call.meta, call.request(), call.response()) for call in run.calls()]

    assert SECRET not in repr(stored)
    with rerun_of(box, run) as (rerun, _):
        response = fetch(rerun, "another")
    assert response.text == "You sent /end?token=[credential:token]"
    assert response.history[0].cookies["id"] == "[credential]"


def test_an_answer_that_repeats_a_credential_is_served_with_todays(box, site):
    site.script = lambda seen: Answer([seen.path.encode()], headers=TEXT)
    with web_run(box) as run:
        run.get(f"{site.url}/?api_key={SECRET}")

    with rerun_of(box, run) as (rerun, _):
        assert rerun.get(f"{site.url}/?api_key=todays-key-123").text == "/?api_key=todays-key-123"
        assert rerun.calls()[0].response() == b"/?api_key=[credential:api_key]"


def test_a_client_that_gave_up_waits_again(box, site):
    def endless(seen):
        yield b"first"
        seen.wait_for_hang_up()

    def listen(run):
        with pytest.raises(httpx.ReadTimeout):
            run.get(f"{site.url}/silent", timeout=httpx.Timeout(30, read=0.3))
        with run.client() as client, client.stream("GET", f"{site.url}/events") as response:
            return next(response.iter_raw())

    site.script = lambda seen: Answer(endless(seen), headers=TEXT) if "events" in seen.path else seen.wait_for_hang_up()
    with web_run(box) as run:
        listen(run)
        eventually(lambda: len(run.calls()) == 2)

    with rerun_of(box, run) as (rerun, playback):
        assert listen(rerun) == b"first"
    assert playback.refusals == []


def test_online_a_miss_is_sent_and_a_change_outdates_its_servers_answers(box, site):
    with web_run(box) as run:
        run.get(f"{site.url}/a")
        run.get(f"{site.url}/b")

    with rerun_of(box, run, offline=False) as (rerun, _):
        assert rerun.get(f"{site.url}/new").text == "answer 3"
        assert rerun.get(f"{site.url}/a").text == "answer 1"
        assert rerun.request("DELETE", f"{site.url}/b").text == "answer 4"
        assert rerun.get(f"{site.url}/b").text == "answer 5"


def test_offline_a_miss_is_refused_whatever_its_hosts_name(box):
    with web_run(box) as run:
        pass

    with rerun_of(box, run) as (rerun, _):
        assert "GET http://my_service.localhost/ is not recorded" in rerun.get("http://my_service.localhost").text


def test_offline_a_tunnel_of_another_protocol_is_refused(box, site):
    with web_run(box) as run:
        pass

    with rerun_of(box, run) as (rerun, playback), rerun.tunnel(site.server_port) as tunnel:
        tunnel.sendall(b"SSH-2.0-test\r\n")
        assert tunnel.recv(1) == b""

    assert "that is not HTTP/1" in playback.refusals[0]


def test_a_program_is_recorded_and_rerun(box, site):
    need("this test", "curl")
    trust_test_servers(box)
    box.configure_project('[http]\nexclude = ["localhost"]')
    excluded = site.url.replace("127.0.0.1", "localhost")
    fetch = f"curl -s {site.url}/$(cat path)"
    script = f"{fetch}; {CURL} >/dev/null; {fetch}; curl -s {excluded}"
    (box.dir / "path").write_text("a")
    assert box.cli("run", "--name", "base", "--http", "--", "sh", "-c", script).out == "answer 1answer 2answer 3"
    box.configure_project("")

    offline = box.cli("rerun", "base", "--offline", "--strict", "--name", "again")
    assert offline.out == "answer 1answer 2answer 4"
    assert "2 web requests served" in offline.err
    assert box.cli("rerun", "again", "--live-from", 1).out == "answer 1answer 5answer 6"

    (box.dir / "path").write_text("b")
    report = box.json("rerun", "base", "--offline", code=1)
    assert f"GET {site.url}/b is not recorded" in report["failure"]
