"""Decoding many requests into shared messages."""

import json
import operator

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


def test_a_folded_request_comes_back_as_it_was():
    long_history = [user(str(number)) for number in range(150)]
    rewritten = [*long_history[:70], user("Dropped."), *long_history[71:]]
    histories = [long_history[:64], long_history, rewritten, long_history[:65], [], "text", None]
    requests = [{"model": "m"}, *({"messages": history, "model": "m"} for history in histories)]
    pool = RequestPool()
    folded = [pool.fold(CHAT, pool.share(CHAT, request)) for request in requests]
    assert json.dumps([request.whole() for request in folded]) == json.dumps(requests)


def test_folded_requests_share_the_blocks_that_are_alike():
    history = [user(str(number)) for number in range(150)]
    pool = RequestPool()
    first = pool.fold(CHAT, pool.share(CHAT, {"messages": history}))
    second = pool.fold(CHAT, pool.share(CHAT, {"messages": [user("Dropped."), *history[1:], user("More.")]}))
    assert list(map(operator.is_, first.blocks, second.blocks)) == [False, True, False]
