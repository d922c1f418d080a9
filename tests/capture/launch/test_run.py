"""`forkmind run`: where a program's calls go, and with which key."""

import json
import subprocess
import sys

import pytest

from forkmind import InputError
from forkmind.capture.launch.environment import plan_redirection
from tests.support import ROOT, need
from tests.support.sandbox import CURL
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
    assert "9 calls" in done.err
    assert "forkmind" not in done.out
    project = box.open()
    steps = project.steps("tour").items[::-1]
    assert [step.step for step in steps] == list(range(1, 10))
    assert [step.parent_id for step in steps] == [None if n % 3 == 0 else steps[n - 1].id for n in range(9)]
    assert [project.node(step.id).dialect for step in steps[::3]] == ["chat", "responses", "messages"]


def test_input_output_and_the_exit_code_pass_through(box):
    done = box.cli("run", "sh", "-c", "cat; echo said >&2; exit 7", stdin=b"piped", code=7)
    assert done.out == "piped"
    assert done.err.startswith("said\n")
    assert "made no LLM call" in done.err
    run = box.open().run("last")
    assert run.exit_code == 7
    assert run.command[0] == "sh"
    assert run.cwd == str(box.dir)
    assert run.ended_at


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
    assert upstream.seen == []
    assert box.open().run("last").totals.attempts == 5


def test_a_frameworks_variable_does_not_redirect_the_official_sdk(box, upstream):
    with Upstream() as third_party:
        box.env["OPENAI_API_BASE"] = third_party.url
        box.python(POST, args=[OPENAI, "OPENAI_API_BASE:/responses"])
    assert [seen.path for seen in upstream.seen] == ["/v1/chat/completions"]
    assert [seen.path for seen in third_party.seen] == ["/responses"]


def test_a_flag_beats_the_environment(box, upstream):
    with Upstream() as chosen:
        box.env["OPENAI_BASE_URL"] = upstream.url
        box.python(POST, "--upstream", chosen.url, args=[OPENAI])
    assert len(chosen.seen) == 1
    assert upstream.seen == []
    assert "one of them" in box.cli("run", "--provider", "mock", "--upstream", upstream.url, "true", code=2).err


def test_another_provider_gets_its_own_key_and_not_the_defaults(box, upstream):
    box.configure_user(f'[providers.mine]\nurl = "{upstream.url}"\nkey_env = "MINE_KEY"')
    box.env |= {"OPENAI_API_KEY": "for-openai", "ANTHROPIC_AUTH_TOKEN": "for-anthropic", "MINE_KEY": "for-mine"}
    box.env |= {"AZURE_OPENAI_ENDPOINT": upstream.url, "AZURE_OPENAI_API_KEY": "for-azure"}
    env = json.loads(box.python(ENVIRONMENT, "--provider", "mine").out)
    assert env["AZURE_OPENAI_API_KEY"] == "for-mine"
    assert env["OPENAI_API_KEY"] == "for-mine"
    assert env["ANTHROPIC_API_KEY"] == "for-mine"
    assert env.get("ANTHROPIC_AUTH_TOKEN") is None
    assert json.loads(box.python(ENVIRONMENT).out)["OPENAI_API_KEY"] == "for-openai"


@pytest.mark.parametrize(
    ("own", "sent", "arrives"),
    [
        ("for-mine", "a-sign-in", "Bearer for-mine"),
        ("", "sk-ant-oat01-x", None),
        ("", "in-its-code", "Bearer in-its-code"),
    ],
)
def test_another_provider_gets_no_key_that_the_program_has_from_elsewhere(box, upstream, own, sent, arrives):
    box.configure_user(f'[providers.mine]\nurl = "{upstream.url}"\nkey_env = "MINE_KEY"')
    box.env["MINE_KEY"] = own
    box.cli("run", "--provider", "mine", "sh", "-c", f"{CURL} -H 'authorization: Bearer {sent}'")
    assert upstream.seen[0].headers.get("authorization") == arrives


def test_claude_code_is_asked_about_no_key_and_cannot_pass_the_proxy_by(box):
    (box.dir / "claude").write_text('echo "$ANTHROPIC_AUTH_TOKEN/$ANTHROPIC_API_KEY"')
    (box.dir / "claude").chmod(0o755)
    assert box.cli("run", "--provider", "mock", "./claude").out == "forkmind-no-key/\n"
    (box.home / ".claude").mkdir()
    (box.home / ".claude/settings.json").write_text('{"env": {"ANTHROPIC_BASE_URL": "http://127.0.0.1:9"}}')
    assert "settings.json sets" in box.cli("run", "./claude", code=2).err


