"""The real boto3 client, with made-up keys, against a Bedrock on loopback that checks signatures."""

import os
import re
import sys
from base64 import b64encode
from itertools import count
from unittest.mock import patch

import pytest
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

import forkmind
from forkmind.providers import aws
from forkmind.providers.registry import BEDROCK as BEDROCK_PROVIDER
from forkmind.providers.registry import Provider
from forkmind.wire.bedrock import BEDROCK
from forkmind.wire.neutral import Text, ToolCall, Usage
from tests.pytest_plugin.support import recordings, run_pytest
from tests.support import ROOT, bedrock_agent, encode
from tests.support.upstream import Answer, Upstream
from tests.support.web import server_tls, trust_test_servers, web_run

KEYS = {
    "AWS_ACCESS_KEY_ID": "MADEUPKEYID",
    "AWS_SECRET_ACCESS_KEY": "made-up-secret",
    "AWS_SESSION_TOKEN": "made-up-session",
}
BEARER_TOKEN = "made-up-bearer"
SUITE = """
import os, pytest
from tests.support import bedrock_agent

client = bedrock_agent.connect(os.environ["FORKMIND_BEDROCK_UPSTREAM"])
pytestmark = pytest.mark.forkmind

def test_agent(forkmind):
    assert bedrock_agent.work(client, stream=True) == "It says milk."
    assert bedrock_agent.embed(client) == ([0.5], "1000")
    assert bedrock_agent.invoke_stream(client) == b"Hello."
    forkmind.assert_called("read")

def test_changed(forkmind):
    bedrock_agent.embed(client, "new" if forkmind.offline else "old")
"""


def is_signed(seen):
    """Returns whether the signature fits the host, path and body that arrived."""
    stated = re.search(r"/([\w-]+)/bedrock/.*Headers=(.*), Signature=(\w+)", seen.headers.get("authorization", ""))
    if not stated:
        return False
    region, names, signature = stated.groups()
    headers = {name: seen.headers[name] for name in names.split(";")}
    request = AWSRequest("POST", f"https://{seen.headers['host']}{seen.path}", headers, seen.body)
    request.context["timestamp"] = seen.headers["x-amz-date"]
    auth = SigV4Auth(Credentials(*KEYS.values()), "bedrock", region)
    return signature == auth.signature(auth.string_to_sign(request, auth.canonical_request(request)), request)


def invoke(seen):
    if not is_signed(seen):
        return Answer([encode({"message": "The signature does not match."})], status=403)
    if seen.path.endswith("-stream"):
        frame = BEDROCK.framing.frame("chunk", encode({"bytes": b64encode(b"Hello.").decode()}))
        return Answer([frame], headers={"content-type": BEDROCK.framing.content_type})
    headers = {"content-type": "application/json", "x-amzn-bedrock-input-token-count": "1000"}
    return Answer([encode({"embedding": [0.5]})], headers=headers)


def converse_or_invoke(seen):
    return invoke(seen) if "/invoke" in seen.path else converse(seen)


def converse(seen, call_ids=count()):  # noqa: B008 - Every call gets an id of its own.
    if not is_signed(seen) and seen.headers.get("authorization") != f"Bearer {BEARER_TOKEN}":
        return Answer([encode({"message": "The signature does not match."})], status=403)
    has_result = "toolResult" in seen.json["messages"][-1]["content"][0]
    part = Text("It says milk.") if has_result else ToolCall(f"tooluse_{next(call_ids)}", "read", {"path": "notes"})
    response = BEDROCK.renderer.response("r", "m", [part], Usage(input=1000, output=10))
    if seen.path.endswith("-stream"):
        return Answer(BEDROCK.renderer.events(response), headers={"content-type": BEDROCK.framing.content_type})
    return Answer([encode(response)])


@pytest.fixture
def bedrock(box):
    with Upstream(converse_or_invoke, tls=server_tls()) as server:
        trust_test_servers(box)
        box.env |= KEYS | {"FORKMIND_BEDROCK_UPSTREAM": server.url}
        yield server


def record(box, url=None, *, stream=False):
    """Runs the agent in this process under `run --http`, and returns its last node. No `url` means the run's proxy."""
    with web_run(box) as run, patch.dict(os.environ, run.env, clear=True):
        bedrock_agent.work(bedrock_agent.connect(url or run.env["FORKMIND_PROXY"]), stream=stream)
    return box.json("show", f"{run.id}:2")


@pytest.mark.parametrize("stream", [False, True])
def test_signed_calls_are_recorded_as_a_conversation_without_their_credentials(box, bedrock, stream):
    node = record(box, bedrock.url, stream=stream)
    assert node["turn"]["text"] == "It says milk."
    assert node["meta"]["parentRule"] == "prefix"
    assert node["meta"]["cost"] == pytest.approx(0.0000364)
    assert "/eu-west-1/" in bedrock.seen[0].headers["authorization"]
    stored = box.cli("export").out
    for credential in (*KEYS.values(), "Signature="):
        assert credential not in stored
    assert box.json("verify")["problems"] == []


