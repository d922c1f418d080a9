import json
import os
import pty
import select
import signal
import subprocess
import sys
import time

import pytest

from tests.support import ROOT
from tests.support.sandbox import COMMAND
from tests.support.upstream import Upstream

POST = """
import os, sys, urllib.request as u
for target in sys.argv[1:]:
    name, _, path = target.partition(":")
    u.urlopen(os.environ[name] + path, b'{"messages":[{"role":"user","content":"%s"}]}' % name.encode()).read()
"""
OPENAI = "OPENAI_BASE_URL:/chat/completions"
ENVIRONMENT = "import json, os; print(json.dumps(dict(os.environ)))"


def test_the_example_is_three_chains(box):
    done = box.cli("run", "--name", "tour", "--provider", "mock", "--", "python", ROOT / "examples/chat.py")
    assert "9 calls" in done.err and "forkmind" not in done.out
    project = box.open()
    steps = project.steps("tour").items[::-1]
    assert [step.step for step in steps] == list(range(1, 10))
    assert [step.parent_id for step in steps] == [None if n % 3 == 0 else steps[n - 1].id for n in range(9)]
    assert [project.node(step.id).dialect for step in steps[::3]] == ["chat", "responses", "messages"]


def test_input_output_and_the_exit_code_pass_through(box):
    done = box.cli("run", "sh", "-c", "cat; echo said >&2; exit 7", stdin=b"piped", code=7)
    assert done.out == "piped" and done.err.startswith("said\n") and "made no LLM call" in done.err
    run = box.open().run("last")
    assert (run.exit_code, run.command[0], run.cwd) == (7, "sh", str(box.dir)) and run.ended_at


def test_a_missing_program_leaves_no_run(box):
    assert "no such program" in box.cli("run", "--", "no-such-program", code=127).err
    assert not box.store.exists()


def test_base_urls_already_set_stay_the_upstreams(box, upstream):
    with Upstream() as own:
        targets = {
            OPENAI: "/gateway",
            "OPENAI_API_BASE:/responses": "/other/v1/",
            "ANTHROPIC_BASE_URL:/v1/messages": "/claude",
            "AZURE_OPENAI_ENDPOINT:/openai/deployments/d/chat/completions": "/",
        }
        box.env |= {target.partition(":")[0]: own.url + path for target, path in targets.items()}
        box.python(POST, args=[*targets, "ANTHROPIC_API_URL:/messages"])
    assert [seen.path for seen in own.seen] == [
        "/gateway/chat/completions",
        "/other/v1/responses",
        "/claude/v1/messages",
        "/openai/deployments/d/chat/completions",
        "/claude/v1/messages",
    ]
    assert upstream.seen == [] and box.open().run("last").totals.attempts == 5


def test_a_frameworks_variable_does_not_redirect_the_official_sdk(box, upstream):
    with Upstream() as third_party:
        box.env["OPENAI_API_BASE"] = third_party.url
        box.python(POST, args=[OPENAI, "OPENAI_API_BASE:/responses"])
    assert [[seen.path for seen in one.seen] for one in (upstream, third_party)] == [
        ["/v1/chat/completions"],
        ["/responses"],
    ]


def test_a_flag_beats_the_environment(box, upstream):
    with Upstream() as chosen:
        box.env["OPENAI_BASE_URL"] = upstream.url
        box.python(POST, "--upstream", chosen.url, args=[OPENAI])
    assert (len(chosen.seen), upstream.seen) == (1, [])
    assert "one of them" in box.cli("run", "--provider", "mock", "--upstream", upstream.url, "true", code=2).err


def test_another_provider_gets_its_own_key_and_not_the_defaults(box, upstream):
    box.configure_user(f'[providers.mine]\nurl = "{upstream.url}"\nkey_env = "MINE_KEY"')
    box.env |= {"OPENAI_API_KEY": "for-openai", "ANTHROPIC_AUTH_TOKEN": "for-anthropic", "MINE_KEY": "for-mine"}
    box.env |= {"AZURE_OPENAI_ENDPOINT": upstream.url, "AZURE_OPENAI_API_KEY": "for-azure"}
    env = json.loads(box.python(ENVIRONMENT, "--provider", "mine").out)
    assert env["AZURE_OPENAI_API_KEY"] == "for-mine"
    assert (env["OPENAI_API_KEY"], env["ANTHROPIC_API_KEY"], env.get("ANTHROPIC_AUTH_TOKEN")) == (
        "for-mine",
        "for-mine",
        None,
    )
    assert json.loads(box.python(ENVIRONMENT).out)["OPENAI_API_KEY"] == "for-openai"


