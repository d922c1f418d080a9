"""The screenshots of computer calls in Responses, each of which leaves a blank image and a message with its handle."""

import pytest

from forkmind.offload.handles import HANDLE
from tests.support import encode
from tests.support.upstream import Answer

STEPS = 19
TOKENS_PER_SCREENSHOT = 1500


def screenshot(step):
    return {"type": "computer_screenshot", "image_url": f"data:image/png;base64,{f'{step:04}' * 100}"}


def screenshots_in(items):
    """The steps whose screenshots are there whole."""
    outputs = [item.get("output") for item in items]
    return [step for step in range(STEPS) if screenshot(step) in outputs]


def layout_of(items):
    return ["handle" if HANDLE.match(str(item.get("content"))) else item.get("type") for item in items]


@pytest.fixture
def node_ids(box, upstream):
    """Records an agent that clicks, with batches at two steps."""

    def click(seen):
        call_id = f"call_{len(upstream.seen)}"
        call = {"type": "computer_call", "id": f"cu_{call_id}", "call_id": call_id, "action": {"type": "click"}}
        usage = {"input_tokens": 100 + len(screenshots_in(seen.json["input"])) * TOKENS_PER_SCREENSHOT}
        return Answer([encode({"object": "response", "status": "completed", "output": [call], "usage": usage})])

    upstream.script = click
    box.env["OPENAI_API_KEY"] = "sk-test"
    box.start("--offload-at", 20_000)
    items = [{"role": "user", "content": "Click through the form."}]
    ids = []
    for step in range(STEPS):
        reply = box.http(
            "POST", "/v1/responses", {"model": "m", "tools": [{"type": "computer_use_preview"}], "input": items}
        )
        ids.append(reply.id)
        (call,) = reply.json["output"]
        items += [call, {"type": "computer_call_output", "call_id": call["call_id"], "output": screenshot(step)}]
    return ids


def test_a_blank_counts_as_little(box, node_ids):
    mark = box.json("show", node_ids[-1])["meta"]["offloaded"]
    assert mark["tokens"] > 0.8 * mark["items"] * TOKENS_PER_SCREENSHOT


def test_a_replay_offloads_the_same_screenshots(box, upstream, node_ids):
    recorded = [seen.json["input"] for seen in upstream.seen[10:]]
    assert screenshots_in(recorded[-1]) == list(range(8, 18))

    box.cli("replay", node_ids[10], "--system", "Be brief.")

    replayed = [seen.json["input"] for seen in upstream.seen[STEPS:]]
    assert list(map(layout_of, replayed)) == list(map(layout_of, recorded))
    assert list(map(screenshots_in, replayed)) == list(map(screenshots_in, recorded))
    calls = [item["call_id"] for item in replayed[-1] if item.get("type") == "computer_call"]
    assert [item["call_id"] for item in replayed[-1] if "output" in item] == calls


def test_explain_counts_the_calls_of_the_computer_tool(box, node_ids):
    (tool,) = [share for share in box.open().explain(node_ids[-1]).shares if share.kind == "tool"]
    assert tool.calls == STEPS
