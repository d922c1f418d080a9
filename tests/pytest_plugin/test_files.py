"""Writing and reading a test's recording."""

import gzip
import json
import re
from pathlib import Path

import pytest

from forkmind.errors import InputError
from forkmind.history.records import AttemptMeta, NewAttempt
from forkmind.history.requests import RequestParser
from forkmind.pytest_plugin.made_call import MadeCall
from forkmind.pytest_plugin.recording import read_recording, recorded_call_of, recording_path, response_body
from forkmind.pytest_plugin.saving import save
from forkmind.pytest_plugin.scrubber import CREDENTIAL, Scrubber
from forkmind.regression.long_texts import LONG_CHARACTERS, dumps_whole
from forkmind.regression.request_pool import RequestPool
from forkmind.store.packing import CompressedBody
from forkmind.wire.chat import CHAT
from forkmind.wire.dialects import dialect_at
from forkmind.wire.sse import SseParser
from tests.support import ROOT, assistant, cases, encode, user
from tests.support.histories import changing_requests, screenshot, screenshot_requests
from tests.support.upstream import DONE, completion, delta, event

TOOLS = [{"type": "function", "function": {"name": "f", "description": "long " * 50}}]


def attempt_of(request, body=None, dialect=CHAT, pool=None, **fields):
    path = fields.pop("path", None) or dialect.paths.endpoint
    meta = AttemptMeta(**{"id": "a", "started_us": 0, "path": path, "status": 200, **fields})
    parsed = RequestParser().parse(dialect, encode(request), meta.path)
    if body is None:
        body = encode(completion())
    attempt = NewAttempt(
        key="k", node_id="n", parent_id=None, created_us=0, request=parsed, meta=meta, body=CompressedBody(body)
    )
    return MadeCall.of(attempt, pool or RequestPool())


def conversation(steps):
    history = [message for step in range(steps) for message in (user(f"é \ud83d {step} " * 20), assistant("OK"))]
    return [{"model": "m", "tools": TOOLS, "messages": history[: 2 * step + 1]} for step in range(steps)]


def replayed(path, scrubber):
    call = recorded_call_of(read_recording(path).calls[0], 1, scrubber)
    return call.meta.outcome(call.dialect, call.response())


@pytest.fixture
def path(tmp_path):
    save(tmp_path / "r.json", list(map(attempt_of, conversation(2))), Scrubber())
    return tmp_path / "r.json"


def test_a_file_grows_with_the_conversation_and_not_its_square(path):
    sizes = []
    for steps in (10, 40):
        save(path, list(map(attempt_of, conversation(steps))), Scrubber())
        assert [call.request for call in read_recording(path).calls] == conversation(steps)
        sizes.append(path.stat().st_size)
    assert sizes[1] < 4.2 * sizes[0]
    assert path.read_text().count("long " * 50) == 1


@pytest.mark.parametrize("seed", range(10))
def test_requests_read_back_as_they_were_however_the_client_changes_them(path, seed):
    requests = changing_requests(seed)
    save(path, list(map(attempt_of, requests)), Scrubber())
    saved = [json.dumps(call.request, sort_keys=True) for call in read_recording(path).calls]
    assert saved == [json.dumps(request, sort_keys=True) for request in requests]


def test_a_screenshot_is_held_once_when_old_ones_are_dropped(path):
    save(path, list(map(attempt_of, screenshot_requests(8))), Scrubber())
    assert [path.read_text().count(screenshot(step)) for step in range(8)] == [1] * 8


def test_what_every_reply_repeats_is_held_once(path):
    reply = encode(completion(instructions=screenshot(0)))
    save(path, [attempt_of({"n": number}, reply) for number in range(3)], Scrubber())
    assert path.read_text().count(screenshot(0)) == 1
    assert replayed(path, Scrubber()).response["instructions"] == screenshot(0)


def test_interleaved_conversations_each_extend_their_own(path):
    first = conversation(3)
    second = json.loads(json.dumps(first).replace("u00e9", "u00e8"))
    save(path, [attempt_of(request) for pair in zip(first, second, strict=True) for request in pair], Scrubber())
    assert [call["extends"]["call"] for call in json.loads(path.read_text())["calls"][2:]] == [1, 2, 3, 4]


def test_each_message_is_scrubbed_once(path):
    scrubber = Scrubber()
    texts = []
    scrubber.hide = lambda text: texts.append(text) or text
    pool = RequestPool()
    save(path, [attempt_of(request, pool=pool) for request in conversation(5)], scrubber)
    assert texts.count(conversation(1)[0]["messages"][0]["content"]) == 1


@pytest.fixture
def long_stream(path):
    """A stream that `path` holds."""
    words = [delta(f"word{number} ") for number in range(450)]
    numbers = [event({"choices": [], "n": number}) for number in [1, 1.0, True] * 5]
    stream = b"".join([*words, *numbers, *[delta("")] * 20, delta(finish="stop"), DONE])
    save(path, [attempt_of({}, stream)], Scrubber())
    return stream


def test_a_long_stream_is_compact(path, long_stream):
    assert path.stat().st_size < len(long_stream) / 4


