"""npm ForkMind's case and trajectory files, read as ours. What does not fit is left for validation to name."""

from typing import Any

from forkmind.errors import InputError
from forkmind.regression.results import Kind
from forkmind.wire.chat import CHAT
from forkmind.wire.dialect import Dialect
from forkmind.wire.dialects import guess_dialect
from forkmind.wire.jsontext import Json, as_list, as_object, as_text, loads_or_text
from forkmind.wire.neutral import ToolCall, calls_in, text_of

_CALLS_AS_TEXT = "[tool_calls] "  # How npm ForkMind starts the text of an answer that has only calls.


def upgraded(kind: Kind, value: Json) -> Json:
    """Return an npm file's JSON in our layout."""
    if kind == "case":
        return _upgraded_case(value)
    return _upgraded_trajectory(value)


def _upgraded_case(value: Json) -> Json:
    baseline = as_object(value.get("baseline"))
    if not baseline or "toolCalls" in baseline:
        return value
    response = as_object(baseline.get("response"))
    dialect = guess_dialect(as_object(value.get("request")), response, as_text(value.get("provider")))
    parts = dialect.reader.reply(response).parts
    calls = calls_in(parts) or _calls_in_text(baseline.get("text"))
    text = baseline.get("text", text_of(parts))
    if calls and response:
        text = text_of(parts)
    return {"dialect": dialect.name, **value, "baseline": _answer_fields(text, calls)}


def _upgraded_trajectory(value: Json) -> Json:
    steps = [as_object(step) for step in as_list(value.get("steps"))]
    if not steps or "toolCalls" in steps[0]:
        return value
    dialect = guess_dialect(as_object(steps[0].get("request")), {}, as_text(value.get("provider")))
    new_steps = []
    for index, step in enumerate(steps):
        following = steps[index + 1] if index + 1 < len(steps) else {}
        new_steps.append(_upgraded_step(dialect, step, following, index))
    new_value = {"dialect": dialect.name, **value, "steps": new_steps}
    assertions = value.get("assertions")
    if isinstance(assertions, dict):  # npm ForkMind compares calls by name alone.
        new_value["assertions"] = {"ignoreArgs": True, **assertions}
    return new_value


def _upgraded_step(dialect: Dialect, step: Json, following: Json, index: int) -> Json:
    names = step.get("actions")
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise InputError(f"`steps[{index}].actions` is not a list of tool names")
    calls = _calls_of_step(dialect, names, step, following)
    unchanged = {name: step[name] for name in ("nodeId", "request") if name in step}
    return unchanged | _answer_fields(step.get("text"), calls)


def _calls_of_step(dialect: Dialect, names: list[str], step: Json, following: Json) -> list[ToolCall]:
    """Recover the calls that a step names. Their ids and arguments are in its text, or else in the next request."""
    next_messages = dialect.messages(as_object(following.get("request")))
    in_next_request = [call for message in next_messages for call in calls_in(message.parts)]
    for calls in (_calls_in_text(step.get("text")), in_next_request[-len(names) :]):
        if [call.name for call in calls] == names:
            return calls
    return [ToolCall(id=None, name=name, args={}) for name in names]


def _calls_in_text(text: Any) -> list[ToolCall]:
    if not as_text(text).startswith(_CALLS_AS_TEXT):
        return []
    calls_json = as_text(text).removeprefix(_CALLS_AS_TEXT)
    tool_calls = as_list(loads_or_text(calls_json.encode(errors="replace")))
    return calls_in(CHAT.reader.message({"role": "assistant", "tool_calls": tool_calls}).parts)


def _answer_fields(text: Any, calls: list[ToolCall]) -> Json:
    if text is None or as_text(text).startswith(_CALLS_AS_TEXT):
        text = ""
    return {"text": text, "toolCalls": [{"id": call.id, "name": call.name, "args": call.args} for call in calls]}
