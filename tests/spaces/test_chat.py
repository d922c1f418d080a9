"""Chat turns: their requests, failures, titles and streaming."""

import json
import signal
import threading
from subprocess import PIPE

import pytest

from forkmind import InputError, NoReplyError
from tests.spaces.conftest import echo
from tests.support import encode, eventually
from tests.support.upstream import DONE, SSE, Answer, delta


def test_turns_cross_dialects_and_form_one_chain_in_the_graph(arch, upstream):
    parent = None
    for number, provider in enumerate(["openai", "anthropic", "responses", None], 1):
        preview = arch.sessions.context("one", f"m{number}", provider=provider)
        turn = arch.sessions.chat("one", f"m{number}", provider=provider).turn
        assert upstream.seen[-1].json == preview.request
        assert turn.number == number
        assert turn.provider == (provider or "responses")
        assert turn.reply == f"re m{number}"
        assert arch.node(turn.node_id).parent_id == parent
        parent = turn.node_id
    assert [item["content"] for item in preview.request["input"]][:4] == ["m1", "re m1", "m2", "re m2"]
    assert arch.sessions.get("one").title == "m1"
    assert arch.fork(turn.node_id).ok
    assert arch.regressions.pin(turn.node_id, "pinned").baseline == "re m4"


def test_the_mock_is_used_only_when_chosen(project):
    project.sessions.create("alone")
    with pytest.raises(InputError, match="No provider"):
        project.sessions.chat("alone", "hi")
    assert project.sessions.chat("alone", "hi", provider="mock").turn.reply.startswith("[mock]")


@pytest.mark.parametrize("answer", [Answer([b"{}"], 401), Answer([delta("half")], headers=SSE, cut=True)])
def test_a_failed_call_adds_no_turn(arch, upstream, answer):
    upstream.always(answer)
    with pytest.raises(NoReplyError, match="node"):
        arch.sessions.chat("one", "hi")
    assert arch.sessions.get("one").turns == 0
    assert len(arch.log().items) == 1


@pytest.mark.parametrize("configured", [True, False])
def test_a_long_history_loses_its_oldest_turns_visibly(arch, configure, upstream, configured):
    arch.checkpoints.create("one", {"summary": "kept-summary"})
    for number in range(8):
        arch.sessions.chat("one", f"turn-{number} " + "x" * 400)
    project = configure("context_tokens = {m = 1200}" if configured else "")
    refusal = Answer([encode({"error": {"message": "This model's maximum context length is 1200 tokens."}})], 400)
    upstream.script = lambda seen: refusal if len(seen.body) > 4800 else echo(seen)
    reply = project.sessions.chat("one", "now")
    sent = upstream.seen[-1].body
    assert 0 < reply.turn.dropped < 8
    assert "oldest" in reply.notes[0]
    assert [b"turn-%d" % number in sent for number in range(8)] == [number >= reply.turn.dropped for number in range(8)]
    assert b"kept-summary" in sent
    assert project.sessions.context("one").dropped[0] == 1
    calls = len(upstream.seen)
    project.sessions.chat("one", "again")
    assert len(upstream.seen) == calls + 1


def test_the_background_model_titles_a_session_without_the_chats_key(configure, upstream):
    project = configure('background_provider = "anthropic"')
    project.sessions.create("s")
    assert project.sessions.chat("s", "Plan it", key="sk-chat-key").session.title == "re Plan it"
    assert ["sk-chat-key" in str(seen.headers) for seen in upstream.seen] == [True, False]


