"""Decoding many requests into shared messages."""

import json

import pytest

from forkmind.regression.request_pool import RequestPool
from forkmind.wire.chat import CHAT
from tests.support import user
from tests.support.histories import changing_requests


@pytest.mark.parametrize("indent", [None, 2])
def test_each_request_decodes_to_what_it_says(indent):
    histories = [[1], [12], [12], [12, 3], [12, 3.0], [], [], "text", [user("\ud83d")], [user("\ud83d"), True]]
    pool = RequestPool()
    for request in [*({"messages": history} for history in histories), *changing_requests(1)]:
        assert json.dumps(pool.decode(CHAT, json.dumps(request, indent=indent).encode())) == json.dumps(request)


def test_a_message_is_one_object_wherever_it_stands():
    pool = RequestPool()
    first = pool.decode(CHAT, json.dumps({"messages": [user("One"), user("Two")]}).encode())
    second = pool.decode(CHAT, json.dumps({"messages": [user("Two")]}, indent=1).encode())
    assert second["messages"][0] is first["messages"][1]


@pytest.mark.parametrize("body", [b"", b"[1]", b'{"messages":[1,]}', b'{"a":"\xff"}', b'{"a":' + b"[" * 5000])
def test_what_is_no_object_is_none(body):
    assert RequestPool().decode(CHAT, body) is None
