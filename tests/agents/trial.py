"""Records one agent in a project of its own, and reruns it once its provider and its web service are gone."""

import json
import os
import re
import socketserver
import subprocess
import threading
from contextlib import contextmanager

from tests.agents import scripts
from tests.support.sandbox import COMMAND, Sandbox
from tests.support.upstream import Upstream

_TIMEOUT_S = 600
_GIT_CONFIG = "[user]\nname = Tester\nemail = tester@example.com\n"


class TrialError(Exception):
    """The agent's run or rerun did not go as it should."""


class _OutsideRequest(socketserver.StreamRequestHandler):
    def handle(self):
        self.server.requests.append(self.rfile.readline().decode(errors="replace").strip())


@contextmanager
def dead_end_proxy():
    """An HTTP proxy that forwards nothing. Gives its URL, and the list of what it was asked for."""
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), _OutsideRequest) as server:
        server.requests = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_address[1]}", server.requests
        finally:
            server.shutdown()


class Trial:
    """One agent's project, under `root`. Whatever the agent asks of the internet goes to `proxy_url`."""

    def __init__(self, case, venv, root, proxy_url):
        self._case = case
        self._venv = venv
        self._root = root
        self._proxy_url = proxy_url

    def record(self):
        """Returns how many requests the provider got."""
        case = self._case
        with Upstream(case.model) as provider, Upstream(scripts.weather_service) as service:
            self._box = Sandbox(self._root, provider.url)
            self._prepare_project()
            command = [word.format(service=service.url) for word in case.command]
            done = self._run(COMMAND, "run", "--name", "base", *case.run_flags, "--", *command, stdin=case.stdin)
        self._answer = self._answer_in(done.stdout)
        if case.check:
            self._run("sh", "-c", case.check)
        self._project_state = self._git_state()
        return len(provider.seen)

    def rerun(self):
        """Returns the rerun's report."""
        case = self._case
        check = ["--check", case.check] if case.check else []
        done = self._run(COMMAND, "rerun", "base", "--offline", "--strict", "--json", *case.rerun_flags, *check)
        if self._answer_in(done.stderr) != self._answer:
            raise TrialError(f"The rerun's answer is not {self._answer!r}:\n{done.stderr}")
        if self._git_state() != self._project_state:
            raise TrialError(f"The rerun changed the real project:\n{self._git_state()}")
        return json.loads(done.stdout)

    def _prepare_project(self):
        case = self._case
        box = self._box
        (packages,) = self._venv.glob("lib/python*/site-packages")
        box.env |= {name: value.format(packages=packages) for name, value in case.env.items()}
        box.env["PATH"] = f"{self._venv / 'bin'}{os.pathsep}{os.defpath}"
        box.env["OPENAI_API_KEY"] = "scripted"
        box.env["HTTPS_PROXY"] = self._proxy_url
        _write_files(box.home, {".gitconfig": _GIT_CONFIG, **case.home_files})
        _write_files(box.dir, case.files)
        self._run("sh", "-c", "git init -q && git add . && git commit -qm Begin")

    def _answer_in(self, output):
        if self._case.answer is None:
            return None
        answer = re.search(self._case.answer, output)
        if answer is None:
            raise TrialError(f"The agent printed no answer:\n{output}")
        return answer[0]

    def _git_state(self):
        return self._run("sh", "-c", "git reflog && git status --short").stdout

    def _run(self, *command, stdin=""):
        box = self._box
        done = subprocess.run(
            command, cwd=box.dir, env=box.env, input=stdin, capture_output=True, text=True, timeout=_TIMEOUT_S
        )
        if done.returncode:
            words = " ".join(map(str, command))
            raise TrialError(f"`{words}` exited with {done.returncode}:\n{done.stdout}{done.stderr}")
        return done


def _write_files(folder, files):
    for name, text in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
