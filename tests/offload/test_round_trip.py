"""In every dialect, an offloaded request is valid, is stable between batches, and restores to the original."""

import json
from functools import cache

import pytest

from forkmind.offload.handles import HANDLE
from forkmind.offload.items import NEWEST_RESULTS
from forkmind.wire.editing import without_cache_markers
from forkmind.wire.neutral import ToolResult
from tests.offload.conversations import Conversation, check_signatures, send


def restored(value, fetch):
    """The value with each handle replaced by what it points to."""
    if isinstance(value, list):
        return [restored(element, fetch) for element in value]
    if isinstance(value, str):
        handle = HANDLE.match(value)
        return fetch(*handle.groups()) if handle else value
    if not isinstance(value, dict):
        return value
    fields = {name: restored(inner, fetch) for name, inner in value.items()}
    if isinstance(fields.get("text"), list):  # It stood for an image.
        [image] = fields["text"]
        return image | {name: fields[name] for name in fields.keys() - {"type", "text"}}
    return fields


def without_thinking(dialect, request):
    history = [*dialect.history(request)]
    dialect.editor.drop_bound_reasoning(history, 0)
    return {**request, dialect.history_field: history}


def results_in(dialect, request):
    return [part for message in dialect.messages(request) for part in message.parts if isinstance(part, ToolResult)]


@pytest.mark.parametrize(("seed", "name"), list(enumerate(["chat", "responses", "messages"])))
def test_a_growing_conversation(box, name, seed):
    capsules = box.open().capsules
    conversation = Conversation(name, seed, varied=True)
    dialect = conversation.dialect

    @cache
    def fetch(capsule_id, label):
        [item] = capsules.restore(capsule_id, grep=label).items
        return item["content"]

    earlier_history = []
    batch_count = 0
    for _ in range(28):
        call = send(box, conversation)
        original = conversation.request()
        sent = json.loads(call.body)
        history = without_cache_markers(dialect.history(sent))

        assert json.loads(call.original or call.body) == original
        assert without_thinking(dialect, restored(sent, fetch)) == without_thinking(dialect, original)
        sent_results = results_in(dialect, sent)
        original_results = results_in(dialect, original)
        assert [result.call_id for result in sent_results] == [result.call_id for result in original_results]
        assert sent_results[-NEWEST_RESULTS:] == original_results[-NEWEST_RESULTS:]
        assert call.body.count(b"cache_control") == (call.original or call.body).count(b"cache_control")
        if call.labels.offloaded and call.labels.offloaded.new_items:
            batch_count += 1
            if name == "messages":
                check_signatures(sent["messages"])
        else:
            assert json.dumps(history[: len(earlier_history)]) == json.dumps(earlier_history)
        earlier_history = history
        conversation.step(sent)

    assert 2 <= batch_count <= 6
    if name == "messages":
        check_signatures(sent["messages"])


def test_thinking_that_follows_a_batch_is_kept(box):
    conversation = Conversation("messages").grow(20)
    conversation.step(json.loads(send(box, conversation).body))
    messages = json.loads(send(box, conversation).body)["messages"]
    assert messages[-2]["content"][0]["type"] == "thinking"
    check_signatures(messages)
