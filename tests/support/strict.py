"""A scripted support agent in all three dialects, behind providers that refuse what real ones refuse.

The checks read the JSON themselves, so that they do not share a mistake with the code under test.
"""

import hashlib
import itertools
import json
import re

from forkmind.wire.dialects import dialect_at
from forkmind.wire.neutral import Text, ToolCall, Usage
from tests.support import encode, user
from tests.support.upstream import SSE, Answer

IMAGE = "iVBORw0KGgo="
SCHEMA = {"type": "object", "properties": {"order": {"type": "string"}, "cents": {"type": "integer"}}}
TOOLS = ("verify", "lookup", "charge", "refund")
PATHS = {"chat": "/v1/chat/completions", "responses": "/v1/responses", "messages": "/v1/messages"}


def _only(fields, allowed):
    assert set(fields) <= set(allowed.split()), f"unknown fields in {sorted(fields)}"


def _parts(content, kinds):
    assert isinstance(content, str) or (content and all(part["type"] in kinds.split() for part in content)), content


def check_chat(body):
    """Checks a Chat Completions request, and returns its tool results with their tools' names."""
    _only(
        body, "model messages tools tool_choice parallel_tool_calls max_tokens temperature stop stream stream_options"
    )
    assert body.get("stream") or "stream_options" not in body
    assert all(tool["type"] == "function" and tool["function"]["name"] for tool in body.get("tools", []))
    waiting = {}
    results = []
    for message in body["messages"]:
        _only(message, "role content tool_calls tool_call_id")
        if message["role"] == "tool":
            results.append((waiting.pop(message["tool_call_id"]), message["content"]))
            _parts(message["content"], "text")
            continue
        assert not waiting, "a tool call is unanswered"
        for call in message.get("tool_calls", []):
            assert 0 < len(call["id"]) <= 40
            assert isinstance(json.loads(call["function"]["arguments"]), dict)
            waiting[call["id"]] = call["function"]["name"]
        if not waiting:
            _parts(message["content"], "text image_url" if message["role"] == "user" else "text")
    assert not waiting, "a tool call is unanswered"
    return results


def check_responses(body):
    """Checks a Responses request, and returns its tool results with their tools' names."""
    _only(
        body,
        "model input instructions tools tool_choice parallel_tool_calls max_output_tokens temperature stream store",
    )
    assert all(tool["type"] == "function" and tool["name"] and "parameters" in tool for tool in body.get("tools", []))
    waiting = {}
    results = []
    for item in body["input"]:
        kind = item.get("type", "message")
        if kind == "function_call":
            assert isinstance(json.loads(item["arguments"]), dict)
            waiting[item["call_id"]] = item["name"]
        elif kind == "function_call_output":
            _parts(item["output"], "input_text input_image")
            results.append((waiting.pop(item["call_id"]), item["output"]))
        elif kind == "reasoning":
            assert item["encrypted_content"] == f"for {body['model']}"
        else:
            assert kind == "message"
            assert item["role"] in ("system", "user", "assistant")
            _parts(item["content"], "output_text" if item["role"] == "assistant" else "input_text input_image")
    assert not waiting, "a tool call is unanswered"
    return results


def signature(body, length):
    """Binds a thinking block to the model and to the text before it."""
    before = [body["model"], body.get("system"), body["messages"][:length]]
    return hashlib.sha256(encode(before)).hexdigest()


def check_messages(body):
    """Checks a Messages request, and returns its tool results with their tools' names."""
    _only(body, "model messages system tools tool_choice max_tokens temperature stop_sequences stream")
    assert body["max_tokens"]
    assert 0 <= body.get("temperature", 0) <= 1
    assert all(tool["input_schema"]["type"] == "object" for tool in body.get("tools", []))
    waiting = {}
    results = []
    for at, message in enumerate(body["messages"]):
        assert message.keys() == {"role", "content"}
        assert message["role"] == ("user", "assistant")[at % 2]
        blocks = message["content"]
        if not isinstance(blocks, list):
            blocks = [{"type": "text", "text": blocks}]
        _parts(blocks, "text image tool_result" if message["role"] == "user" else "text tool_use thinking")
        for block in blocks:
            if block["type"] == "tool_result":
                results.append((waiting.pop(block["tool_use_id"]), block["content"]))
            elif block["type"] == "tool_use":
                assert re.fullmatch(r"[\w-]+", block["id"])
                assert isinstance(block["input"], dict)
                waiting[block["id"]] = block["name"]
            elif block["type"] == "thinking":
                assert block["signature"] == signature(body, at), "the text before a thinking block changed"
            else:
                assert message["role"] == "assistant" or not waiting, "results come first"
                assert block.get("text") or block["source"].keys() == {"type", "media_type", "data"}
        assert message["role"] == "assistant" or not waiting, "a tool call is unanswered"
    assert not waiting
    return results


