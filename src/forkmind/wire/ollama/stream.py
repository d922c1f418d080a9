"""The lines of one of Ollama's streams, merged into one response."""

from typing import Any

from forkmind.wire.fragments import grow, settle
from forkmind.wire.jsontext import Json, as_list, as_object

_GROWING_TEXTS = ("content", "response", "thinking")
_GROWING_LISTS = ("tool_calls", "images", "logprobs")  # Each element comes whole.


class OllamaAssembler:
    """The `Assembler` of both of Ollama's dialects."""

    def __init__(self) -> None:
        self.started = False
        self._response: Json = {}

    @property
    def answered(self) -> bool:
        return self._response.get("done") is True

    def is_terminal(self, name: str, payload: Any) -> bool:
        """Every line but the last says `"done": false`. An error does not say it at all."""
        return isinstance(payload, dict) and payload.get("done") is not False

    def add(self, name: str, payload: Any) -> None:
        for field, value in as_object(payload).items():
            if field != "message":
                self._merge(self._response, field, value)
                continue
            message = self._response.setdefault("message", {})
            for inner_field, inner_value in as_object(value).items():
                self._merge(message, inner_field, inner_value)

    def _merge(self, target: Json, field: str, value: Any) -> None:
        if field in _GROWING_TEXTS and isinstance(value, str):
            grow(target, field, value)
            self.started = self.started or bool(value)
        elif field in _GROWING_LISTS:
            if elements := as_list(value):
                target.setdefault(field, []).extend(elements)
                self.started = True
        elif value is not None:
            target[field] = value

    def response(self) -> Json:
        response: Json = settle(self._response)
        return response
