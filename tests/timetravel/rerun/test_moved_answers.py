"""A served answer that names the workspace, when the rerun's copy is at another path."""

import asyncio
import json
import sys
from pathlib import Path

import pytest

from forkmind.capture.call import Call, Labels
from forkmind.providers.answer import ReadyAnswer, json_answer, rendered_answer
from forkmind.providers.registry import Registry
from forkmind.timetravel.rerun.moved_answers import AnswerMover
from forkmind.wire.dialects import DIALECTS
from forkmind.wire.neutral import Text, ToolCall, Usage
from forkmind.wire.replies import read_outcome
from tests.support.sandbox import Sandbox
from tests.support.shares import handed_over
from tests.support.upstream import DONE, SSE, completion, delta

AGENT = """
import json, os, urllib.request

def ask(messages):
    body = json.dumps({"model": "m", "messages": messages}).encode()
    request = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body)
    return json.load(urllib.request.urlopen(request))["choices"][0]["message"]

messages = [{"role": "user", "content": f"Take a note beside {sorted(set(os.listdir()) - {'.git'})}."}]
messages.append(ask(messages))
path = json.loads(messages[-1]["tool_calls"][0]["function"]["arguments"])["path"]
open(path, "w").write("noted")
ask([*messages, {"role": "tool", "tool_call_id": "c", "content": "Wrote " + path}])
"""


def moved_body(box, dialect, answer):
    provider = Registry(box.settings()).named(dialect.default_provider)
    call = Call(dialect=dialect, provider=provider, path="", body=b"{}", answer=answer, labels=Labels(served_from="a"))

    async def serve():
        await AnswerMover("/work/app", Path("/copies/work/app")).before_send(call)
        return await call.answer.read()

    return asyncio.run(serve())


async def in_one_chunk(answer):
    chunks = []
    while chunk := await answer.read():
        chunks.append(chunk)
    return ReadyAnswer(answer.status, answer.headers, [b"".join(chunks)])


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("name", ["chat", "responses", "messages", "gemini", "bedrock", "ollama"])
def test_texts_and_tool_calls_are_moved(box, name, stream):
    dialect = DIALECTS[name]
    parts = [Text("See /work/app and /work/apple."), ToolCall("c", "sh", {"line": "ls\n/work/app/run"})]
    response = dialect.renderer.response("r", "m", parts, Usage(input=1, output=1))
    answer = asyncio.run(in_one_chunk(rendered_answer(dialect, response, stream=stream, query=dialect.stream_query)))
    text, call = read_outcome(dialect, moved_body(box, dialect, answer), 200, "clean", "").reply.parts
    assert text.text == "See /copies/work/app and /work/apple."
    assert call.args == {"line": "ls\n/copies/work/app/run"}


def test_a_path_in_several_events_is_moved(box):
    body = b"".join([delta("cd /wo"), delta("rk/a"), delta("pp/src"), delta(finish="stop"), DONE])
    answer = ReadyAnswer(200, list(SSE.items()), [body])
    outcome = read_outcome(DIALECTS["chat"], moved_body(box, DIALECTS["chat"], answer), 200, "clean", "")
    assert list(outcome.reply.parts) == [Text("cd /copies/work/app/src")]


def test_signed_reasoning_stays_as_it_is(box):
    response = {"content": [{"type": "thinking", "thinking": "Look in /work/app", "signature": "s"}]}
    assert json.loads(moved_body(box, DIALECTS["messages"], json_answer(200, response))) == response


def test_a_received_program_sees_the_same_names_and_writes_in_the_copy(box, upstream, tmp_path):
    note = box.dir / "note.txt"
    (box.dir / "agent.py").write_text(AGENT)
    (box.dir / ".env").write_text("A=1")
    upstream.always(completion(None, [("c", "write", {"path": str(note)})]))
    box.cli("run", "--name", "bug", "--workspace", ".", "--", sys.executable, "agent.py")
    note.unlink()
    with Sandbox(tmp_path / "receiver", upstream.url) as receiver:
        handed_over(box, "bug", receiver)
        receiver.env["FORKMIND_LIVE_WORKSPACES"] = "copy"
        receiver.cli("rerun", "bug", "--restore-all", "--offline", "--yes", "--check", "test -f note.txt")
    assert not note.exists()
