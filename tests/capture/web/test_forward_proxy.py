"""The forward proxy of `run --http`: what it relays, what it records, and who may use it."""

import ssl
import subprocess
import threading
import urllib.request
from pathlib import Path

import httpx
import pytest
import requests
import trustme
import websockets.sync.client
import websockets.sync.server

from forkmind.capture.proxy import upload
from forkmind.capture.recorder import other_relay
from forkmind.errors import InputError
from tests.support import eventually, need
from tests.support.sandbox import Sandbox, refusing_port
from tests.support.upstream import Answer, Upstream
from tests.support.web import TEXT, company_proxy, counting, server_tls, tcp_server, web_run


@pytest.fixture(scope="module")
def servers():
    with Upstream() as plain, Upstream(tls=server_tls()) as secure:
        yield {"http": plain, "https": secure}


@pytest.fixture(params=["http", "https"])
def site(request, servers):
    return counting(servers[request.param])


@pytest.fixture(scope="module")
def run(tmp_path_factory, servers):
    """One run for the tests that need no settings of their own. It excludes the name `localhost`."""
    box = Sandbox(tmp_path_factory.mktemp("web"), servers["http"].url)
    with web_run(box, exclude=["localhost"]) as shared:
        yield shared


def with_httpx(run, url):
    return run.get(url).text


def with_requests(run, url):
    with requests.Session() as session:
        session.trust_env = False
        proxies = dict.fromkeys(("http", "https"), run.env["HTTPS_PROXY"])
        return session.get(url, proxies=proxies, verify=run.env["REQUESTS_CA_BUNDLE"]).text


def with_urllib(run, url):
    proxies = urllib.request.ProxyHandler(dict.fromkeys(("http", "https"), run.env["HTTPS_PROXY"]))
    with urllib.request.build_opener(proxies, urllib.request.HTTPSHandler(context=run.tls)).open(url) as response:
        return response.read().decode()


