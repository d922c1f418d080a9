"""npm ForkMind's case and trajectory files, read as ours. What does not fit is left for validation to name."""

from typing import Any

from forkmind.errors import InputError
from forkmind.regression.results import Kind
from forkmind.wire.chat import CHAT
from forkmind.wire.dialect import Dialect
from forkmind.wire.dialects import guess_dialect
from forkmind.wire.jsontext import Json, as_list, as_object, as_text, loads_or_text
from forkmind.wire.neutral import ToolCall, calls_in, text_of

_CALLS_AS_TEXT = "[tool_calls] "


def _fields(text: Any, calls: list[ToolCall]) -> Json:
    return {
        "text": "" if text is None or as_text(text).startswith(_CALLS_AS_TEXT) else text,
        "toolCalls": [{"id": call.id, "name": call.name, "args": call.args} for call in calls],
    }


def _calls_in_text(text: Any) -> list[ToolCall]:
    listed = loads_or_text(as_text(text).removeprefix(_CALLS_AS_TEXT).encode(errors="replace"))
    given = as_list(listed) if as_text(text).startswith(_CALLS_AS_TEXT) else []
    return calls_in(CHAT.reader.message({"role": "assistant", "tool_calls": given}).parts)


def _step(dialect: Dialect, step: Json, following: Json, number: int) -> Json:
    """Its calls are known by name. Their ids and arguments are in its text, or else in the next request."""
    names = step.get("actions")
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise InputError(f"`steps[{number}].actions` is not a list of tool names")
    later = [call for one in dialect.messages(as_object(following.get("request"))) for call in calls_in(one.parts)]
    sources = (_calls_in_text(step.get("text")), later[-len(names) :])
    bare = [ToolCall(None, name, {}) for name in names]
    calls = next((calls for calls in sources if [call.name for call in calls] == names), bare)
    return {name: step[name] for name in ("nodeId", "request") if name in step} | _fields(step.get("text"), calls)


def upgraded(kind: Kind, value: Json) -> Json:
    provider = as_text(value.get("provider"))
    if kind == "case":
        baseline = as_object(value.get("baseline"))
        if "toolCalls" in baseline or not baseline:
            return value
        response = as_object(baseline.get("response"))
        dialect = guess_dialect(as_object(value.get("request")), response, provider)
        parts = dialect.reader.reply(response).parts
        calls = calls_in(parts) or _calls_in_text(baseline.get("text"))
        text = text_of(parts) if calls and response else baseline.get("text", text_of(parts))
        return {"dialect": dialect.name, **value, "baseline": _fields(text, calls)}
    steps = [as_object(step) for step in as_list(value.get("steps"))]
    if not steps or "toolCalls" in steps[0]:
        return value
    dialect = guess_dialect(as_object(steps[0].get("request")), {}, provider)
    ours = [_step(dialect, *pair, number) for number, pair in enumerate(zip(steps, [*steps[1:], {}], strict=True))]
    wanted = value.get("assertions")
    ignoring = {"assertions": {"ignoreArgs": True, **wanted}} if isinstance(wanted, dict) else {}
    return {"dialect": dialect.name, **value, "steps": ours, **ignoring}
