"""Anthropic's threads, whose history the provider holds, through recording, forks, replays, pins and reruns."""

import sys

import pytest

import forkmind
from forkmind import Edit
from tests.support import assistant, encode, user
from tests.support.upstream import Answer

PROGRAM = """
import anthropic

client = anthropic.Anthropic(api_key="k")
thread = {"type": "create"}
for question in "abc":
    messages = [{"role": "user", "content": question}]
    reply = client.beta.messages.create(model="m", max_tokens=9, system="Be brief.", messages=messages, thread=thread)
    thread = {"type": "continue", "previous_message_id": reply.id}
"""
SAID = [{"type": "text", "text": "OK"}]
WHOLE_HISTORY = [user("a"), assistant(SAID), user("b"), assistant(SAID), user("c")]


@pytest.fixture
def project(box, upstream):
    def answer(seen):
        message = {"id": f"msg_{len(upstream.seen)}", "type": "message", "content": SAID, "stop_reason": "end_turn"}
        return Answer([encode(message)])

    upstream.script = answer
    with box.open() as project:
        yield project


def send(box, question, previous=None, **fields):
    thread = {"type": "continue", "previous_message_id": previous} if previous else {"type": "create"}
    request = {"model": "m", "max_tokens": 9, "messages": [user(question)], "thread": thread, **fields}
    return box.http("POST", "/v1/messages", request).id


@pytest.fixture
def thread(box, project):
    box.start()
    return [send(box, "a", system="Be brief."), send(box, "b", "msg_1"), send(box, "c", "msg_2")]


def test_a_thread_is_one_path(project, thread):
    assert [step.id for step in project.lineage(thread[-1]).items] == thread


def test_a_fork_writes_the_thread_out(project, upstream, thread):
    project.fork(thread[-1])
    sent = upstream.seen[-1].json
    assert sent["messages"] == WHOLE_HISTORY
    assert sent["system"] == "Be brief."
    assert "thread" not in sent


def test_a_replay_leaves_the_thread_alone(project, upstream, thread):
    project.replay(thread[0], Edit(system="Be bold."))
    assert ["thread" in seen.json for seen in upstream.seen[3:]] == [False] * 3
    assert upstream.seen[-1].json["messages"] == WHOLE_HISTORY


def test_a_pin_holds_the_whole_thread(box, upstream, thread):
    box.cli("trajectory", "pin", thread[-1], "--name", "held")
    box.cli("trajectory", "run")
    assert len(upstream.seen) == 6
    assert upstream.seen[-1].json["messages"] == WHOLE_HISTORY


def test_a_thread_that_began_unrecorded_is_not_forked(box, project):
    box.start()
    with pytest.raises(forkmind.ForkMindError, match="did not record"):
        project.fork(send(box, "b", "msg_elsewhere"))


def test_a_rerun_goes_live_without_the_thread(box, project, upstream):
    box.cli("run", "--name", "base", sys.executable, "-c", PROGRAM)
    box.cli("rerun", "base", "--live-from", 2)
    assert ["thread" in seen.json for seen in upstream.seen[3:]] == [False] * 2
    assert upstream.seen[-1].json["messages"] == WHOLE_HISTORY