def with_curl(run, url):
    need("this test", "curl")
    return subprocess.run(["curl", "-sS", url], env=run.env, capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize("fetch", [with_httpx, with_requests, with_urllib, with_curl])
def test_a_request_is_relayed_and_recorded(run, site, fetch, monkeypatch):
    monkeypatch.setenv("no_proxy", "")

    assert fetch(run, f"{site.url}/v1/a%2Fb?town=Oslo") == "answer 1"

    assert site.seen[0].path == "/v1/a%2Fb?town=Oslo"
    assert "proxy-authorization" not in site.seen[0].headers
    call = run.calls()[-1]
    assert call.meta.upstream == site.url
    assert call.meta.path == "/v1/a%2Fb"
    assert call.meta.query == "town=Oslo"
    assert call.response() == b"answer 1"


def test_unescaped_letters_in_a_url_are_escaped(run, servers):
    site = counting(servers["http"])

    with run.tunnel(site.server_port) as tunnel:
        tunnel.sendall("POST /?q=ø HTTP/1.1\r\nContent-Length: 2\r\nConnection: close\r\n\r\nø".encode())
        tunnel.makefile("rb").read()

    assert site.seen[0].path == "/?q=%C3%B8"
    assert site.seen[0].body == "ø".encode()


def test_one_connection_carries_several_requests(run, site):
    with run.client() as client:
        client.post(site.url, content=iter([b"in ", b"chunks"]))
        client.post(site.url, content=b"x" * 3_000_000)

    assert site.seen[0].body == b"in chunks"
    assert [len(call.request()) for call in run.calls()[-2:]] == [9, 3_000_000]


def test_a_stream_is_passed_on_as_it_comes(run, site):
    first_arrived = threading.Event()

    def chunks():
        yield b"first"
        yield b"second" if first_arrived.wait(20) else b"too late"

    site.always(Answer(chunks(), headers=TEXT))
    with run.client() as client, client.stream("GET", site.url) as response:
        for _ in response.iter_raw():
            first_arrived.set()

    assert run.calls()[-1].response() == b"firstsecond"


def test_a_cut_answer_is_cut_for_the_client_too(run, site):
    site.always(Answer([b"half"], headers=TEXT, cut=True))

    with pytest.raises(httpx.RemoteProtocolError):
        run.get(site.url)


@pytest.mark.parametrize("login", ["", "forkmind:wrong@"])
def test_a_client_without_the_password_is_refused(run, site, login):
    address = run.env["HTTPS_PROXY"].partition("@")[2]

    with (
        pytest.raises(httpx.HTTPError, match="407"),
        httpx.Client(proxy=f"http://{login}{address}", verify=run.tls, trust_env=False) as stranger,
    ):
        stranger.get(site.url).raise_for_status()

    assert site.seen == []


def test_a_server_with_an_untrusted_certificate_is_not_called(run):
    with Upstream(tls=server_tls(trustme.CA())) as impostor:
        response = run.get(impostor.url)

    assert response.status_code == 502
    assert "its certificate was refused" in response.text
    assert impostor.seen == []


def test_a_server_that_is_down_is_recorded_as_an_answer(run):
    with refusing_port() as port:
        assert "the connection was refused" in run.get(f"http://127.0.0.1:{port}").text

    assert run.calls()[-1].meta.has_answer


def test_a_client_that_distrusts_the_authority_gets_a_note(run, servers, caplog):
    distrustful = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    with run.tunnel(servers["https"].server_port) as tunnel, pytest.raises(ssl.SSLCertVerificationError):
        distrustful.wrap_socket(tunnel, server_hostname="127.0.0.1")

    eventually(lambda: "Have it read SSL_CERT_FILE" in caplog.text)


def test_an_excluded_host_is_not_recorded(run, site):
    recorded = len(run.calls())

    assert run.get(site.url.replace("127.0.0.1", "localhost")).text == "answer 1"

    assert len(run.calls()) == recorded


def test_a_request_over_the_limit_is_refused(run, site, monkeypatch):
    monkeypatch.setattr(upload, "MAX_BODY_BYTES", 10)

    assert run.request("POST", site.url, content=b"x" * 11).status_code == 413
    assert site.seen == []


def test_an_answer_over_the_limit_is_relayed_but_not_kept(run, site, monkeypatch):
    monkeypatch.setattr(other_relay, "MAX_BODY_BYTES", 10)
    site.always(Answer([b"x" * 8, b"y" * 8, b"z" * 8], headers=TEXT))

    assert len(run.get(site.url).content) == 24
    assert run.calls()[-1].meta.ending == "oversize"


def test_plain_http_in_a_tunnel_is_recorded(run, servers):
    site = counting(servers["http"])

    with run.tunnel(site.server_port) as tunnel:  # As Node.js does.
        tunnel.sendall(b"GET /inside HTTP/1.1\r\nHost: x\r\nConnection: close\r\n\r\n")
        assert b"answer 1" in tunnel.makefile("rb").read()

    assert run.calls()[-1].meta.path == "/inside"


def test_another_protocol_passes_through_a_tunnel(run, caplog):
    def shout(client):
        client.sendall(client.makefile("rb").read().upper())

    with tcp_server(shout) as port, run.tunnel(port) as tunnel:
        tunnel.sendall(b"ping")
        tunnel.shutdown(1)
        assert tunnel.makefile("rb").read() == b"PING"

    assert "passed on, but not recorded" in caplog.text


@pytest.mark.parametrize("scheme", ["ws", "wss"])
def test_a_websocket_passes_through(run, scheme):
    def shout(connection):
        connection.send(connection.recv().upper())

    is_secure = scheme == "wss"
    with websockets.sync.server.serve(shout, "127.0.0.1", 0, ssl=server_tls() if is_secure else None) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"{scheme}://127.0.0.1:{server.socket.getsockname()[1]}"
        tls = run.tls if is_secure else None
        with websockets.sync.client.connect(url, proxy=run.env["HTTPS_PROXY"], ssl=tls) as connection:
            connection.send("ping")
            assert connection.recv() == "PING"


@pytest.mark.parametrize("exclude", [[], ["127.0.0.1"]])
def test_the_users_own_proxy_is_used(box, servers, exclude):
    site = counting(servers["https"])
    with company_proxy() as (port, heads):
        box.env["HTTPS_PROXY"] = f"http://me:pass@127.0.0.1:{port}"
        with web_run(box, exclude=exclude) as own_run:
            assert own_run.get(site.url).text == "answer 1"

    assert "Basic bWU6cGFzcw==" in heads[0]


def test_the_authority_leaves_no_key_and_goes_with_the_run(box, servers):
    with web_run(box) as own_run:
        own_run.get(counting(servers["https"]).url)
        bundle = Path(own_run.env["SSL_CERT_FILE"])
        assert list(bundle.parent.iterdir()) == [bundle]
        assert "PRIVATE KEY" not in bundle.read_text()
        assert (box.home / "ca.pem").read_text() in bundle.read_text()

    assert not bundle.parent.exists()


@pytest.mark.parametrize("hosts", ["", "https://example.com/path", "me@example.com", "example.com:port"])
def test_a_bad_exclusion_is_refused(box, hosts):
    with pytest.raises(InputError, match="is not a host to exclude"), web_run(box, exclude=[hosts]):
        pass
