"""Neutral replies, written as Gemini responses."""

from collections.abc import Iterator, Sequence

from forkmind.wire.editing import without_fields, without_nulls
from forkmind.wire.fragments import split_words
from forkmind.wire.gemini.fields import with_first_call_signed
from forkmind.wire.jsontext import Json
from forkmind.wire.neutral import Part, ToolCall, Usage, calls_in, text_of
from forkmind.wire.sse import encode_event

_STATUS_NAMES = {401: "UNAUTHENTICATED", 403: "PERMISSION_DENIED", 404: "NOT_FOUND", 429: "RESOURCE_EXHAUSTED"}


def render_call(call: ToolCall) -> Json:
    return {"functionCall": without_nulls({"id": call.id, "name": call.name, "args": call.args})}


class GeminiRenderer:
    """The `Renderer` of the gemini dialect."""

    def response(self, reply_id: str, model: str, parts: Sequence[Part], usage: Usage) -> Json:
        rendered = with_first_call_signed(list(map(render_call, calls_in(parts))))
        if text := text_of(parts):
            rendered.insert(0, {"text": text})
        counts = {
            "promptTokenCount": usage.input,
            "candidatesTokenCount": usage.output,
            "cachedContentTokenCount": usage.cached,
            "totalTokenCount": (usage.input or 0) + (usage.output or 0),
        }
        return {
            "candidates": [{"content": {"role": "model", "parts": rendered}, "finishReason": "STOP", "index": 0}],
            "usageMetadata": without_nulls(counts),
            "modelVersion": model,
            "responseId": reply_id,
        }

    def events(self, response: Json) -> Iterator[bytes]:
        [candidate] = response["candidates"]
        parts = candidate["content"]["parts"]
        batches = [[{"text": word}] for part in parts if "text" in part for word in split_words(part["text"])]
        if calls := [part for part in parts if "text" not in part]:
            batches.append(calls)
        *earlier_batches, last_batch = batches or [[]]
        for batch in earlier_batches:
            unfinished = {"content": {"role": "model", "parts": batch}, "index": 0}
            yield encode_event({**without_fields(response, "usageMetadata"), "candidates": [unfinished]})
        finished = {**candidate, "content": {"role": "model", "parts": last_batch}}
        yield encode_event({**response, "candidates": [finished]})

    def error(self, status: int, code: str, message: str) -> Json:
        name = "UNAVAILABLE" if status >= 500 else _STATUS_NAMES.get(status, "INVALID_ARGUMENT")
        return {"error": {"code": status, "message": message, "status": name}}
