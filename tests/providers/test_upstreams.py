"""Which upstream a call goes to, and how it gets there."""

import select
import socket
import socketserver
import ssl
import threading

import pytest
import trustme

from forkmind.errors import InputError
from forkmind.providers.registry import Registry
from forkmind.providers.urls import check_base_url, join_path
from tests.support import user
from tests.support.sandbox import CHAT
from tests.support.upstream import Upstream


@pytest.mark.parametrize(
    ("base", "path", "joined"),
    [
        *((base, path, CHAT) for base in ("", "/", "/v1", "/v1/", CHAT) for path in (CHAT, "/chat/completions")),
        ("/openai", CHAT, "/openai/v1/chat/completions"),
        ("/v1beta/openai/", CHAT, "/v1beta/openai/chat/completions"),
        ("/api/paas/v4", "/v1/models", "/api/paas/v4/models"),
        ("/backend-api/codex", "/v1/responses", "/backend-api/codex/responses"),
        ("/v1/account/anthropic", "/v1/messages", "/v1/account/anthropic/v1/messages"),
        ("/v1", "/v1/messages/count_tokens", "/v1/messages/count_tokens"),
        ("", "/messages", "/v1/messages"),
        ("/openai/v1", "/openai/deployments/d/embeddings", "/openai/deployments/d/embeddings"),
        ("/openai/deployments/d", CHAT, "/openai/deployments/d/chat/completions"),
        ("", "/api/hello", "/api/hello"),
    ],
)
def test_a_base_url_works_however_it_is_written(base, path, joined):
    assert join_path(check_base_url(f"http://h{base}", "It").removeprefix("http://h"), path) == joined


@pytest.mark.parametrize(
    "url", ["localhost:11434", "ftp://h", "http://", "http://h:port", "http://h/a b", "http://[::"]
)
def test_what_is_no_base_url_is_refused(url):
    with pytest.raises(InputError, match="http or https"):
        check_base_url(url, "It")


def test_an_upstream_takes_a_providers_key_only_at_its_origin(box):
    registry = Registry(box.settings())
    assert registry.at("https://api.groq.com/openai", "It", "openai").key_env == "GROQ_API_KEY"
    assert registry.at("http://api.groq.com/openai", "It", "openai").key_env is None


def test_the_header_beats_the_path_which_beats_the_default(box, upstream):
    with Upstream() as mine, Upstream() as named:
        box.configure_user(f'[providers.mine]\nurl = "{mine.url}/v1/"\n[providers.groq]\nurl = "{mine.url}/groq"')
        box.configure_project(f'[providers.openai]\nurl = "{named.url}"')
        box.start()
        nodes = [box.chat(user(path), path=path + CHAT).id for path in ("", "/p/openai", "/p/mine", "/p/groq")]
        box.chat(user("header"), path=f"/p/mine{CHAT}", headers={"x-forkmind-upstream": named.url})
    assert [seen.path for seen in upstream.seen] == [CHAT, CHAT]
    assert [seen.path for seen in mine.seen] == [CHAT, f"/groq{CHAT}"]
    assert [seen.path for seen in named.seen] == [CHAT]
    assert [box.node(node)["meta"]["provider"] for node in nodes] == ["openai", "openai", "mine", "groq"]
    assert "Ignored `providers`" in box.log


def test_a_call_that_is_no_turn_goes_to_its_clients_provider(box, upstream):
    with Upstream() as claude:
        box.env["FORKMIND_ANTHROPIC_UPSTREAM"] = claude.url
        box.start().http("GET", "/v1/models", headers={"anthropic-version": "2023-06-01"})
        box.http("POST", "/v1/messages/count_tokens", {})
        box.http("GET", "/v1/models")
    assert len(claude.seen) == 2
    assert len(upstream.seen) == 1


@pytest.fixture
def secure(box):
    authority = trustme.CA()
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(box.home / "ca.pem")
    with Upstream(tls=context) as server:
        box.env["FORKMIND_OPENAI_UPSTREAM"] = server.url
        yield server


def test_an_unknown_authority_is_refused_with_the_remedy(box, secure):
    reply = box.start().chat(user("a"))
    assert reply.status == 502
    assert "SSL_CERT_FILE" in reply.json["error"]["message"]
    assert secure.seen == []


@pytest.mark.parametrize(
    ("variable", "bypass"),
    [("SSL_CERT_FILE", ""), ("REQUESTS_CA_BUNDLE", "127.0.0.1"), ("CURL_CA_BUNDLE", "127.0.0.0/8")],
)
def test_https_proxy_no_proxy_and_ca_bundles_are_honoured(box, secure, variable, bypass):
    asked = []

    class Tunnel(socketserver.BaseRequestHandler):
        def handle(self):
            asked.append(self.request.recv(4096).split()[:2])
            with socket.create_connection(secure.server_address) as far:
                self.request.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
                other = {far: self.request, self.request: far}
                while True:
                    readable, _, _ = select.select(other, [], [])
                    data = readable[0].recv(65536)
                    if not data:
                        return
                    other[readable[0]].sendall(data)

    with socketserver.TCPServer(("127.0.0.1", 0), Tunnel) as proxy:
        threading.Thread(target=proxy.handle_request, daemon=True).start()
        box.env |= {variable: str(box.home / "ca.pem"), "NO_PROXY": bypass}
        box.env["HTTPS_PROXY"] = f"http://127.0.0.1:{proxy.server_address[1]}"
        assert box.start().chat(user("a")).status == 200
    assert asked == ([] if bypass else [[b"CONNECT", b"127.0.0.1:%d" % secure.server_port]])


def test_a_folder_of_authorities_may_be_in_the_home(box):
    (box.home / "certs").mkdir()
    box.configure_user('ca_bundle = "~/certs"')
    assert "PEM" not in box.cli("doctor").out
