"""Rebuilding a Gemini response from a stream. Each event is a response that holds the next parts."""

import copy
import re
from typing import Any

from forkmind.wire.editing import without_fields
from forkmind.wire.fragments import grow, settle
from forkmind.wire.gemini.fields import is_thought, parts_of
from forkmind.wire.gemini.read import read_block_reason
from forkmind.wire.jsontext import Json, as_count, as_list, as_object, as_objects, as_text

_TEXT_FIELDS = frozenset({"text", "thought", "thoughtSignature"})
_PATH_STEP = re.compile(r"\.([^.\[]+)|\[['\"](.*?)['\"]\]|\[([0-9]{1,9})\]")
_MAX_ARGUMENT_DEPTH = 50


class GeminiAssembler:
    """The `Assembler` of the gemini dialect."""

    def __init__(self) -> None:
        self.started = False
        self._fields: Json = {}
        self._candidates: dict[int, Json] = {}  # By index, without their content.
        self._parts: dict[int, list[Json]] = {}  # Of each candidate.

    @property
    def answered(self) -> bool:
        if read_block_reason(self._fields):
            return True
        return bool(self._candidates) and all(fields.get("finishReason") for fields in self._candidates.values())

    def is_terminal(self, name: str, payload: Any) -> bool:
        """No event marks the end of a good stream. Clients read until it closes."""
        return bool(as_object(payload).get("error"))

    def add(self, name: str, payload: Any) -> None:
        event = as_object(payload)
        self._fields |= without_fields(event, "candidates")
        for candidate in as_objects(event.get("candidates")):
            index = as_count(candidate.get("index")) or 0
            self._candidates.setdefault(index, {}).update(without_fields(candidate, "content"))
            parts = self._parts.setdefault(index, [])
            for part in as_objects(parts_of(candidate.get("content"))):
                self.started = True
                _add_part(parts, copy.deepcopy(part))

    def response(self) -> Json:
        candidates = [
            {"content": {"role": "model", "parts": settle(self._parts[index])}, **self._candidates[index]}
            for index in sorted(self._candidates)
        ]
        return {"candidates": candidates, **self._fields} if candidates else dict(self._fields)


def _add_part(parts: list[Json], part: Json) -> None:
    last = parts[-1] if parts else {}
    if part == {"text": ""}:
        return
    if _continues_text(last, part):
        grow(last, "text", as_text(part.pop("text")))
        last.update(part)
        return
    call = part.get("functionCall")
    if not isinstance(call, dict):
        parts.append(part)
        return

    # Vertex can stream a call's arguments, in parts that have no name.
    fragments = as_objects(call.pop("partialArgs", None))
    call.pop("willContinue", None)
    if not call.get("name") and isinstance(last.get("functionCall"), dict):
        last.update(without_fields(part, "functionCall"))
        call = last["functionCall"]
    else:
        parts.append(part)
    for fragment in fragments:
        _add_argument(call, fragment)


def _continues_text(last: Json, part: Json) -> bool:
    """Whether two parts are one text. A part can hold only one signature."""
    are_texts = all("text" in fields and fields.keys() <= _TEXT_FIELDS for fields in (last, part))
    are_both_signed = "thoughtSignature" in last and "thoughtSignature" in part
    return are_texts and is_thought(last) == is_thought(part) and not are_both_signed


def _add_argument(call: Json, fragment: Json) -> None:
    """Put a value, or more of a text, at a path such as `$.stops[0].city`."""
    found = _PATH_STEP.findall(as_text(fragment.get("jsonPath")))[:_MAX_ARGUMENT_DEPTH]
    steps = [int(index) if index else name or quoted for name, quoted, index in found]
    if steps and isinstance(steps[0], str):
        call["args"] = _with_fragment(call.get("args"), steps, fragment)


def _with_fragment(value: Any, steps: list[Any], fragment: Json) -> Any:
    if not steps:
        if "stringValue" in fragment:
            return as_text(value) + as_text(fragment["stringValue"])
        if "nullValue" in fragment:
            return None
        return fragment.get("numberValue", fragment.get("boolValue", value))
    step, *rest = steps
    if isinstance(step, str):
        fields = as_object(value)
        fields[step] = _with_fragment(fields.get(step), rest, fragment)
        return fields
    elements = as_list(value)
    if step < len(elements):
        elements[step] = _with_fragment(elements[step], rest, fragment)
    else:
        elements.append(_with_fragment(None, rest, fragment))
    return elements
