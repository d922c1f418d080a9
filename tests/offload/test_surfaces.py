"""Offloading from end to end: `run` with its reruns and replays, `start` and `record()`."""

import subprocess
import sys

import pytest

from forkmind.livebranch.workspaces import why_not_overlay
from forkmind.offload.handles import HANDLE
from tests.offload.conversations import Conversation, check_signatures, signature_after
from tests.support import encode
from tests.support.sandbox import CHAT, COMMAND
from tests.support.upstream import Answer, completion

AGENT = """
import json, os, urllib.request
def work(base_url):
    messages = [{"role": "user", "content": "Read it all."}]
    for step in range(22):
        body = json.dumps({"model": "m", "messages": messages}).encode()
        reply = json.load(urllib.request.urlopen(base_url + "/chat/completions", body))["choices"][0]["message"]
        result = {"role": "tool", "tool_call_id": reply["tool_calls"][0]["id"], "content": f"page {step} " * 500}
        messages += [reply, result]
"""
RUN_AGENT = AGENT + 'work(os.environ["OPENAI_BASE_URL"])'


@pytest.fixture(autouse=True)
def _reader(upstream):
    def answer(seen):
        page = len(seen.json["messages"])
        return Answer([encode(completion(None, [(f"call_{page}", "read", {"page": page})]))])

    upstream.script = answer


def first_result(seen):
    return next(message["content"] for message in seen.json["messages"] if message["role"] == "tool")


def test_a_run_is_one_conversation_and_is_sent_alike_when_it_is_sent_again(box, upstream):
    box.python(RUN_AGENT, "--name", "long", "--offload-at", 15_000)
    recorded = [seen.json for seen in upstream.seen]
    assert HANDLE.match(first_result(upstream.seen[-1]))
    assert box.json("stats")["roots"] == 1

    upstream.seen.clear()
    box.cli("rerun", "long", "--live-from", 20)
    assert [seen.json for seen in upstream.seen] == recorded[19:]

    capsule_id = HANDLE.match(first_result(upstream.seen[-1]))["capsule"]
    (note,) = [note for note in box.open().prune(run="long", dry_run=True).notes if "capsules" in note]
    assert capsule_id in note


def test_a_replay_offloads_alike_and_its_thinking_stays_valid(box, upstream):
    def think(seen):
        messages = seen.json["messages"]
        thinking = {"type": "thinking", "thinking": seen.json["system"][:9], "signature": signature_after(messages)}
        call = {"type": "tool_use", "id": f"toolu_{len(upstream.seen)}", "name": "read", "input": {"n": len(messages)}}
        reply = {"type": "message", "role": "assistant", "content": [thinking, call], "stop_reason": "tool_use"}
        return Answer([encode(reply)])

    upstream.script = think
    box.env["ANTHROPIC_API_KEY"] = "sk-ant-test"
    box.start("--offload-at", 12_000)
    messages = [{"role": "user", "content": "Read it all."}]
    node_ids = []
    for step in range(19):
        request = {"model": "m", "max_tokens": 99, "system": "Be long.", "messages": messages}
        reply = box.http("POST", "/v1/messages", request)
        node_ids.append(reply.id)
        blocks = reply.json["content"]
        result = {"type": "tool_result", "tool_use_id": blocks[1]["id"], "content": f"page {step} " * 500}
        messages += [{"role": "assistant", "content": blocks}, {"role": "user", "content": [result]}]
    box.cli("replay", node_ids[10], "--system", "Be brief.")

    replayed = upstream.seen[-1].json["messages"]
    assert upstream.seen[-1].json["system"] == "Be brief."
    assert HANDLE.match(replayed[2]["content"][0]["content"])
    assert replayed[-2]["content"][0]["type"] == "thinking"
    for seen in upstream.seen:
        check_signatures(seen.json["messages"])


def test_a_handle_works_in_a_restored_copy(box, upstream):
    box.python(RUN_AGENT, "--name", "long", "--workspace", ".", "--offload-at", 15_000)
    handle = HANDLE.match(first_result(upstream.seen[-1]))
    script = f"{COMMAND} context show {handle['capsule']} --grep {handle['label']}"
    rerun = box.open().rerun("long", ["sh", "-c", script], restore=True, quiet=True)
    assert "page 0 page 0" in rerun.output


def test_a_mounted_copy_cannot_write_to_the_store(box):
    if reason := why_not_overlay({}):
        pytest.skip(reason)
    box.cli("run", "--name", "short", "--workspace", ".", "--offload", "--", "true")
    rerun = box.open().rerun("short", ["sh", "-c", 'touch "$FORKMIND_DIR/written"'], restore=True, quiet=True)
    assert "Read-only" in rerun.output


def test_workers_and_a_restart_send_the_same_bytes(box, upstream):
    conversation = Conversation("chat").grow(20)
    for _ in range(2):
        box.start("--offload-at", 12_000, "--workers", 2)
        assert box.http("POST", CHAT, conversation.request()).status == 200
        box.stop()
        conversation.grow(1)
    before, after = upstream.seen
    assert HANDLE.match(first_result(before))
    assert after.body.startswith(before.body.removesuffix(b"]}"))


def test_record_offloads(box, upstream):
    program = AGENT + 'import forkmind\nwith forkmind.record(offload_at=15_000) as run: work(run.url + "/v1")'
    subprocess.run([sys.executable, "-c", program], cwd=box.dir, env=box.env, check=True)
    assert HANDLE.match(first_result(upstream.seen[-1]))


def test_tools_to_keep_need_offloading(box):
    assert "--offload" in box.cli("run", "--offload-keep", "read", "--", "true", code=2).err


def test_a_live_branch_offloads_as_its_parent_does_and_can_restore(box, upstream):
    branching = """
import glob, subprocess, sys
from forkmind import live
branch = live.branch(hints={"child": None}, workspace=".")
if branch.name:
    work(os.environ["OPENAI_BASE_URL"])
    capsule = os.path.basename(glob.glob(os.environ["FORKMIND_DIR"] + "/contexts/*")[0])
    with open(os.environ["HOME"] + "/restored", "w") as restored:
        subprocess.run([sys.executable, "-m", "forkmind", "context", "show", capsule], stdout=restored)
else:
    branch.wait()
"""
    box.python(AGENT + branching, "--offload-at", 15_000)
    assert "page " in (box.home / "restored").read_text()
    assert HANDLE.match(first_result(upstream.seen[-1]))
