"""Changes to the messages of a chat or Responses request. None of them loses any text."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from forkmind.wire.editing import opening_system_messages, portable_id, with_more_text
from forkmind.wire.jsontext import Json, as_object, as_objects, as_text

FILLER_REPLY = {"role": "assistant", "content": "OK"}  # For a host that takes only a reply after a tool result.
_SYSTEM_ROLES = ("system", "developer")
# Gemini wants a signature on a turn's tool calls, and takes this one for calls that it did not make.
_NO_SIGNATURE = {"google": {"thought_signature": "skip_thought_signature_validator"}}


@dataclass(frozen=True)
class Reshape:
    """Passes the history through a function, which returns a new list and copies the items that it changes."""

    reshape: Callable[[list[Any]], list[Any]]
    note: str | None = None
    path = None

    def apply(self, request: Json) -> Json:
        field = "messages" if "messages" in request else "input"
        if not isinstance(request.get(field), list):
            return request
        return {**request, field: self.reshape(request[field])}


def _role(item: Any) -> str:
    return as_text(as_object(item).get("role"))


def _text(item: Json) -> str:
    """A system message's text, whether it is one string or a list of parts."""
    content = item.get("content")
    return as_text(content) or "\n\n".join(as_text(part.get("text")) for part in as_objects(content))


def _is_system_prompt(item: Any) -> bool:
    """Codex sends its tools in a developer item that has no content."""
    return _role(item) in _SYSTEM_ROLES and "content" in item


def one_system_message(items: list[Any]) -> list[Any]:
    """Join the system messages that open the history, and give later ones to the user."""
    count = opening_system_messages(items)
    prompts = [item for item in items[:count] if _is_system_prompt(item)]
    reshaped = [item for item in items[:count] if not _is_system_prompt(item)]
    if len(prompts) == 1:
        reshaped.insert(0, {**prompts[0], "role": "system"})
    elif prompts:
        reshaped.insert(0, {"role": "system", "content": "\n\n".join(map(_text, prompts))})
    for item in items[count:]:
        reshaped.append({**item, "role": "user"} if _is_system_prompt(item) else item)
    return reshaped


def only_replies_after_results(items: list[Any]) -> list[Any]:
    """Put a short reply between a tool result and the text that follows it, and give that text to the user."""
    reshaped: list[Any] = []
    follows_result = False
    for item in items:
        role = _role(item)
        if not follows_result or role not in ("user", *_SYSTEM_ROLES):
            follows_result = role == "tool"
            reshaped.append(item)
        elif _role(reshaped[-1]) == "tool":
            reshaped.append(dict(FILLER_REPLY))
            reshaped.append({**item, "role": "user"})
        elif role == "user":
            reshaped.append(item)
        else:
            reshaped[-1] = {**reshaped[-1], "content": with_more_text(reshaped[-1].get("content"), _text(item))}
    return reshaped


def system_as_developer(items: list[Any]) -> list[Any]:
    return [{**item, "role": "developer"} if _role(item) == "system" else item for item in items]


def developer_as_system(items: list[Any]) -> list[Any]:
    return [{**item, "role": "system"} if _role(item) == "developer" else item for item in items]


def nine_character_ids(items: list[Any]) -> list[Any]:
    """Replace other tool call ids. The new one follows from the old, so a call and its result still agree."""
    reshaped = []
    for item in items:
        if calls := as_objects(as_object(item).get("tool_calls")):
            reshaped.append({**item, "tool_calls": [_with_short_id(call, "id") for call in calls]})
        else:
            reshaped.append(_with_short_id(item, "tool_call_id"))
    return reshaped


def _with_short_id(holder: Any, field: str) -> Any:
    call_id = as_text(as_object(holder).get(field))
    if not call_id or (len(call_id) == 9 and call_id.isascii() and call_id.isalnum()):
        return holder
    return {**holder, field: portable_id(call_id)}


def reasoning_on_tool_turns(items: list[Any]) -> list[Any]:
    """Give an empty `reasoning_content` to each reply that calls a tool and has none."""
    reshaped = []
    for item in items:
        lacks_reasoning = as_object(item).get("tool_calls") and item.get("reasoning_content") is None
        reshaped.append({**item, "reasoning_content": ""} if lacks_reasoning else item)
    return reshaped


def signed_tool_calls(items: list[Any]) -> list[Any]:
    """Give Gemini's placeholder signature to the calls of each reply that has no signature."""
    reshaped = []
    for item in items:
        calls = as_objects(as_object(item).get("tool_calls"))
        if calls and not any(call.get("extra_content") for call in calls):
            reshaped.append({**item, "tool_calls": [{**call, "extra_content": _NO_SIGNATURE} for call in calls]})
        else:
            reshaped.append(item)
    return reshaped