def test_the_program_reaches_the_proxy_past_an_http_proxy(box, upstream):
    with Upstream() as http_proxy:
        box.env["http_proxy"] = http_proxy.url
        box.python(POST, args=[OPENAI])
    assert (http_proxy.seen, len(upstream.seen)) == ([], 1)


def test_a_base_url_in_dotenv_is_not_silently_overridden(box):
    del box.env["FORKMIND_OPENAI_UPSTREAM"]
    (box.dir / ".env").write_text('export OPENAI_BASE_URL="http://127.0.0.1:9/v1"\n')
    box.dir = box.dir / "below"
    box.dir.mkdir()
    assert "--upstream" in box.cli("run", "true", code=2).err


def test_codex_gets_overrides_that_keep_its_own_provider(box, upstream):
    (box.home / ".codex").mkdir()
    (box.home / ".codex/config.toml").write_text(
        f'model_provider="own"\n[model_providers.own]\nbase_url="{upstream.url}/x"'
    )
    (box.dir / "codex").write_text(
        f"#!{sys.executable}\nimport sys, tomllib, urllib.request as u\n"
        "config = tomllib.loads('\\n'.join(sys.argv[2:-1:2]))\n"
        "u.urlopen(config['model_providers'][config['model_provider']]['base_url'] + '/responses', b'{}')\n"
        "print(config['model_provider'], sys.argv[-1])"
    )
    (box.dir / "codex").chmod(0o755)
    assert box.cli("run", "./codex", "exec").out == "own exec\n"
    assert upstream.seen[0].path == "/x/responses" and box.open().run("last").command == ["./codex", "exec"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_signals_reach_the_program(box, number):
    program = "import signal, time; signal.signal(2, signal.SIG_DFL); print(flush=True); time.sleep(60)"
    with box.spawn("run", sys.executable, "-c", program, stdout=subprocess.PIPE, start_new_session=True) as process:
        process.stdout.readline()
        process.send_signal(number)
    assert process.returncode == box.open().run("last").exit_code == 128 + number


INTERACTIVE = """
import os, signal, sys, time
interrupts = []
signal.signal(signal.SIGINT, lambda *_: (interrupts.append(1), os.write(1, b"interrupted\\n")))
print("ready", os.isatty(0), os.isatty(1), flush=True)
while not interrupts:  # Python would not handle a signal that came just before a blocking read.
    time.sleep(0.02)
typed = input()
exec(sys.argv.pop(1))
print("got", typed, len(interrupts))
"""


def test_a_program_keeps_the_terminal_and_outlives_ctrl_c(box, upstream):
    ours, theirs = pty.openpty()
    take_terminal = "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"
    command = [sys.executable, "-c", take_terminal, COMMAND, "run", sys.executable, "-c", INTERACTIVE, POST, OPENAI]
    with subprocess.Popen(command, stdin=theirs, cwd=box.dir, env=box.env) as process:
        os.close(theirs)
        screen = b""
        for awaited, keys in [(b"ready True True", b"\x03"), (b"interrupted", b"hello\n"), (b"1 call", b"")]:
            while awaited not in screen:
                if not select.select([ours], [], [], 60)[0]:
                    os.killpg(process.pid, signal.SIGKILL)
                    pytest.fail(f"{awaited} did not appear in {screen}")
                screen += os.read(ours, 1024)
            os.write(ours, keys)
    os.close(ours)
    assert (process.returncode, len(upstream.seen)) == (0, 1) and b"got hello 1" in screen


def test_a_run_that_is_suspended_goes_on(box):
    with box.spawn("run", "--", "sh", "-c", "echo up; read line", stdin=subprocess.PIPE, stdout=subprocess.PIPE) as run:
        run.stdout.readline()
        for number in (signal.SIGSTOP, signal.SIGCONT) * 2:
            time.sleep(0.3)  # Longer than it waits for a signal at a time.
            run.send_signal(number)
        run.communicate(b"\n")
    assert run.returncode == 0
