"""Neutral replies, written as Ollama's."""

from collections.abc import Iterator, Sequence

from forkmind.wire.editing import without_fields, without_nulls
from forkmind.wire.fragments import split_words
from forkmind.wire.json_lines import encode_line
from forkmind.wire.jsontext import Json
from forkmind.wire.neutral import Part, ToolCall, Usage, calls_in, text_of

_CREATED_AT = "1970-01-01T00:00:00Z"  # The same request always gets the same bytes.


def render_call(call: ToolCall) -> Json:
    return {"function": {"name": call.name, "arguments": call.args}}


class OllamaRenderer:
    """The `Renderer` of /api/chat."""

    def response(self, reply_id: str, model: str, parts: Sequence[Part], usage: Usage) -> Json:
        counts = without_nulls({"prompt_eval_count": usage.input, "eval_count": usage.output})
        said = self._said(text_of(parts), list(map(render_call, calls_in(parts))))
        return {"model": model, "created_at": _CREATED_AT, **said, "done": True, "done_reason": "stop", **counts}

    def events(self, response: Json) -> Iterator[bytes]:
        def line(text: str, calls: list[Json]) -> bytes:
            said = self._said(text, calls)
            return encode_line({"model": response["model"], "created_at": _CREATED_AT, **said, "done": False})

        text, calls = self._text_and_calls(response)
        for word in split_words(text):
            yield line(word, [])
        if calls:
            yield line("", calls)
        yield encode_line(without_fields(response, "tool_calls") | self._said("", []))

    def error(self, status: int, code: str, message: str) -> Json:
        return {"error": message}

    def _said(self, text: str, calls: list[Json]) -> Json:
        """The fields of a response that hold this text and these calls."""
        return {"message": without_nulls({"role": "assistant", "content": text, "tool_calls": calls or None})}

    def _text_and_calls(self, response: Json) -> tuple[str, list[Json]]:
        """The reverse of `_said`."""
        return response["message"]["content"], response["message"].get("tool_calls", [])


class GenerateRenderer(OllamaRenderer):
    """The `Renderer` of /api/generate."""

    def _said(self, text: str, calls: list[Json]) -> Json:
        return without_nulls({"response": text, "tool_calls": calls or None})

    def _text_and_calls(self, response: Json) -> tuple[str, list[Json]]:
        return response["response"], response.get("tool_calls", [])