class Support:
    """A scripted model. It verifies and looks up in parallel, charges, then answers. Words in the request steer it."""

    def __init__(self):
        self._ids = itertools.count()

    def __call__(self, seen):
        dialect = dialect_at(seen.path.partition("?")[0])
        body = seen.json
        try:
            assert dialect.name != "messages" or "anthropic-version" in seen.headers
            results = {"chat": check_chat, "responses": check_responses, "messages": check_messages}[dialect.name](body)
            assert all(f"{name} done" in json.dumps(text) or "EDITED" in json.dumps(text) for name, text in results)
            assert body["model"] != "retired", "no such model"
        except (AssertionError, KeyError, TypeError) as error:
            return Answer([encode({"error": {"message": f"refused: {error!r}"}})], 400)
        parts = self._decide(len(results), seen.body)
        response = dialect.renderer.response(
            f"r{next(self._ids)}", body["model"], parts, Usage(input=len(seen.body) // 4, output=7)
        )
        if body.get("stream"):
            return Answer(list(dialect.renderer.events(response)), headers=SSE)
        if dialect.name == "messages":
            thought = {"type": "thinking", "thinking": "hm", "signature": signature(body, len(body["messages"]))}
            response["content"].insert(0, thought)
        if dialect.name == "responses":
            thought = {"id": f"rs_{next(self._ids)}", "type": "reasoning", "summary": []}
            response["output"].insert(0, {**thought, "encrypted_content": f"for {body['model']}"})
        return Answer([encode(response)])

    def _decide(self, answered, request_body):
        def call(name, **args):
            return ToolCall(f"call_{next(self._ids)}", name, {"order": "A-1", **args})

        if answered == 0:
            calls = [call("verify"), call("lookup")]
            if b"Reverse" in request_body:
                calls.reverse()
            return [Text("Checking."), *calls]
        if answered == 2:
            return [
                call(
                    "refund" if b"Be bold" in request_body else "charge",
                    cents=1 if b"Be cheap" in request_body else 500,
                )
            ]
        return [Text("You are welcome." if b"Thanks" in request_body else "Your order is settled.")]


def opening(dialect):
    """A first request with a system prompt, an image and tools."""
    url = f"data:image/png;base64,{IMAGE}"
    if dialect == "chat":
        asked = user([{"type": "text", "text": "Settle A-1."}, {"type": "image_url", "image_url": {"url": url}}])
        tools = [{"type": "function", "function": {"name": name, "parameters": SCHEMA}} for name in TOOLS]
        return {"model": "m", "messages": [{"role": "system", "content": "Be careful."}, asked], "tools": tools}
    if dialect == "responses":
        asked = user([{"type": "input_text", "text": "Settle A-1."}, {"type": "input_image", "image_url": url}])
        tools = [{"type": "function", "name": name, "parameters": SCHEMA} for name in TOOLS]
        return {"model": "m", "instructions": "Be careful.", "input": [asked], "tools": tools}
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": IMAGE}}
    asked = user([{"type": "text", "text": "Settle A-1."}, image])
    tools = [{"name": name, "input_schema": SCHEMA} for name in TOOLS]
    return {"model": "m", "max_tokens": 99, "system": "Be careful.", "messages": [asked], "tools": tools}


def continuation(dialect, response):
    """The reply and what the client adds to it: tool results, or else its thanks."""
    if dialect == "chat":
        reply = [response["choices"][0]["message"]]
        calls = [(call["id"], call["function"]["name"]) for call in reply[0].get("tool_calls", [])]
        added = [{"role": "tool", "tool_call_id": call_id, "content": f"{name} done"} for call_id, name in calls]
    elif dialect == "responses":
        reply = response["output"]
        calls = [(item["call_id"], item["name"]) for item in reply if "call_id" in item]
        added = [
            {"type": "function_call_output", "call_id": call_id, "output": f"{name} done"} for call_id, name in calls
        ]
    else:
        reply = [{"role": "assistant", "content": response["content"]}]
        calls = [(block["id"], block["name"]) for block in response["content"] if block["type"] == "tool_use"]
        blocks = [{"type": "tool_result", "tool_use_id": call_id, "content": f"{name} done"} for call_id, name in calls]
        added = [user(blocks)] if blocks else []
    return reply, added or [user("Thanks")]
