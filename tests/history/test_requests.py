"""Any request is stored and read back as it came, and the parser's shortcuts never change the result."""

import hashlib
import json
import re

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from forkmind.history.requests import RequestParser
from forkmind.wire.dialects import DIALECTS
from tests.support import assistant, encode, system, user
from tests.support.recording import Recorder
from tests.support.sandbox import CHAT
from tests.support.upstream import completion

TEXT = st.text(st.characters() | st.sampled_from('\ud83d\0"\\ ,[}'), max_size=12)
LEAVES = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | TEXT
VALUES = st.recursive(
    LEAVES | st.just("x" * 300),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=8,
)
MESSAGES = st.fixed_dictionaries({"role": st.sampled_from(["user", "assistant", "tool", "system"]), "content": VALUES})
NAMES = st.sampled_from(["model", "messages", "input", "system", "instructions", "tools"]) | TEXT
REQUESTS = st.dictionaries(NAMES, st.lists(MESSAGES | VALUES, max_size=20) | VALUES, max_size=4)
WITH_MODEL_IN_BODY = [dialect for dialect in DIALECTS.values() if dialect.model_field]


@pytest.fixture
def recorder(box):
    with Recorder(box) as opened:
        yield opened


@pytest.fixture
def project(box):
    return box.open()


@settings(suppress_health_check=list(HealthCheck), max_examples=70)
@given(sent=REQUESTS, dialect=st.sampled_from(WITH_MODEL_IN_BODY), indent=st.sampled_from([None, 1, "\t"]))
@pytest.mark.both_engines
def test_any_request_reads_back_equal_and_in_order(recorder, project, sent, dialect, indent):
    attempt = recorder.call(
        dialect.paths.endpoint, json.dumps(sent, indent=indent).encode(), completion(), parent="none"
    )
    assert json.dumps(project.node(attempt.node_id).request) == json.dumps(sent)
    assert attempt.node_id == hashlib.sha256(encode(sent)).hexdigest()[:12]


@settings(suppress_health_check=list(HealthCheck), max_examples=40)
@given(body=st.binary(max_size=40))
@pytest.mark.both_engines
def test_any_bytes_are_recorded(recorder, project, body):
    assert project.node(recorder.call(CHAT, b"!" + body, b"{}").node_id).request == "!" + body.decode(errors="replace")


@pytest.mark.parametrize(
    "body",
    [
        rb'{"a":1.0,"b":1e999,"c":-0,"d":"\u00e9\/","messages":[]}',
        rb'{"messages":[1],"messages":[2,3]}',
        rb'{"mess\u0061ges":[{"role":"user","content":"\ud83d"}]}',
        b'{"messages":["\xff"]}',
        b'{"seed":' + b"9" * 5000 + b"}",
        b"{}",
    ],
)
def test_tokens_are_kept_as_they_came(body):
    assert RequestParser().parse(DIALECTS["chat"], body, "").body() == body


@pytest.mark.parametrize(("depth", "parsed"), [(200, True), (201, False), (50_000, False)])
def test_json_past_the_depth_limit_is_kept_as_text(recorder, project, depth, parsed):
    body = b'{"messages":' + b"[" * (depth - 1) + b"]" * (depth - 1) + b"}"
    assert isinstance(project.node(recorder.call(CHAT, body, b"{}").node_id).request, dict) == parsed


EDITS = st.lists(st.tuples(st.integers(0, 40), st.sampled_from(["grow", "grow", "change", "cut", "tail"])), max_size=12)


@given(edits=EDITS, spaced=st.booleans())
def test_what_was_parsed_before_never_changes_the_result(edits, spaced):
    warm_parser = RequestParser()
    chat = DIALECTS["chat"]
    history = [(user, assistant)[n % 2](f"message {n} " * 5) for n in range(30)]
    tail = {}
    for at, edit in edits:
        if edit == "grow":
            history += [assistant(f"a{at}"), user(f"u{at}")] * (at % 5)
        elif edit == "change":
            history[-at % len(history)] = user(f"changed {at}")
        elif edit == "cut":
            history = history[: at + 1]
        else:
            tail = {} if tail else {"stream": True, "model": f"m{at}"}
        request = {"tools": ["t" * 300], "messages": history, **tail}
        body = json.dumps(request).encode() if spaced else encode(request)
        warm = warm_parser.parse(chat, body, "")
        fresh = RequestParser().parse(chat, body, "")
        assert warm.document == fresh.document
        assert warm.head == fresh.head
        assert warm.prefix_keys == fresh.prefix_keys
        assert warm.size == len(encode(request))
        assert warm.key_under(None) == hashlib.sha256(encode(request)).hexdigest()


@pytest.mark.parametrize("ending", [b"]}", b"1]", b'1],"messages":[2]}'])
def test_a_body_that_strays_after_a_known_start_is_kept_whole(ending):
    parser = RequestParser()
    chat = DIALECTS["chat"]
    known = encode({"messages": [user(str(n)) for n in range(20)]})
    parser.parse(chat, known, "")
    body = re.sub(rb'\{"role":"user","content":"16".*', ending, known)
    assert parser.parse(chat, body, "").body() == body


@pytest.mark.parametrize(
    ("engine", "style", "stretch"),
    [
        ("sqlite", "growing", 200),
        ("sqlite", "changing system prompt", 200),
        ("sqlite", "sliding window", 200),
        ("postgres", "changing system prompt", 64),  # Its size is counted in rows, not pages, so fewer turns tell.
    ],
)
def test_a_turn_costs_about_what_it_adds(box, style, stretch):
    def disk_after(turns):
        with Recorder(box) as recorder:
            while len(history) < 2 * turns:
                history.append(user(f"question {len(history)}"))
                prompt = system(f"minute {len(history) if style.startswith('changing') else 0}")
                sent = [prompt, *(history[-201:] if style.startswith("sliding") else history)]
                last = recorder.chat(*sent, reply=f"answer {len(history)}")
                history.append(assistant(f"answer {len(history)}"))
        with box.open() as project:
            assert project.node(last.node_id).request["messages"] == sent
            return project._database.engine.data_bytes()

    history = []
    early = disk_after(10)
    middle = disk_after(10 + stretch)
    late = disk_after(10 + 2 * stretch)
    assert late - middle < 1.35 * (middle - early)
