"""Web servers on loopback, and a run with a forward proxy inside the test's process."""

import base64
import http.client
import socket
import socketserver
import ssl
import threading
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from unittest.mock import patch

import httpx
import trustme

from forkmind.capture.launch.companions import Launch
from forkmind.capture.launch.embedded_proxy import embedded_proxy, new_run
from forkmind.capture.launch.environment import plan_redirection
from forkmind.capture.launch.web_companion import WebCompanion
from forkmind.history.read.other_calls import other_calls_of
from forkmind.store.database import Database
from tests.support.upstream import Answer

AUTHORITY = trustme.CA()
TEXT = {"content-type": "text/plain"}


def server_tls(authority=AUTHORITY):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1", "localhost").configure_cert(context)
    return context


def trust_test_servers(box):
    AUTHORITY.cert_pem.write_to_path(box.home / "ca.pem")
    box.env["SSL_CERT_FILE"] = str(box.home / "ca.pem")
    return box.env["SSL_CERT_FILE"]


def counting(server):
    """Has the server answer each request with its number, so that no two answers are alike."""
    server.reset(lambda seen: Answer([b"answer %d" % len(server.seen)], headers=TEXT))
    return server


@dataclass
class WebRun:
    """A run in progress. `env` is what its program would get."""

    id: str
    env: dict
    database: Database

    @cached_property
    def tls(self):
        """Trusts only the run's authority, which is the first in its bundle, and the test servers'."""
        first, end, _ = Path(self.env["SSL_CERT_FILE"]).read_text().partition("-----END CERTIFICATE-----")
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        context.load_verify_locations(cadata=first + end)
        AUTHORITY.configure_trust(context)
        return context

    def client(self):
        return httpx.Client(proxy=self.env["HTTPS_PROXY"], verify=self.tls, trust_env=False, timeout=30)

    def request(self, method, url, **options):
        with self.client() as client:
            return client.request(method, url, **options)

    def get(self, url, **options):
        return self.request("GET", url, **options)

    def tunnel(self, port):
        """Returns a socket to this loopback port, through the proxy."""
        proxy = httpx.URL(self.env["HTTPS_PROXY"])
        connection = http.client.HTTPConnection(proxy.host, proxy.port, timeout=30)
        login = base64.b64encode(proxy.userinfo).decode()
        connection.set_tunnel("127.0.0.1", port, {"Proxy-Authorization": f"Basic {login}"})
        connection.connect()
        return connection.sock

    def calls(self, kind="web"):
        return other_calls_of(self.database, self.id, kind)


@contextmanager
def web_run(box, *, exclude=(), hook=None, provider=None, upstream=None):
    """Yields a `WebRun` that trusts the test servers. The public authorities are left out, as they are slow to load."""
    authority = trust_test_servers(box)
    settings = box.settings()
    plan = plan_redirection(settings, box.dir, provider, upstream)
    run = new_run(None, [], str(box.dir))
    with ExitStack() as stack:
        stack.enter_context(patch("certifi.where", return_value=authority))
        stack.enter_context(patch("ssl.SSLContext.load_default_certs"))
        companion = WebCompanion(settings, plan.routes, exclude, hook)
        database = stack.enter_context(closing(Database(box.store)))
        proxy = stack.enter_context(embedded_proxy(settings, database, run, plan.overrides))
        launch = Launch(run=run, command=[], env=plan.environment(proxy.url), cwd=box.dir)
        stack.enter_context(companion.around(launch, proxy))
        yield WebRun(run.id, launch.env, database)


@contextmanager
def tcp_server(serve):
    """Yields the port of a server that gives each connection's socket to `serve`."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with suppress(OSError):
                serve(self.request)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server.server_address[1]
        server.shutdown()


@contextmanager
def company_proxy():
    """Yields the port of a proxy that tunnels to loopback, and the list of the heads that it has read."""
    heads = []

    def copy(source, destination):
        with suppress(OSError):
            while data := source.recv(65536):
                destination.sendall(data)
            destination.shutdown(socket.SHUT_WR)

    def serve(client):
        head = client.recv(65536).decode()
        heads.append(head)
        port = int(head.split()[1].rpartition(":")[2])
        with socket.create_connection(("127.0.0.1", port)) as server:
            client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            threading.Thread(target=copy, args=(server, client), daemon=True).start()
            copy(client, server)

    with tcp_server(serve) as port:
        yield port, heads
