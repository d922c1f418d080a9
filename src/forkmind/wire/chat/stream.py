"""Chat chunks, merged into one completion. Fields we do not know are merged by their shape."""

from typing import Any

from forkmind.wire.chat.read import REASONING_FIELDS, called_tool
from forkmind.wire.editing import without_fields
from forkmind.wire.fragments import Growing, grow, overlay, settle
from forkmind.wire.jsontext import Json, as_count, as_object, as_objects, as_text, dumps
from forkmind.wire.neutral import read_arguments

# These arrive in fragments, which are joined.
_TEXT_FIELDS = frozenset(
    {*REASONING_FIELDS, "content", "refusal", "text", "summary", "transcript", "data", "arguments", "input"}
)
# These may be repeated in every chunk, and their first value stands.
_LABEL_FIELDS = frozenset({"role", "id", "type", "format", "channel"})


class ChatAssembler:
    """The `Assembler` of the chat dialect."""

    def __init__(self) -> None:
        self.started = False
        self._fields: Json = {}  # All of the response but its choices.
        self._choices: dict[int, _StreamedChoice] = {}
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
            if self.is_terminal(name, payload):
                self._done = True
            return
        # Azure blanks id, model and created in its filter chunks.
        news = {key: value for key, value in payload.items() if key != "choices" and (value or key not in self._fields)}
        overlay(self._fields, news)
        for update in as_objects(payload.get("choices")):
            index = as_count(update.get("index")) or 0
            if index not in self._choices:
                self._choices[index] = _StreamedChoice(index)
            delta = as_object(update.get("delta"))
            self._choices[index].add(update, delta)
            if not self.started:
                self.started = any(value for key, value in delta.items() if key != "role")

    def response(self) -> Json:
        fields = without_fields(self._fields, "obfuscation")
        if not self._choices:
            return fields
        choices = [choice.settled() for _, choice in sorted(self._choices.items())]
        return {**fields, "object": "chat.completion", "choices": choices}


class _StreamedChoice:
    """One of a completion's choices, as far as it has arrived."""

    def __init__(self, index: int) -> None:
        self.fields: Json = {"index": index, "message": None, "finish_reason": None}
        self._message: Json = {"role": "assistant", "content": None}
        self._whole_message: Json = {}
        self._calls: list[Json] = []
        self._call_by_index: dict[int | None, Json] = {}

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
            call = {}
            self._calls.append(call)
        self._call_by_index[index] = call
        starts_an_object = as_text(function.get("arguments")).startswith("{")
        if starts_an_object and _has_whole_arguments(call):
            call["function"]["arguments"] = None  # They were a placeholder, or are being sent again whole.
        _merge(call, fragment)

    def _call_continued_by(self, fragment: Json, index: int | None) -> Json | None:
        """The call that a fragment belongs to, or None if it starts a new one.

        Servers omit the index, use 0 for every call, repeat ids and names, or leave ids blank.
        """
        call_id = fragment.get("id")
        function = called_tool(fragment)
        name = function.get("name")
        current = self._call_at(index)
        if current is None:
            return None if name else self._call_with_id(call_id)

        has_another_id = call_id and current.get("id") not in (None, "", call_id)
        if has_another_id:
            if earlier := self._call_with_id(call_id):
                return earlier
            return None if name else current  # Without a name, it is the same call with a drifting id.

        if name and not call_id and _has_whole_arguments(current):
            has_another_name = name != str(current["function"].get("name"))
            if has_another_name or function.get("arguments"):
                return None
        return current

    def _call_at(self, index: int | None) -> Json | None:
        """The call that last had this index. With no index, the latest call."""
        if index is not None:
            return self._call_by_index.get(index)
        return self._calls[-1] if self._calls else None

    def _call_with_id(self, call_id: object) -> Json | None:
        if call_id:
            for call in reversed(self._calls):
                if call.get("id") == call_id:
                    return call
        return None

    def settled(self) -> Json:
        """The choice as plain JSON."""
        message = self._message
        if self._calls:
            message = {**message, "tool_calls": self._calls}
        elif not message["content"]:
            message = {**message, **self._whole_message}
        choice: Json = settle({**self.fields, "message": message})
        return choice


def _has_whole_arguments(call: Json) -> bool:
    """Whether the call's arguments so far are a complete JSON object."""
    arguments = as_object(call.get("function")).get("arguments")
    if not isinstance(arguments, Growing) or not arguments:
        return False
    return "_raw" not in read_arguments(str(arguments))


def _merge(target: Json, delta: Json) -> None:
    """Add a delta to what has arrived, field by field."""
    for name, value in delta.items():
        current = target.get(name)
        if isinstance(value, str):
            if name in _LABEL_FIELDS:
                target[name] = current or value
            elif isinstance(current, list):
                _merge_list(current, _as_text_parts(value))
            elif name in _TEXT_FIELDS or not _is_repeated(current, value):
                grow(target, name, value)
        elif isinstance(value, dict):
            target[name] = as_object(current)
            _merge(target[name], value)
        elif isinstance(value, list):
            if not isinstance(current, list):
                target[name] = _as_text_parts(current)
            _merge_list(target[name], value)
        elif value is not None or name not in target:
            target[name] = value


def _is_repeated(current: object, value: str) -> bool:
    """Outside the known text fields, a value that is sent again is a label rather than a fragment."""
    return isinstance(current, Growing) and current.equals(value)


def _as_text_parts(text: object) -> list[Json]:
    """Mistral switches between strings and typed parts within one field."""
    return [{"type": "text", "text": text}] if text else []


def _merge_list(items: list[Any], additions: list[Any]) -> None:
    for addition in additions:
        fields = as_object(addition)
        if continued := _item_continued_by(fields, items):
            _merge(continued, fields)
        else:
            items.append(addition)


def _item_continued_by(addition: Json, items: list[Any]) -> Json | None:
    """The item of a list that an addition is a further fragment of, if it is one."""
    kind = addition.get("type")
    if "index" in addition:  # OpenRouter's reasoning_details
        for item in as_objects(items):
            if item.get("index") == addition["index"] and kind in (None, item.get("type")):
                return item
        return None
    last = as_object(items[-1]) if items else {}
    if kind in ("text", "thinking") and last.get("type") == kind:
        return last
    return None
