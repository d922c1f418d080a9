"""A project for one test: a folder, a home and a clean environment, in which to run the `forkmind` command.

Starting Python and importing ForkMind takes longer than most commands run. So a command runs in the cheapest of three
ways that suits it:

- in the test's own process (`in_process.py`);
- in a process forked with the imports done (`forked.py`), if it serves or starts programs;
- as the installed executable, with `spawn`, with `installed=True`, or if the test changes how Python starts.
"""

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
from tests.support import ROOT, encode, eventually, forked, in_process
from tests.support.quick import skip_if_quick

CHAT = "/v1/chat/completions"
CURL = """curl -sf $OPENAI_BASE_URL/chat/completions -d '{"model":"m","messages":[{"role":"user","content":"hi"}]}'"""
COMMAND = Path(sys.executable).with_name("forkmind")

_PYTHON_SETTINGS = {"LANG": "C.UTF-8", "PYTHONPATH": str(Path(__file__).with_name("startup"))}
# Variables that Python reads only as it starts.
_READ_AT_START = re.compile(r"PYTHON.*|LANG|LC_.*|TZ")
# Commands that serve, handle signals, or hand their standard streams to a program.
_PROCESS_COMMANDS = {"run", "rerun", "start", "demo", "live", "mcp", "mcp-record"}


@dataclass
class Reply:
    """An HTTP response. `cut` says that its body ended early."""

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


def _needs_a_process(words):
    names_a_device = any(word.startswith("/dev/") for word in words)  # /dev/stdout would be pytest's.
    return names_a_device or not _PROCESS_COMMANDS.isdisjoint(words[:1])


class Sandbox:
    """An empty project under `root`, whose default providers are at `upstream_url`. Tests may change `env`."""

    def __init__(self, root, upstream_url):
        self.home = root / "home"
        self.dir = root / "project"
        self.store = self.dir / ".forkmind"
        for folder in (self.home, self.dir):
            folder.mkdir(parents=True, exist_ok=True)
        self.process = None
        self.port = None
        self._projects = []
        self.env = {
            "PATH": f"{COMMAND.parent}{os.pathsep}{os.defpath}",
            "HOME": str(self.home),
            **_PYTHON_SETTINGS,
            "FORKMIND_PORT": "0",
            "FORKMIND_DIR": str(self.store),
            "FORKMIND_KEY_DIR": str(self.home / "keys"),
            "FORKMIND_OPENAI_UPSTREAM": upstream_url,
            "FORKMIND_ANTHROPIC_UPSTREAM": upstream_url,
            "FORKMIND_BEDROCK_UPSTREAM": upstream_url,
            "AWS_EC2_METADATA_DISABLED": "true",
            "FORKMIND_GEMINI_UPSTREAM": upstream_url,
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
        """Returns the project through the Python API. It is closed with the sandbox."""
        project = forkmind.Project(self.settings())
        self._projects.append(project)
        return project

    def spawn(self, *args, **options):
        """Starts the installed command and returns its `Popen`."""
        return subprocess.Popen([COMMAND, *map(str, args)], cwd=self.dir, env=self.env, **options)

    def cli(self, *args, code=0, stdin=b"", installed=False):
        """Runs a command to its end and checks its exit code. The result's `out` and `err` are text."""
        words = [str(arg) for arg in args]
        if installed or self._changes_how_python_starts():
            done = subprocess.run([COMMAND, *words], cwd=self.dir, env=self.env, input=stdin, capture_output=True)
        elif _needs_a_process(words) or not in_process.is_possible():
            done = forked.run(words, cwd=self.dir, env=self.env, stdin=stdin)
        else:
            done = in_process.run(words, cwd=self.dir, env=self.env, stdin=stdin)
        done.out = done.stdout.decode()
        done.err = done.stderr.decode()
        assert done.returncode == code, done.out + done.err
        assert "forkmind/cli/app.py" not in done.err, done.err  # A traceback.
        return done

    def _changes_how_python_starts(self):
        settings = {name: value for name, value in self.env.items() if _READ_AT_START.fullmatch(name)}
        # The tests and their forks can already import from the checkout.
        settings["PYTHONPATH"] = settings.get("PYTHONPATH", "").removesuffix(f"{os.pathsep}{ROOT}")
        return settings != _PYTHON_SETTINGS

    def json(self, *args, code=0, installed=False):
        """Runs a command with `--json` and returns what it printed, parsed."""
        return json.loads(self.cli(*args, "--json", code=code, installed=installed).out)

    def python(self, program, *flags, args=(), code=0):
        """Records the Python source `program` with `forkmind run`."""
        return self.cli("run", *flags, "--", sys.executable, "-c", program, *args, code=code)

    def start(self, *flags, command="start", installed=False, shared=False):
        """Starts a server and waits until it listens. Sets `process`, `port` and `url`.

        `shared` says that many tests will use it, which makes it cheap enough for `--quick`.
        """
        if not shared:
            skip_if_quick()
        words = [command, *map(str, flags)]
        self._log = self.home / f"server-{id(self)}.log"
        with self._log.open("wb") as log, Path(os.devnull).open("rb") as nothing:
            streams = {"stdin": nothing, "stdout": log, "stderr": log}
            if installed or self._changes_how_python_starts():
                self.process = self.spawn(*words, **streams)
            else:
                self.process = forked.ForkedCommand(words, cwd=self.dir, env=self.env, **streams)
        eventually(lambda: re.search(r"listening on.*\n", self.log) or self.process.poll() is not None)
        assert self.process.poll() is None, self.log
        self.port = int(re.search(r"listening on http://\S+:(\d+)", self.log)[1])
        self.url = f"http://127.0.0.1:{self.port}"
        return self

    @property
    def log(self):
        return self._log.read_text()

    def stop(self):
        """Ends the server with SIGTERM, and checks that it ended well."""
        self.process.terminate()
        assert self.process.wait(30) == 0, self.log
        assert "Traceback" not in self.log, self.log

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def send(self, method, path, body=None, headers=None):
        """Sends a request to the server and returns the connection, with nothing read."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        connection.request(method, path, None if body is None else encode(body), headers or {})
        return connection

    def http(self, method, path, body=None, headers=None):
        with closing(self.send(method, path, body, headers)) as connection:
            response = connection.getresponse()
            headers = {name.lower(): value for name, value in response.getheaders()}
            try:
                return Reply(status=response.status, headers=headers, body=response.read(), cut=False)
            except http.client.IncompleteRead as error:
                return Reply(status=response.status, headers=headers, body=error.partial, cut=True)

    def get(self, path):
        reply = self.http("GET", path)
        assert reply.status == 200, reply.body
        return reply.json

    def node(self, ref):
        return self.get(f"/api/node/{ref}")

    def chat(self, *messages, headers=None, path=CHAT, **fields):
        return self.http("POST", path, {"model": "m", "messages": messages, **fields}, headers)
