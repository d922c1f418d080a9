"""A deterministic stand-in for a model. It is used only when chosen, and says that it is a mock.

Offered tools, it calls the one that the last message names, or else the first, with arguments made
from the tool's schema. Given tool results, or no tools, it answers in text. With a script, as in
the demo, it also reports cached tokens. The model `mock-cleanup` is a script of its own, in `cleanup_model.py`.
"""

import hashlib
from collections.abc import Callable
from typing import Any

from forkmind.providers import cleanup_model
from forkmind.providers.answer import ReadyAnswer, error_answer, json_answer, rendered_answer
from forkmind.wire.dialect import Dialect
from forkmind.wire.dialects import dialect_at, likely_dialect
from forkmind.wire.jsontext import Json, as_list, as_object, as_objects, dumps, loads_or_text
from forkmind.wire.neutral import Part, Text, ToolCall, ToolResult, Usage, describe

MODEL = "mock"
_QUOTED_CHARACTERS = 200

# A script for the mock: given a request and an id for its reply, what to say. An empty list leaves that to the mock.
MockScript = Callable[[Dialect, Json, str], list[Part]]


def answer(method: str, path: str, body: bytes, script: MockScript | None = None, *, query: str = "") -> ReadyAnswer:
    """The mock's answer to an HTTP request."""
    dialect = dialect_at(path) if method == "POST" else None
    if path.endswith("/models"):
        return json_answer(200, {"object": "list", "data": [{"id": MODEL, "object": "model", "owned_by": "forkmind"}]})
    if path.endswith(("/count_tokens", "/input_tokens")):
        return json_answer(200, {"input_tokens": _count_tokens(body)})
    if path.endswith(":countTokens"):
        return json_answer(200, {"totalTokens": _count_tokens(body)})
    if dialect is None:
        message = f"The mock provider has no {path}. Choose a real provider for it."
        return error_answer(likely_dialect(path), 404, "not_found", message)
    request = as_object(loads_or_text(body))
    if not dialect.history(request):
        message = f"The mock provider needs a JSON request with `{dialect.history_field}`."
        return error_answer(dialect, 400, "invalid_request", message)
    head = dialect.head(path, request)
    reply_id = "mock" + hashlib.sha256(dumps(request)).hexdigest()[:16]
    parts = script(dialect, request, reply_id) if script else []
    if head.model == cleanup_model.MODEL:
        parts = cleanup_model.reply(dialect, request)
    if not parts:
        parts = [_default_reply(dialect, request, reply_id)]
    reply_text = dumps([describe(part) for part in parts])
    cached = _cached_tokens(dialect, request) if script else None
    usage = Usage(input=_count_tokens(dumps(request)), output=_count_tokens(reply_text), cached=cached)
    response = dialect.renderer.response(reply_id, head.model or MODEL, parts, usage)
    return rendered_answer(dialect, response, stream=head.stream, query=query)


def _count_tokens(text: bytes) -> int:
    return len(text) // 4 + 1


def _cached_tokens(dialect: Dialect, request: Json) -> int:
    """What a prompt cache would hold: the call before this one, which is the request up to the model's last reply."""
    history = dialect.history(request)
    for index in reversed(range(len(history))):
        if as_object(history[index]).get("role") == dialect.assistant_role:
            return _count_tokens(dumps({**request, dialect.history_field: history[:index]}))
    return 0


def _default_reply(dialect: Dialect, request: Json, reply_id: str) -> Part:
    messages = [message for message in dialect.messages(request) if message.role != "system"]
    last_parts = messages[-1].parts if messages else ()
    last_text = " ".join(map(describe, last_parts))
    quoted = " ".join(last_text.split())[-_QUOTED_CHARACTERS:]
    if any(isinstance(part, ToolResult) for part in last_parts):
        return Text(f"[mock] The tool returned: {quoted}")
    tools = dialect.reader.tools(request)
    if not tools:
        return Text(f"[mock] You said: {quoted}")
    named_tools = [tool for tool in tools if tool.name in last_text]
    tool = named_tools[0] if named_tools else tools[0]
    arguments = as_object(_example({**tool.schema, "type": "object"}))
    return ToolCall(f"call_{reply_id}", tool.name, arguments)


def _example(schema: Json) -> Any:
    """A small value that fits a JSON schema."""
    if options := as_objects(schema.get("anyOf") or schema.get("oneOf")):
        return _example(options[0])
    if "const" in schema:
        return schema["const"]
    if choices := as_list(schema.get("enum")):
        return choices[0]
    kinds = as_list(schema.get("type")) or [schema.get("type")]
    match kinds[0]:
        case "object":
            properties = as_object(schema.get("properties"))
            required = as_list(schema.get("required"))
            return {name: _example(as_object(inner)) for name, inner in properties.items() if name in required}
        case "array":
            return [_example(as_object(schema.get("items")))]
        case "integer" | "number":
            return schema.get("minimum", 1)
        case "boolean":
            return True
        case _:
            return "mock"