def test_replies_stream_over_http_and_a_hang_up_stops_them(arch, box, upstream):
    box.env["OPENAI_API_KEY"] = "sk-secret-key"
    go = threading.Event()
    hung_up = []

    def slowly(seen):
        yield delta("first ")
        if b"stop" in seen.body:
            hung_up.append(seen.wait_for_hang_up())
        elif go.wait(20):
            yield from (delta("second"), delta(finish="stop"), DONE)

    upstream.script = lambda seen: Answer(slowly(seen), headers=SSE)
    response = box.start().send("POST", "/api/sessions/one/chat", {"message": "hi", "stream": True}).getresponse()
    assert response.readline() == b'data: {"text":"first "}\n'
    go.set()
    assert json.loads(response.read().split(b"data: ")[-1])["done"]["turn"]["reply"] == "first second"
    connection = box.send("POST", "/api/sessions/one/chat", {"message": "stop", "stream": True})
    with connection.getresponse() as response:
        response.readline()
    connection.close()
    assert eventually(lambda: hung_up) == [True]
    assert box.get("/api/sessions/one")["turns"] == 1
    for path in ("providers", "sessions", "sessions/one/context", "sessions/one/turns", "spaces/arch", "node/HEAD"):
        assert "sk-secret" not in json.dumps(box.get(f"/api/{path}"))
    assert box.http("POST", "/api/sessions/one/chat", {"message": "hi", "messages": []}).status == 400


def test_interactive_chat_switches_models_and_outlives_an_error(arch, box):
    done = box.cli("chat", "one", stdin=b"a\x1b[2J\n/model nobody\n/model anthropic\nb\n/quit\nc\n", code=1)
    assert done.out == "re a\\x1b[2J\nre b\n"
    assert "no provider named" in done.err
    assert [turn.provider for turn in arch.sessions.turns("one").items] == ["anthropic", "openai"]


def test_a_key_outlasts_a_change_of_model_but_not_of_provider(arch, box, upstream):
    box.cli("chat", "one", "--key", "sk-typed", stdin=b"/model openai big\na\n/model anthropic\nb\n")
    assert ["sk-typed" in str(seen.headers) for seen in upstream.seen] == [True, False]


def test_an_interrupt_says_that_the_turn_was_not_kept(arch, box, upstream):
    waiting = threading.Event()

    def stall(seen):
        waiting.set()
        seen.wait_for_hang_up()
        yield b""

    upstream.script = lambda seen: Answer(stall(seen))
    with box.spawn("chat", "one", stdin=PIPE, stdout=PIPE, stderr=PIPE) as process:
        process.stdin.write(b"hi\n")
        process.stdin.flush()
        assert waiting.wait(20)
        process.send_signal(signal.SIGINT)
        assert b"was not kept" in process.communicate(timeout=20)[1]
    assert arch.sessions.get("one").turns == 0


def test_the_next_message_does_not_wait_for_the_title(arch, configure, box, upstream):
    configure('background_provider = "anthropic"')
    second_arrived = threading.Event()

    def title_last(seen):
        if b"second" in seen.body:
            second_arrived.set()
        elif not seen.json.get("stream"):
            return echo(seen, "In time" if second_arrived.wait(10) else "Held up the chat")
        return echo(seen)

    upstream.script = title_last
    assert box.cli("chat", "one", stdin=b"first\nsecond\n").out == "re first\nre second\n"
    assert arch.sessions.get("one").title == "In time"


def test_the_command_ends_without_a_title_that_hangs(arch, configure, box, upstream, monkeypatch):
    configure('background_provider = "anthropic"')
    monkeypatch.setattr("forkmind.cli.commands.chat._TITLE_PATIENCE_S", 0.2)
    monkeypatch.setattr("forkmind.spaces.chatting._TITLE_PATIENCE_S", 600)

    def title_after_hang_up(seen):
        if not seen.json.get("stream"):
            seen.wait_for_hang_up()
        return echo(seen)

    upstream.script = title_after_hang_up
    reply = box.json("chat", "one", "-m", "hello")
    assert reply["session"]["title"] == "hello"
    assert "gave no title" in reply["notes"][0]


def test_what_cannot_be_cut_to_fit_is_reported(arch, configure, upstream):
    project = configure('context_tokens = {m = 1000}\nbackground_provider = "openai"')
    assert "may not have read it all" in project.sessions.chat("one", "x" * 8000).notes[0]
    upstream.script = lambda seen: echo(seen, '{"title": "t"}')
    assert "may not have read it all" in project.checkpoints.draft(transcript="x" * 8000).notes[0]
    upstream.always(Answer([encode({"error": {"message": "The prompt is too long."}})], 400))
    with pytest.raises(NoReplyError, match="Shorten"):
        project.sessions.chat("one", "x" * 8000)
