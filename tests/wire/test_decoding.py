"""Decoding requests in turn gives what decoding each alone does."""

import pytest

from forkmind.wire.decoding import RequestDecoder
from forkmind.wire.jsontext import loads_or_text

FIRST = b'{"tools":[{"name":"f"}],"messages":[{"a":1},{"b":2}]}'


@pytest.mark.parametrize(
    "body",
    [
        FIRST,
        b'{"messages":[{"a":true},{"b":2.0},{"c":3}],"tools":[]}',
        b'{"messages":[{"b":2}]}',
        b'{"messages":"a bare string"}',
        b'{"messages":[1],"x":0,"messages":[2]}',
        b'{ "messages" : [ {"a":1} , "\\ud800", 1e999 ] }',
        b'{"messages":[{"a":1}]} trailing',
        b'{"messages":["\xff"]}',
        b"[]",
        b'{"messages":%s}' % (b"[" * 199 + b"]" * 199),
        b'{"messages":%s}' % (b"[" * 200 + b"]" * 200),
    ],
    ids=lambda body: repr(body[:30]),
)
def test_the_request_before_never_changes_the_result(body):
    decoder = RequestDecoder()
    for text in (FIRST, body, FIRST):
        assert repr(decoder.decode(text, "messages")) == repr(loads_or_text(text))


def test_what_a_request_repeats_is_not_decoded_again():
    decoder = RequestDecoder()
    first = decoder.decode(FIRST, "messages")
    second = decoder.decode(FIRST.replace(b'{"a":1}', b'{"a":0}'), "messages")
    assert second["tools"] is first["tools"]
    assert second["messages"][1] is first["messages"][1]
