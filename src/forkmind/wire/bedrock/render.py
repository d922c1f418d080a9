"""Neutral replies, written as Converse responses."""

from collections.abc import Iterator, Sequence

from forkmind.wire.bedrock.frames import encode_frame
from forkmind.wire.bedrock.read import reply_message
from forkmind.wire.fragments import split_words
from forkmind.wire.jsontext import Json, dumps
from forkmind.wire.neutral import Part, ToolCall, Usage, calls_in, text_of

_ERROR_TYPES = {401: "AccessDeniedException", 403: "AccessDeniedException", 404: "ResourceNotFoundException"}


def render_call(call: ToolCall) -> Json:
    return {"toolUse": {"toolUseId": call.id, "name": call.name, "input": call.args}}


def _event(name: str, **fields: object) -> bytes:
    return encode_frame(name, dumps(fields))


class BedrockRenderer:
    """The `Renderer` of the bedrock dialect."""

    def response(self, reply_id: str, model: str, parts: Sequence[Part], usage: Usage) -> Json:
        calls = calls_in(parts)
        content = list(map(render_call, calls))
        if text := text_of(parts):
            content.insert(0, {"text": text})
        counts = {
            "inputTokens": usage.input,
            "outputTokens": usage.output,
            "totalTokens": (usage.input or 0) + (usage.output or 0),
        }
        if usage.input is not None and usage.cached is not None:  # Bedrock counts cached tokens beside the input.
            counts["inputTokens"] = usage.input - usage.cached
            counts["cacheReadInputTokens"] = usage.cached
        return {
            "output": {"message": {"role": "assistant", "content": content}},
            "stopReason": "tool_use" if calls else "end_turn",
            "usage": counts,
            "metrics": {"latencyMs": 0},
        }

    def events(self, response: Json) -> Iterator[bytes]:
        yield _event("messageStart", role="assistant")
        for index, block in enumerate(reply_message(response)["content"]):
            deltas: list[Json]
            if call := block.get("toolUse"):
                opening = {"toolUseId": call["toolUseId"], "name": call["name"]}
                yield _event("contentBlockStart", contentBlockIndex=index, start={"toolUse": opening})
                deltas = [{"toolUse": {"input": dumps(call["input"]).decode()}}]
            else:
                deltas = [{"text": word} for word in split_words(block["text"])]
            for delta in deltas:
                yield _event("contentBlockDelta", contentBlockIndex=index, delta=delta)
            yield _event("contentBlockStop", contentBlockIndex=index)
        yield _event("messageStop", stopReason=response["stopReason"])
        yield _event("metadata", usage=response["usage"], metrics=response["metrics"])

    def error(self, status: int, code: str, message: str) -> Json:
        kind = "InternalServerException" if status >= 500 else _ERROR_TYPES.get(status, "ValidationException")
        return {"__type": kind, "message": message}
