"""Neutral replies, written as Responses."""

from collections.abc import Iterator, Sequence

from forkmind.wire.fragments import split_words
from forkmind.wire.jsontext import Json, dumps
from forkmind.wire.neutral import Part, ToolCall, Usage, calls_in, text_of
from forkmind.wire.openai_parts import render_error
from forkmind.wire.sse import encode_event


def render_call(call: ToolCall) -> Json:
    arguments = dumps(call.args).decode()
    return {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": arguments}


class ResponsesRenderer:
    """The `Renderer` of the responses dialect."""

    def response(self, reply_id: str, model: str, parts: Sequence[Part], usage: Usage) -> Json:
        output: list[Json] = []
        if text := text_of(parts):
            content = [{"type": "output_text", "text": text, "annotations": []}]
            output.append({"id": f"msg_{reply_id}", "type": "message", "role": "assistant", "content": content})
        for number, call in enumerate(calls_in(parts)):
            output.append({"id": f"fc_{reply_id}{number}", **render_call(call)})
        return {
            "id": f"resp_{reply_id}",
            "object": "response",
            "created_at": 0,
            "model": model,
            "status": "completed",
            "error": None,
            "output": [{**item, "status": "completed"} for item in output],
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "usage": {
                "input_tokens": usage.input,
                "input_tokens_details": {"cached_tokens": usage.cached or 0, "cache_write_tokens": 0},
                "output_tokens": usage.output,
                "output_tokens_details": {"reasoning_tokens": 0},
                "total_tokens": (usage.input or 0) + (usage.output or 0),
            },
        }

    def events(self, response: Json) -> Iterator[bytes]:
        for number, (kind, fields) in enumerate(_events(response)):
            name = f"response.{kind}"
            yield encode_event({"type": name, **fields, "sequence_number": number}, name)

    def error(self, status: int, code: str, message: str) -> Json:
        return render_error(status, code, message)


def _events(response: Json) -> Iterator[tuple[str, Json]]:
    """Each event's name, without its prefix, and its own fields."""
    yield "created", {"response": {**response, "status": "in_progress", "output": [], "usage": None}}
    for index, item in enumerate(response["output"]):
        is_message = item["type"] == "message"
        no_content: Json = {"content": []} if is_message else {"arguments": ""}
        yield "output_item.added", {"output_index": index, "item": {**item, **no_content, "status": "in_progress"}}
        position = {"item_id": item["id"], "output_index": index}
        if is_message:
            yield from _text_events(item["content"][0], {**position, "content_index": 0})
        else:
            yield "function_call_arguments.delta", {**position, "delta": item["arguments"]}
            yield "function_call_arguments.done", {**position, "name": item["name"], "arguments": item["arguments"]}
        yield "output_item.done", {"output_index": index, "item": item}
    yield "completed", {"response": response}


def _text_events(part: Json, position: Json) -> Iterator[tuple[str, Json]]:
    yield "content_part.added", {**position, "part": {**part, "text": ""}}
    for word in split_words(part["text"]):
        yield "output_text.delta", {**position, "delta": word, "logprobs": []}
    yield "output_text.done", {**position, "text": part["text"], "logprobs": []}
    yield "content_part.done", {**position, "part": part}
