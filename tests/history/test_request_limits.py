"""A request with too many parts is kept whole, without being decoded."""

import json
from contextlib import closing

import pytest

from forkmind.history import bookmarks, pieces
from forkmind.history.requests import RequestParser
from forkmind.wire.dialects import dialect_named
from tests.support import assistant, encode, user
from tests.support.recording import Recorder
from tests.support.sandbox import CHAT


def parse(body, parser=None):
    return (parser or RequestParser()).parse(dialect_named("chat"), body, CHAT)


def lower_limits(monkeypatch):
    monkeypatch.setattr(pieces, "MAX_MESSAGES", 30)
    monkeypatch.setattr(bookmarks, "MAX_MESSAGES", 30)
    monkeypatch.setattr(pieces, "MAX_VALUES", 200)


@pytest.mark.parametrize(
    "fields",
    [
        {"messages": [user("a")] * 31},
        {"messages": [user("a")] * 20, "tools": [{"type": "function"}] * 20},
        {"messages": [user([{"type": "text", "text": "a"}] * 100)]},
        {f"field{number}": 0 for number in range(31)},
    ],
    ids=["messages", "tools", "parts of one message", "fields"],
)
def test_too_many_parts_make_one_piece_with_the_same_key(monkeypatch, fields):
    body = json.dumps({**fields, "model": "m", "stream": True}, indent=1).encode()
    in_pieces = parse(body)
    lower_limits(monkeypatch)
    whole = parse(body)
    assert whole.has_too_many_parts
    assert whole.history == []
    assert whole.body() == in_pieces.body()
    assert whole.key_under("p") == in_pieces.key_under("p")
    assert whole.head == in_pieces.head


def test_punctuation_in_a_text_is_no_part(monkeypatch):
    lower_limits(monkeypatch)
    assert len(parse(encode({"messages": [user('[{",\\' * 500)]})).history) == 1


def test_the_limit_holds_for_a_history_that_grows(monkeypatch):
    lower_limits(monkeypatch)
    parser = RequestParser()
    assert len(parse(encode({"messages": [user("a")] * 30}), parser).history) == 30
    assert parse(encode({"messages": [user("a")] * 31}), parser).has_too_many_parts


def test_a_request_past_the_limit_is_relayed_and_recorded(served):
    messages = [user("a")] * (pieces.MAX_MESSAGES + 1)
    reply = served.chat(*messages)
    assert reply.status == 200
    assert served.upstream.seen[-1].json["messages"] == messages
    assert served.node(reply.id)["request"]["messages"] == messages
    assert "too many messages" in json.dumps(served.node(reply.id))


def test_what_was_stored_before_the_limit_stays_searchable_and_linked(box, monkeypatch):
    history = [user("zebra"), *[user("a")] * 40]
    with Recorder(box) as record:
        introducing_id = record.chat(user("zebra")).node_id
        long_id = record.chat(*history, reply="stripes").node_id
    lower_limits(monkeypatch)

    def found():
        with closing(box.open()) as project:
            return [hit.id for hit in project.search("zebra").items]

    box.cli("rm", introducing_id, "--yes")
    assert found() == [long_id]
    box.cli("repair")
    assert found() == [long_id]
    monkeypatch.undo()
    with Recorder(box) as record:
        assert record.chat(*history, assistant("stripes"), user("more")).parent_id == long_id
