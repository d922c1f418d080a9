"""The installed command, in a folder and a home of its own, with a clean environment."""

import http.client
import json
import os
import re
import socket
import subprocess
import sys
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import forkmind
from forkmind.settings import load_settings
from tests.support import encode, eventually

CHAT = "/v1/chat/completions"
CURL = """curl -sf $OPENAI_BASE_URL/chat/completions -d '{"model":"m","messages":[{"role":"user","content":"hi"}]}'"""
COMMAND = Path(sys.executable).with_name("forkmind")


@dataclass
class Reply:
    status: int
    headers: dict
    body: bytes
    cut: bool

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def id(self):
        return self.headers.get("x-forkmind-node-id") or self.headers["x-forkmind-failed-node-id"]


@contextmanager
def refusing_port():
    """A loopback port that is ours and takes no connection."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield reserved.getsockname()[1]


class Sandbox:
    def __init__(self, root, upstream_url):
        self.home, self.dir = root / "home", root / "project"
        self.store = self.dir / ".forkmind"
        for folder in (self.home, self.dir):
            folder.mkdir(parents=True, exist_ok=True)
        self.process = self.port = None
        self._projects = []
        self.env = {
            "PATH": f"{COMMAND.parent}{os.pathsep}{os.defpath}",
            "HOME": str(self.home),
            "LANG": "C.UTF-8",
            "PYTHONPATH": str(Path(__file__).with_name("startup")),
            "FORKMIND_PORT": "0",
            "FORKMIND_DIR": str(self.store),
            "FORKMIND_KEY_DIR": str(self.home / "keys"),
            "FORKMIND_OPENAI_UPSTREAM": upstream_url,
            "FORKMIND_ANTHROPIC_UPSTREAM": upstream_url,
        }

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.kill()
        for project in self._projects:
            project.close()

    def configure_user(self, text):
        (self.home / ".config/forkmind").mkdir(parents=True, exist_ok=True)
        (self.home / ".config/forkmind/config.toml").write_text(text)

    def configure_project(self, text):
        self.store.mkdir(exist_ok=True)
        (self.store / "config.toml").write_text(text)

    def settings(self):
        return load_settings(self.dir, self.env)

    def open(self):
        self._projects.append(forkmind.Project(self.settings()))
        return self._projects[-1]

    def spawn(self, *args, **options):
        return subprocess.Popen([COMMAND, *map(str, args)], cwd=self.dir, env=self.env, **options)

    def cli(self, *args, code=0, stdin=b""):
        done = subprocess.run([COMMAND, *map(str, args)], cwd=self.dir, env=self.env, input=stdin, capture_output=True)
        done.out, done.err = done.stdout.decode(), done.stderr.decode()
        assert done.returncode == code, done.out + done.err
        assert "forkmind/cli/app.py" not in done.err, done.err
        return done

    def json(self, *args, code=0):
        return json.loads(self.cli(*args, "--json", code=code).out)

    def python(self, program, *flags, args=(), code=0):
        return self.cli("run", *flags, "--", sys.executable, "-c", program, *args, code=code)

    def start(self, *flags, command="start"):
        self._log = self.home / f"server-{id(self)}.log"
        with self._log.open("wb") as log:
            self.process = self.spawn(command, *flags, stdout=log, stderr=log)
        eventually(lambda: re.search(r"listening on.*\n", self.log) or self.process.poll() is not None)
        assert self.process.poll() is None, self.log
        self.port = int(re.search(r"listening on http://\S+:(\d+)", self.log)[1])
        self.url = f"http://127.0.0.1:{self.port}"
        return self

    @property
    def log(self):
        return self._log.read_text()

    def stop(self):
        self.process.terminate()
        assert self.process.wait(30) == 0, self.log
        assert "Traceback" not in self.log, self.log

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def send(self, method, path, body=None, headers=None):
        """The connection, with the request sent and nothing read."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        connection.request(method, path, None if body is None else encode(body), headers or {})
        return connection

    def http(self, method, path, body=None, headers=None):
        with closing(self.send(method, path, body, headers)) as connection:
            response = connection.getresponse()
            headers = {name.lower(): value for name, value in response.getheaders()}
            try:
                return Reply(response.status, headers, response.read(), False)
            except http.client.IncompleteRead as error:
                return Reply(response.status, headers, error.partial, True)

    def get(self, path):
        reply = self.http("GET", path)
        assert reply.status == 200, reply.body
        return reply.json

    def node(self, ref):
        return self.get(f"/api/node/{ref}")

    def chat(self, *messages, headers=None, path=CHAT, **fields):
        return self.http("POST", path, {"model": "m", "messages": messages, **fields}, headers)