def test_a_call_that_was_signed_for_the_proxy_is_signed_again(box, bedrock):
    assert record(box)["turn"]["text"] == "It says milk."


@pytest.mark.parametrize("is_signed_for_proxy", [False, True])
def test_invoke_model_is_an_other_call_with_its_tokens_and_cost(box, bedrock, is_signed_for_proxy):
    with web_run(box) as run, patch.dict(os.environ, run.env, clear=True):
        bedrock_agent.embed(bedrock_agent.connect(run.env["FORKMIND_PROXY"] if is_signed_for_proxy else bedrock.url))
        [call] = run.calls("provider")
    assert call.meta.model == bedrock_agent.EMBEDDER
    assert call.meta.input_tokens == 1000
    assert call.meta.cost == pytest.approx(0.0001)


def test_a_record_block_redirects_a_client_that_was_made_before_it(box, bedrock):
    with patch.dict(os.environ, box.env | {"AWS_CA_BUNDLE": box.env["SSL_CERT_FILE"]}, clear=True):
        client = bedrock_agent.connect(bedrock.url)
        os.environ["AWS_SECRET_ACCESS_KEY"] = "another-secret"  # So that signing again would fail.
        with forkmind.record() as run:
            bedrock_agent.work(client, stream=False)
    assert box.json("show", f"{run.id}:2")["turn"]["text"] == "It says milk."


def test_the_pytest_plugin_records_boto3_and_serves_it_without_credentials(box, bedrock):
    (box.dir / "test_agent.py").write_text(SUITE)
    run_pytest(box, "--forkmind-record", PYTHONPATH=str(ROOT))
    for credential in (*KEYS.values(), "Signature="):
        assert credential.encode() not in recordings(box)["test_agent.json"]

    bedrock.reset()
    for name in KEYS:
        del box.env[name]
    ran = run_pytest(box, code=1, PYTHONPATH=str(ROOT))
    assert ran.passed == {"test_agent"}
    assert "differs from the recorded one at inputText" in ran.failed["test_changed"]
    assert bedrock.seen == []


def test_forks_and_replays_are_signed_or_use_a_bearer_token(box, bedrock):
    node = record(box, bedrock.url, stream=True)

    box.cli("fork", node["id"], "--model", "other:0", "--result", "@1=Buy tea.")
    assert bedrock.seen[-1].path == "/model/other%3A0/converse-stream"
    assert is_signed(bedrock.seen[-1])

    box.env["AWS_BEARER_TOKEN_BEDROCK"] = BEARER_TOKEN
    box.cli("replay", node["parentId"], "--to", node["id"], "--system", "Be kind.")
    assert bedrock.seen[-1].headers["authorization"] == f"Bearer {BEARER_TOKEN}"
    _, reply, results = bedrock.seen[-1].json["messages"]
    assert results["content"][0]["toolResult"]["toolUseId"] == reply["content"][0]["toolUse"]["toolUseId"]


def test_a_fork_without_botocore_names_the_extra(box, bedrock):
    node = record(box, bedrock.url)
    with patch.dict(sys.modules, {"botocore.auth": None}):
        done = box.cli("fork", node["id"], "--system", "Be kind.", code=2)
    assert "`bedrock` extra" in done.err


def test_a_rerun_serves_the_stream_and_signs_an_edit_again(box, bedrock):
    record(box, bedrock.url, stream=True)
    command = [sys.executable, bedrock_agent.__file__, bedrock.url, "stream"]
    bedrock.reset(converse)
    done = box.cli("rerun", "last", "--live-from", "2", "--system", "Be kind.", "--", *command)
    assert "It says milk." in done.out
    [seen] = bedrock.seen
    assert seen.json["system"] == [{"text": "Be kind."}]


def test_a_server_does_not_sign_for_its_clients(box, bedrock):
    box.start()
    with patch.dict(os.environ, box.env, clear=True):
        client = bedrock_agent.connect(box.url)
        with pytest.raises(client.exceptions.ClientError, match="signature does not match"):
            bedrock_agent.work(client, stream=False)


@pytest.mark.parametrize(
    ("url", "is_trusted"),
    [
        ("https://bedrock-runtime.eu-west-1.amazonaws.com", True),
        ("http://bedrock-runtime.eu-west-1.amazonaws.com", False),
        ("https://bedrock-runtime.s3-eu-west-1.amazonaws.com", False),
        ("https://bedrock-runtime.eu-west-1.amazonaws.com.example.com", False),
    ],
)
def test_only_bedrock_gets_a_signature_unasked(box, url, is_trusted):
    box.env |= KEYS
    assert aws.should_sign(Provider(name="bedrock", url=url), box.settings(), is_users_choice=False) is is_trusted


def test_a_call_keeps_the_region_that_it_was_signed_for():
    signature = "AWS4-HMAC-SHA256 Credential=K/20260101/eu-west-1/bedrock/aws4_request"
    assert aws.in_signed_region(BEDROCK_PROVIDER, signature).url == "https://bedrock-runtime.eu-west-1.amazonaws.com"
