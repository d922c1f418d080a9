"""Neutral replies, written as Anthropic messages."""

from collections.abc import Iterator, Sequence

from forkmind.wire.fragments import split_words
from forkmind.wire.jsontext import Json, dumps
from forkmind.wire.neutral import Part, ToolCall, Usage, calls_in, text_of
from forkmind.wire.sse import encode_event

_ERROR_TYPES = {403: "permission_error", 404: "not_found_error", 413: "request_too_large"}


def render_call(call: ToolCall) -> Json:
    return {"type": "tool_use", "id": call.id, "name": call.name, "input": call.args}


class MessagesRenderer:
    """The `Renderer` of the messages dialect."""

    def response(self, reply_id: str, model: str, parts: Sequence[Part], usage: Usage) -> Json:
        calls = calls_in(parts)
        content = list(map(render_call, calls))
        if text := text_of(parts):
            content.insert(0, {"type": "text", "text": text})
        counts = {"input_tokens": usage.input, "output_tokens": usage.output}
        if usage.input is not None and usage.cached is not None:  # Anthropic counts cached tokens beside the input.
            counts["input_tokens"] = usage.input - usage.cached
            counts["cache_read_input_tokens"] = usage.cached
        return {
            "id": f"msg_{reply_id}",
            "type": "message",
            "role": "assistant",
            "model": model,
            "content": content,
            "stop_reason": "tool_use" if calls else "end_turn",
            "stop_sequence": None,
            "usage": counts,
        }

    def events(self, response: Json) -> Iterator[bytes]:
        def event(name: str, **fields: object) -> bytes:
            return encode_event({"type": name, **fields}, name)

        usage = {**response["usage"], "output_tokens": 0}
        yield event("message_start", message={**response, "content": [], "stop_reason": None, "usage": usage})
        for index, block in enumerate(response["content"]):
            if block["type"] == "text":
                opening = {**block, "text": ""}
                deltas = [{"type": "text_delta", "text": word} for word in split_words(block["text"])]
            else:
                opening = {**block, "input": {}}
                deltas = [{"type": "input_json_delta", "partial_json": dumps(block["input"]).decode()}]
            yield event("content_block_start", index=index, content_block=opening)
            for delta in deltas:
                yield event("content_block_delta", index=index, delta=delta)
            yield event("content_block_stop", index=index)
        stop = {"stop_reason": response["stop_reason"], "stop_sequence": None}
        yield event("message_delta", delta=stop, usage=response["usage"])
        yield event("message_stop")

    def error(self, status: int, code: str, message: str) -> Json:
        kind = "api_error" if status >= 500 else _ERROR_TYPES.get(status, "invalid_request_error")
        return {"type": "error", "error": {"type": kind, "message": message}}
