"""Neutral replies, written as chat completions."""

from collections.abc import Iterator, Sequence

from forkmind.wire.fragments import split_words
from forkmind.wire.jsontext import Json, dumps
from forkmind.wire.neutral import Part, ToolCall, Usage, calls_in, text_of
from forkmind.wire.openai_parts import render_error
from forkmind.wire.sse import encode_event


def render_call(call: ToolCall) -> Json:
    function = {"name": call.name, "arguments": dumps(call.args).decode()}
    return {"id": call.id, "type": "function", "function": function}


class ChatRenderer:
    """The `Renderer` of the chat dialect."""

    def response(self, reply_id: str, model: str, parts: Sequence[Part], usage: Usage) -> Json:
        message: Json = {"role": "assistant", "content": text_of(parts) or None}
        calls = calls_in(parts)
        if calls:
            message["tool_calls"] = list(map(render_call, calls))
        counts: Json = {
            "prompt_tokens": usage.input,
            "completion_tokens": usage.output,
            "total_tokens": (usage.input or 0) + (usage.output or 0),
        }
        if usage.cached is not None:
            counts["prompt_tokens_details"] = {"cached_tokens": usage.cached}
        return {
            "id": f"chatcmpl-{reply_id}",
            "object": "chat.completion",
            "created": 0,
            "model": model,
            "choices": [{"index": 0, "message": message, "finish_reason": "tool_calls" if calls else "stop"}],
            "usage": counts,
        }

    def events(self, response: Json) -> Iterator[bytes]:
        choice = response["choices"][0]

        def chunk(delta: Json, last: bool = False) -> bytes:
            update = {"index": 0, "delta": delta, "finish_reason": choice["finish_reason"] if last else None}
            usage = response["usage"] if last else None
            return encode_event({**response, "object": "chat.completion.chunk", "choices": [update], "usage": usage})

        yield chunk({"role": "assistant"})
        for word in split_words(choice["message"]["content"] or ""):
            yield chunk({"content": word})
        for index, call in enumerate(choice["message"].get("tool_calls", [])):
            yield chunk({"tool_calls": [{"index": index, **call}]})
        yield chunk({}, last=True)
        yield b"data: [DONE]\n\n"

    def error(self, status: int, code: str, message: str) -> Json:
        return render_error(status, code, message)
