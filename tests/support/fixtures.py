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
    """Records the support agent's four steps, and returns their ids. `held` leaves history with the provider."""
    upstream.script = model = Support()

    def conversation(dialect, held=None, skip=0):
        request, ids = opening(dialect), []
        field = "input" if dialect == "responses" else "messages"
        sent = {**request, "conversation": "conv_1"} if held == "conversation" else request
        with Recorder(box) as recorder:
            for step in range(4):
                seen = SimpleNamespace(
                    path=PATHS[dialect], json=request, body=encode(request), headers=["anthropic-version"]
                )
                response = json.loads(model(seen).chunks[0])
                if step >= skip:
                    ids.append(recorder.call(PATHS[dialect], sent, response).node_id)
                reply, added = continuation(dialect, response)
                request = {**request, field: [*request[field], *reply, *added]}
                if held == "item_reference":
                    references = [one if "call_id" in one else {"type": held, "id": one["id"]} for one in reply]
                    sent = {**sent, field: [*sent[field], *references, *added]}
                elif held:
                    sent = {**request, field: added, held: response["id"] if held != "conversation" else "conv_1"}
                else:
                    sent = request
        return ids

    return conversation
