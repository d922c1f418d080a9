"""How `forkmind show` draws a node."""

import re

import pytest

from tests.support import cases, system, user
from tests.support.recording import Recorder


@pytest.mark.parametrize("client", ["anthropic-thinking", "openai-responses", "langgraph-chat"])
def test_show_reads_as_a_conversation(box, client):
    with Recorder(box) as record:
        for call in cases("clients")[client]["calls"][:2]:
            record.call(call["path"], call["request"], call["body"].encode())
    conversation = r"user \[\d\]\n  Weather in Zürich.*call \w+: get_weather\(.*result of \w+: .*\nreply\n"
    assert re.search(conversation, box.cli("show").out, re.DOTALL)


def test_long_earlier_messages_are_shortened_unless_asked(box):
    with Recorder(box) as record:
        record.chat(system("x" * 3000 + "END"), user("y" * 3000 + "LAST"))
    shortened = box.cli("show").out
    assert "END" not in shortened
    assert "--full" in shortened
    assert "LAST" in shortened
    assert "END" in box.cli("show", "--full").out
