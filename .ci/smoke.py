"""Tries the ForkMind that is installed beside this Python, on any operating system.

It covers what differs between systems and between versions of the dependencies. It needs only a plain install, and
works in a temporary home against the mock provider.
"""

import json
import os
import shutil
import socket
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

FORKMIND = shutil.which("forkmind", path=sysconfig.get_path("scripts")) or sys.exit("Install ForkMind first.")
ON_WINDOWS = sys.platform == "win32"
TIMEOUT_S = 120
TEXT = "naïve ☕ 海"
ARGUMENTS = [TEXT, "a&b|c", "%PATH%", 'model="a b"', "folder name\\", "^!", ""]

# Sends its arguments to the model.
AGENT = """
import json, os, sys, urllib.request
body = {"model": "any", "messages": [{"role": "user", "content": json.dumps(sys.argv[1:])}]}
url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
request = urllib.request.Request(url, json.dumps(body).encode(), {"content-type": "application/json"})
urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request).read()
"""

# Prints what a live branch takes a listening socket for.
LIST_SOCKETS = """
import socket
from forkmind.livebranch.agent.descriptors import survey
with socket.create_server(("127.0.0.1", 0)) as listener:
    print({descriptor.number: descriptor.kind for descriptor in survey([])}[listener.fileno()])
"""


class Project:
    """An empty project with a home and an environment of its own."""

    def __init__(self, root: Path, upstream: str) -> None:
        self.home = root / "home"
        self.folder = root / "my project"
        self.programs = root / "my programs"
        for folder in (self.home, self.folder, self.programs):
            folder.mkdir()
        self.env = {name: os.environ[name] for name in ("SYSTEMROOT", "COMSPEC", "PATHEXT") if name in os.environ}
        self.env |= dict.fromkeys(("HOME", "USERPROFILE", "APPDATA", "LOCALAPPDATA", "TEMP"), str(self.home))
        self.env |= {
            "PATH": f"{self.programs}{os.pathsep}{os.defpath}",
            "FORKMIND_DIR": str(self.folder / ".forkmind"),
            "FORKMIND_KEY_DIR": str(self.home / "keys"),
            "FORKMIND_AUTHOR": "smoke",
            "FORKMIND_OPENAI_UPSTREAM": upstream,
            "FORKMIND_ANTHROPIC_UPSTREAM": upstream,
            "FORKMIND_GEMINI_UPSTREAM": upstream,
        }

    def start(self, *command: str) -> "subprocess.Popen[bytes]":
        return subprocess.Popen(command, cwd=self.folder, env=self.env, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def run(self, *command: str, stdin: str = "") -> str:
        options = {"cwd": self.folder, "env": self.env, "timeout": TIMEOUT_S}
        return subprocess.check_output(command, input=stdin.encode(), **options).decode()

    def forkmind(self, *words: str, stdin: str = "") -> str:
        return self.run(FORKMIND, *words, stdin=stdin)

    def last_prompt(self) -> str:
        return json.loads(self.forkmind("show", "--json"))["request"]["messages"][-1]["content"]


def help_is_shown(project: Project) -> None:
    assert "--provider" in project.forkmind("run", "--help")


def a_shim_is_recorded_with_its_arguments(project: Project) -> None:
    (project.programs / "agent.py").write_text(AGENT)
    # As npm does, which puts a shell script beside the batch file on Windows too.
    script = project.programs / "agent"
    script.write_text(f'#!/bin/sh\nexec "{sys.executable}" "$0.py" "$@"\n')
    script.chmod(0o755)
    (project.programs / "agent.cmd").write_text(f'@"{sys.executable}" "%~dp0agent.py" %*\n')
    project.forkmind("run", "--name", "first", "--provider", "mock", "--", "agent", *ARGUMENTS)
    assert json.loads(project.last_prompt()) == ARGUMENTS


def a_run_is_served_again(project: Project) -> None:
    project.forkmind("rerun", "first", "--offline", "--", "agent", *ARGUMENTS)


def a_call_is_forked(project: Project) -> None:
    project.forkmind("fork", "HEAD", "--provider", "mock", "--system", "Be brief.")


def pipes_carry_utf_8(project: Project) -> None:
    project.forkmind("session", "create", "trial")
    printed = project.forkmind("chat", "trial", "--provider", "mock", stdin=f"{TEXT}\n")
    assert project.last_prompt() == TEXT
    assert TEXT in printed


def a_capsule_is_saved(project: Project) -> None:
    project.forkmind("context", "save", "--from-node", "HEAD")
    project.forkmind("verify")


def a_backup_fills_an_empty_folder(project: Project) -> None:
    target = project.home / "backup"
    target.mkdir()
    project.forkmind("backup", str(target))
    assert (target / "history.db").exists()


def mcp_answers(project: Project) -> None:
    with project.start(FORKMIND, "mcp") as server:

        def send(**message: object) -> None:
            server.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
            server.stdin.flush()

        def ask(method: str, **params: object) -> dict:
            send(id=method, method=method, params=params)
            return json.loads(server.stdout.readline())["result"]

        ask("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo={"name": "smoke", "version": "1"})
        send(method="notifications/initialized")
        tools = {tool["name"]: tool for tool in ask("tools/list")["tools"]}
        assert tools["forkmind_search"]["annotations"]["readOnlyHint"]
        found = ask("tools/call", name="forkmind_search", arguments={"query": TEXT})
        assert TEXT in json.loads(found["content"][0]["text"])["results"][0]["snippet"]
        refused = ask("tools/call", name="forkmind_search", arguments={})
        assert refused["isError"]
        assert "query" in json.loads(refused["content"][0]["text"])["error"]


def a_listener_is_recognised(project: Project) -> None:
    if not ON_WINDOWS:  # It has no live branches.
        assert project.run(sys.executable, "-c", LIST_SOCKETS).strip() == "listener"


# In order: the later ones use what the earlier ones recorded.
STEPS = (
    help_is_shown,
    a_shim_is_recorded_with_its_arguments,
    a_run_is_served_again,
    a_call_is_forked,
    pipes_carry_utf_8,
    a_capsule_is_saved,
    a_backup_fills_an_empty_folder,
    mcp_answers,
    a_listener_is_recognised,
)


def main() -> None:
    with tempfile.TemporaryDirectory() as root, socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))  # A call that misses the mock fails here, and reaches no provider.
        project = Project(Path(root), upstream=f"http://127.0.0.1:{refusing.getsockname()[1]}")
        for step in STEPS:
            print(f"== {step.__name__.replace('_', ' ')}", flush=True)
            step(project)
    print("The smoke test passed.")


if __name__ == "__main__":
    main()
