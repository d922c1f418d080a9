"""Chat chunks, merged into one completion. Fields we do not know are merged by their shape."""

from typing import Any

from forkmind.wire.chat.read import REASONING_FIELDS
from forkmind.wire.fragments import Growing, grow, overlay, settle
from forkmind.wire.jsontext import Json, as_count, as_object, as_objects, as_text, dumps
from forkmind.wire.neutral import read_arguments

_TEXT_FIELDS = frozenset(
    {*REASONING_FIELDS, "content", "refusal", "text", "summary", "transcript", "data", "arguments", "input"}
)
_LABEL_FIELDS = frozenset({"role", "id", "type", "format", "channel"})


class ChatAssembler:
    def __init__(self) -> None:
        self.started = False
        self._top: Json = {}
        self._choices: dict[int, _Choice] = {}
        self._done = False

    @property
    def answered(self) -> bool:
        choices = self._choices.values()
        return bool(choices) and (self._done or all(choice.fields["finish_reason"] for choice in choices))

    def is_terminal(self, name: str, payload: Any) -> bool:
        if isinstance(payload, str):
            return name == "error" or payload.strip() == "[DONE]"
        return name == "error" or bool(as_object(payload).get("error"))

    def add(self, name: str, payload: Any) -> None:
        if name == "error" and not as_object(payload).get("error"):
            payload = {"error": payload}
        if not isinstance(payload, dict):
            self._done = self._done or self.is_terminal(name, payload)
            return
        # Azure blanks id, model and created in its filter chunks.
        overlay(self._top, {k: v for k, v in payload.items() if k != "choices" and (v or k not in self._top)})
        for update in as_objects(payload.get("choices")):
            index = as_count(update.get("index")) or 0
            if index not in self._choices:
                self._choices[index] = _Choice(index)
            delta = as_object(update.get("delta"))
            self._choices[index].add(update, delta)
            self.started = self.started or any(value for key, value in delta.items() if key != "role")

    def response(self) -> Json:
        top = {name: value for name, value in self._top.items() if name != "obfuscation"}
        if not self._choices:
            return top
        choices = [choice.settled() for _, choice in sorted(self._choices.items())]
        return {**top, "object": "chat.completion", "choices": choices}


class _Choice:
    def __init__(self, index: int) -> None:
        self.fields: Json = {"index": index, "message": None, "finish_reason": None}
        self._message: Json = {"role": "assistant", "content": None}
        self._whole_message: Json = {}
        self._calls: list[Json] = []
        self._call_at: dict[int | None, Json] = {}

    def add(self, update: Json, delta: Json) -> None:
        for name, value in update.items():
            if name in ("logprobs", "token_ids"):
                _merge(self.fields, {name: value})
            elif name == "message":  # A few servers stream the finished message instead of deltas.
                self._whole_message = as_object(value) or self._whole_message
            elif name not in ("delta", "index") and value != "":
                overlay(self.fields, {name: value})
        _merge(self._message, {name: value for name, value in delta.items() if name != "tool_calls"})
        for fragment in as_objects(delta.get("tool_calls")):
            self._add_call(fragment)

    def _add_call(self, fragment: Json) -> None:
        index = as_count(fragment.pop("index", None))
        function = as_object(fragment.get("function"))
        if isinstance(function.get("arguments"), dict | list):
            function["arguments"] = dumps(function["arguments"]).decode()
        call = self._call_continued_by(fragment, index)
        if call is None:
            self._calls.append(call := {})
        self._call_at[index] = call
        so_far, arguments = (as_object(call.get("function")).get("arguments"), as_text(function.get("arguments")))
        if arguments.startswith("{") and _is_whole_object(so_far):
            call["function"]["arguments"] = None  # It was a placeholder, or is being sent again whole.
        _merge(call, fragment)

    def _call_continued_by(self, fragment: Json, index: int | None) -> Json | None:
        """Servers omit the index, use 0 for every call, repeat ids and names, or leave ids blank."""
        call_id = fragment.get("id")
        update = as_object(fragment.get("function") or fragment.get("custom"))
        name = update.get("name")
        latest = self._calls[-1] if self._calls else None
        same_id = next((call for call in reversed(self._calls) if call_id and call.get("id") == call_id), None)
        current = latest if index is None else self._call_at.get(index)
        if current is None:
            return None if name else same_id
        if call_id and current.get("id") not in (None, "", call_id):
            return same_id or (None if name else current)
        arguments = as_object(current.get("function")).get("arguments")
        if name and not call_id and _is_whole_object(arguments):
            renamed = name != str(current["function"].get("name"))
            return None if renamed or update.get("arguments") else current
        return current

    def settled(self) -> Json:
        message = {**self._message, "tool_calls": self._calls} if self._calls else self._message
        if not (message["content"] or self._calls):
            message = {**message, **self._whole_message}
        result: Json = settle({**self.fields, "message": message})
        return result


def _is_whole_object(arguments: object) -> bool:
    return isinstance(arguments, Growing) and bool(arguments) and "_raw" not in read_arguments(str(arguments))


def _merge(target: Json, delta: Json) -> None:
    for name, value in delta.items():
        current = target.get(name)
        if isinstance(value, str) and name in _LABEL_FIELDS:
            target[name] = current or value
        elif isinstance(value, str) and isinstance(current, list):
            _merge_list(current, [{"type": "text", "text": value}] if value else [])
        elif isinstance(value, str):
            # Outside the known text fields, a value sent again is a label rather than a fragment.
            if name in _TEXT_FIELDS or not (isinstance(current, Growing) and current.equals(value)):
                grow(target, name, value)
        elif isinstance(value, dict):
            target[name] = as_object(current)
            _merge(target[name], value)
        elif isinstance(value, list):
            if not isinstance(current, list):  # Mistral switches between strings and typed parts.
                target[name] = [{"type": "text", "text": current}] if current else []
            _merge_list(target[name], value)
        elif value is not None or name not in target:
            target[name] = value


def _merge_list(items: list[Any], additions: list[Any]) -> None:
    for addition in additions:
        last = as_object(items[-1]) if items else {}
        fields = as_object(addition)
        kind = fields.get("type")
        if "index" in fields:  # OpenRouter's reasoning_details
            same = (item for item in as_objects(items) if item.get("index") == fields["index"])
            last = next((item for item in same if kind in (None, item.get("type"))), {})
        elif kind not in ("text", "thinking") or last.get("type") != kind:
            last = {}
        if last:
            _merge(last, fields)
        else:
            items.append(addition)
