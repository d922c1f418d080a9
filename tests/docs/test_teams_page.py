"""The manual's `console` blocks, with this test's servers in place of the ones that they name."""

import re
import subprocess

import pytest

from tests.docs.test_pages import blocks
from tests.support import ROOT, eventually, need, user
from tests.support.recording import Recorder
from tests.support.sandbox import CURL
from tests.telemetry.conftest import receiver  # noqa: F401

DATABASE = "postgresql://forkmind:PASSWORD@db.internal/forkmind"


def shell(box, script):
    done = subprocess.run(["sh", "-ec", script], cwd=box.dir, env=box.env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def start(box, script):
    """Start the server on the script's `forkmind start` line, in the environment that the lines before it make."""
    before, _, flags = script.partition("forkmind start")
    box.env = dict(line.split("=", 1) for line in shell(box, f"{before} env").splitlines())
    box.start(*flags.partition("\n")[0].split())


@pytest.fixture
def teams(postgres):
    need("OpenSSL", "openssl")
    url = postgres.new_database()
    return [
        block.replace(DATABASE, url).replace("--workers 4", "--workers 2") for block in blocks("teams.md", "console")
    ]


def test_a_teams_server_and_its_agents(box, teams):
    start(box, teams[0])
    wrapper = "import forkmind; forkmind.ForkMindOpenAI(api_key='k').chat.completions.create(model='m', messages=[])"
    shell(box, f'{teams[1].replace("https://forkmind.internal", box.url)}{CURL}\npython -c "{wrapper}"')
    box.stop()
    assert box.open().stats().nodes == 2


def test_moving_a_history(box, teams):
    with Recorder(box) as record:
        node = record.chat(user("moved")).node_id
    assert shell(box, f"{teams[2]}FORKMIND_DATABASE_URL=$TEAM forkmind search moved").count(node) == 1


def test_naming_users(box, teams):
    shell(box, teams[3])
    assert [(token.name, token.state) for token in box.open().tokens.list()] == [("ada", "active"), ("ci", "revoked")]


def test_composes_secrets_are_made_once(box, teams):
    script = teams[-1].replace("docker compose up", "cat .env")
    first_env = shell(box, script)
    assert shell(box, script) == first_env
    needed = set(re.findall(r"\$\{(\w+):\?", (ROOT / "compose.yaml").read_text()))
    assert set(re.findall(r"^(\w+)=\w{48}$", first_env, re.M)) == needed


def test_a_local_server_and_its_programs(box):
    [block] = blocks("recording.md", "console")
    start(box, block)
    shell(box, block.partition("\n")[2].replace("http://127.0.0.1:4500", box.url) + CURL)
    assert box.open().stats().nodes == 1


def test_exporting_spans(box, receiver):  # noqa: F811
    box.cli("run", "--", "sh", "-c", CURL)
    once, following, server = (
        blocks("telemetry.md", "console")[0].replace("http://localhost:4318", receiver.url).splitlines()
    )
    shell(box, f"{once}\n{following.removesuffix(' --follow')}")
    assert len(receiver.spans) == 2
    start(box, server)
    node = box.chat(user("live")).id
    eventually(lambda: node in receiver.nodes)