def test_a_long_stream_is_served_as_the_same_events(path, long_stream):
    def events_in(stream):
        return [event.data.replace(b" ", b"") for event in SseParser().feed(stream)]

    assert events_in(response_body(read_recording(path).calls[0], Scrubber())) == events_in(long_stream)


@pytest.mark.parametrize(("old", "new"), [('"times": 200', '"times": 199'), ('"delta", "content"', '"delta", "text"')])
def test_a_damaged_series_is_named(path, long_stream, old, new):
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(InputError, match=re.escape("$.calls[0].events[0].varying")):
        read_recording(path)


def test_a_recording_that_the_release_wrote_is_whole():
    calls = read_recording(ROOT / "tests/cases/pins/recording-1.json").calls
    assert [len(call.request["messages"]) for call in calls] == [1, 4, 7, 10, 13, 16]


@pytest.mark.parametrize("name", cases("wire"))
def test_every_known_reply_reads_the_same_from_its_file(tmp_path, name):
    case = cases("wire")[name]
    attempt = attempt_of(
        {"model": "m"},
        gzip.compress(case["body"].encode()),
        dialect_at(case["path"].partition("?")[0]),
        path=case["path"].partition("?")[0],
        status=case.get("status", 200),
        ending="cut" if case.get("cut") else "clean",
        response_headers={"content-encoding": "gzip"},
    )
    save(tmp_path / "r.json", [attempt], Scrubber())
    outcome = replayed(tmp_path / "r.json", Scrubber())
    assert outcome.state == attempt.outcome.state
    assert outcome.reply == attempt.outcome.reply


@pytest.mark.parametrize("size", [1, 5, 100])
def test_a_path_that_is_streamed_in_pieces_follows_the_machine(path, size):
    here = Scrubber()
    there = Scrubber()
    text = "Read /app/a.txt, /app/b and https://x.test/app or /apple."
    here.add_folder("root", Path("/app"))
    there.add_folder("root", Path("/srv/ci"))
    pieces = [delta(text[at : at + size]) for at in range(0, len(text), size)]
    save(path, [attempt_of({}, b"".join([*pieces, delta(finish="stop"), DONE]))], here)
    assert replayed(path, there).reply.parts[0].text == text.replace(" /app/", " /srv/ci/")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_a_file_saved_on_windows_reads_the_same(path, encoding):
    before = read_recording(path)
    path.write_bytes(("\n" + path.read_text()).replace("\n", "\r\n").encode(encoding))
    assert read_recording(path) == before


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"formatVersion": 1', '"formatVersion": 4', "newer ForkMind"),
        ('"formatVersion": 1,', "", "formatVersion"),
        ('"calls": [', '"calls": [,', "line 3"),
        ('"response":', '"reponse":', "`reponse` - at `$.calls[0]`"),
        ('"response":', '"events": [], "response":', "either `response` or `events`"),
        ('"response":', '"status": 9, "response":', "$.calls[0].status"),
        ('"call": 1', '"call": 2', "$.calls[1].extends.call"),
        ('"messages": 1', '"messages": 5', "$.calls[1].extends.messages"),
        ('["tools"]', '["tool"]', "$.calls[1].extends.fields"),
    ],
)
def test_a_damaged_file_is_named_with_the_field(path, old, new, message):
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(InputError, match=f"r.json .*{re.escape(message)}"):
        read_recording(path)


def test_names_are_safe_and_never_shared():
    parameters = ["a", "A", "a/b", "a_b", "a b", "../..", "", "é", "è", "x" * 300, "x" * 301, "a]", "a.", "\0"]
    tests = [["test_a"], ["test_A"], ["TestB", "test_a"], *([f"test_a[{parameter}]"] for parameter in parameters)]
    paths = [recording_path(Path("t/test_x.py"), names) for names in tests]
    assert len({path.name.lower() for path in paths}) == len(tests)
    assert all(re.fullmatch(r"t/recordings/test_x/[\w.-]{1,120}", path.as_posix(), re.A) for path in paths)
    assert [paths[at].name for at in (0, 2, 3)] == ["test_a.json", "TestB.test_a.json", "test_a-a.json"]


def test_the_first_format_is_still_read(tmp_path):
    call = {"dialect": "chat", "path": "/chat/completions", "request": {}, "response": completion("kept")}
    (tmp_path / "r.json").write_text(json.dumps({"formatVersion": 1, "calls": [call]}))
    assert replayed(tmp_path / "r.json", Scrubber()).reply.parts[0].text == "kept"


def test_long_texts_are_scrubbed_and_read_back_whole(path):
    secret = "made0up1key2for3the4test"
    filler = 'é "\ud83d\n' * LONG_CHARACTERS
    scrubber = Scrubber()
    scrubber.add_secrets([secret])

    def requests(key):
        return [{"user": filler, "messages": [user(filler + key), *later]} for later in ([], [user("Go on")])]

    reply = json.dumps(completion(filler)).encode()
    pool = RequestPool()
    save(path, [attempt_of(request, reply, pool=pool) for request in requests(secret)], scrubber)
    calls = read_recording(path).calls
    assert [json.loads(dumps_whole(call.request)) for call in calls] == requests(CREDENTIAL)
    assert json.loads(response_body(calls[1], scrubber)) == json.loads(reply)
