"""Fixtures for the tests that send a recorded conversation again."""

import json
from types import SimpleNamespace

import pytest

from tests.support import encode
from tests.support.recording import Recorder
from tests.support.strict import PATHS, Support, continuation, opening


@pytest.fixture(params=list(PATHS))
def dialect(request):
    return request.param


@pytest.fixture
def project(box):
    return box.open()


@pytest.fixture
def record(box, upstream):
    """A function that records the support agent's four steps, and returns their ids.

    `held` says how the client leaves history with the provider: by `previous_response_id`, `conversation` or
    `item_reference`. The first `skip` steps happen without being recorded.
    """
    model = Support()
    upstream.script = model

    def conversation(dialect, held=None, skip=0):
        path = PATHS[dialect]
        field = "input" if dialect == "responses" else "messages"
        whole = opening(dialect)  # What the model sees.
        sent = whole  # What the client sends.
        if held == "conversation":
            sent = {**whole, "conversation": "conv_1"}
        ids = []
        with Recorder(box) as recorder:
            for step in range(4):
                seen = SimpleNamespace(path=path, json=whole, body=encode(whole), headers=["anthropic-version"])
                response = json.loads(model(seen).chunks[0])
                if step >= skip:
                    ids.append(recorder.call(path, sent, response).node_id)
                reply, added = continuation(dialect, response)
                whole = {**whole, field: [*whole[field], *reply, *added]}
                if held == "item_reference":
                    sent = {**sent, field: [*sent[field], *map(_as_reference, reply), *added]}
                elif held == "conversation":
                    sent = {**whole, field: added, held: "conv_1"}
                elif held:
                    sent = {**whole, field: added, held: response["id"]}
                else:
                    sent = whole
        return ids

    return conversation


def _as_reference(item):
    """Returns an item of a reply as a client refers to it. Tool calls are sent whole."""
    if "call_id" in item:
        return item
    return {"type": "item_reference", "id": item["id"]}