def test_codex_is_known_behind_npx(box):
    (box.dir / "npx").write_text('echo "$@"')
    (box.dir / "npx").chmod(0o755)
    arguments = box.cli("run", "./npx", "-y", "@openai/codex@latest", "exec").out
    assert arguments.startswith("-y @openai/codex@latest -c model_provider=")
    assert arguments.endswith(" exec\n")


def test_the_program_reaches_the_proxy_past_an_http_proxy(box, upstream):
    with Upstream() as http_proxy:
        box.env["http_proxy"] = http_proxy.url
        box.python(POST, args=[OPENAI])
    assert http_proxy.seen == []
    assert len(upstream.seen) == 1


def test_a_base_url_in_dotenv_is_not_silently_overridden(box):
    del box.env["FORKMIND_OPENAI_UPSTREAM"]
    (box.dir / ".env").write_text('export OPENAI_BASE_URL="http://127.0.0.1:9/v1"\n')
    box.dir = box.dir / "below"
    box.dir.mkdir()
    assert "--upstream" in box.cli("run", "true", code=2).err


@pytest.mark.parametrize(
    "command",
    [["python", "app/agent.py"], ["python", "-m", "app.agent"], ["app/agent.py"], ["sh", "-c", "python app/agent.py"]],
)
def test_a_dotenv_beside_the_script_counts_too(box, command):
    del box.env["FORKMIND_OPENAI_UPSTREAM"]
    (box.dir / "app").mkdir()
    (box.dir / "app/agent.py").touch()
    (box.dir / "app/.env").write_text("OPENAI_BASE_URL=${GATEWAY}/v1\n")
    with pytest.raises(InputError, match="name an upstream"):
        plan_redirection(box.settings(), box.dir, None, None, command=command)
    assert plan_redirection(box.settings(), box.dir, None, None, command=["python", "a.py", "app/.env"]).overrides == {}
    (box.dir / "app/.env").write_text("OPENAI_BASE_URL=\nANOTHER=1\n")
    assert (
        plan_redirection(box.settings(), box.dir, None, None, command=[*command, "", "/", "x" * 5000]).overrides == {}
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_a_dotenv_is_read_as_its_libraries_read_it(box, caplog, encoding):
    del box.env["FORKMIND_OPENAI_UPSTREAM"]
    setting = "OPENAI_BASE_URL = 'http://127.0.0.1:9/v1'  # local"
    (box.dir / ".env").write_text(f'not a setting\r\nNOTE="was\r\n{setting}\r\n"\r\n', encoding)
    assert plan_redirection(box.settings(), box.dir, None, None).overrides == {}
    assert caplog.records == []
    (box.dir / ".env").write_text(f"{setting}\r\n", encoding)
    with pytest.raises(InputError, match="sets OPENAI_BASE_URL"):
        plan_redirection(box.settings(), box.dir, None, None)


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
    assert upstream.seen[0].path == "/x/responses"
    assert box.open().run("last").command == ["./codex", "exec"]


def test_a_script_without_an_interpreter_line_runs(box):
    (box.dir / "plain").write_text('echo "$1"')
    (box.dir / "plain").chmod(0o755)
    assert box.cli("run", "./plain", "two words").out == "two words\n"


@pytest.mark.parametrize("redirection", ["2>/dev/full", "2>&-"])
def test_a_summary_that_nobody_can_read_changes_nothing(box, redirection):
    script = f"forkmind run -- sh -c 'echo hi; exit 7' {redirection}"
    done = subprocess.run(["sh", "-c", script], cwd=box.dir, env=box.env, capture_output=True)
    assert done.returncode == 7
    assert done.stdout == b"hi\n"


def test_a_store_among_other_files_hides_only_its_own_from_git(box):
    git = [need("git", "git"), "-C", box.dir]
    subprocess.run([*git, "init", "-q"], env=box.env, check=True)
    (box.dir / "app.py").touch()
    box.env["FORKMIND_DIR"] = "."
    box.cli("run", "--name", "a/b", "sh", "-c", CURL)
    assert subprocess.check_output([*git, "status", "--short"], env=box.env) == b"?? .gitignore\n?? app.py\n"
    assert box.start().get("/api/runs/a%2Fb")["name"] == "a/b"
    assert len(box.get("/api/runs/a%2Fb/steps")["items"]) == 1
