"""A pinned test as JSON. The layout extends npm ForkMind's, whose files have no `formatVersion`."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta
from msgspec.structs import asdict, replace

from forkmind.errors import InputError
from forkmind.history.models import Strict
from forkmind.providers.registry import MOCK_URL
from forkmind.providers.urls import check_base_url
from forkmind.regression import npmfiles, textchecks
from forkmind.regression.assertions import Assertions, Filled, RouteAssertions
from forkmind.regression.model import BaselineAnswer, Pinned, Step, Target
from forkmind.regression.results import Kind
from forkmind.regression.toolchecks import require_names
from forkmind.wire.dialects import dialect_at, guess_dialect
from forkmind.wire.jsontext import Json, as_count, dumps, indent
from forkmind.wire.neutral import ToolCall

FORMAT_VERSION = 1


class _Call(Strict, frozen=True):
    name: str
    args: dict[str, Any] = {}
    id: str | None = None


class _Baseline(Strict, frozen=True, kw_only=True):
    text: str = ""
    tool_calls: list[_Call] = []


class _Step(_Baseline, frozen=True, kw_only=True):
    """With `kept`, the request is the previous one with these fields, and its first `kept` messages before these."""

    node_id: str | None = None
    attempt_id: str | None = None
    target: Target | None = None
    kept: Annotated[int, Meta(ge=0)] | None = None
    request: dict[str, Any]


class _File(Target, frozen=True, kw_only=True):
    format_version: int
    name: Filled
    id: str = ""
    description: str | None = None
    created_at: str | None = None
    system_file: Filled | None = None
    from_npm: bool = False  # Keeps the old meaning of a file that --update has rewritten.


class _CaseFile(_File, frozen=True, kw_only=True):
    kind: Literal["case"] = "case"
    source_node_id: str | None = None
    source_attempt_id: str | None = None
    assertions: Assertions
    baseline: _Baseline
    request: dict[str, Any]


class _TrajectoryFile(_File, frozen=True, kw_only=True):
    kind: Literal["trajectory"] = "trajectory"
    assertions: RouteAssertions
    steps: Annotated[list[_Step], Meta(min_length=1)]


def _checked_target(target: Target, request: Json, where: str) -> Target:
    target = replace(target, dialect=target.dialect or guess_dialect(request, {}, target.provider or "").name)
    step = Step(target, request, BaselineAnswer("", []), None, None)
    if not step.dialect.history(request):
        raise InputError(f"`{where}` has no `{step.dialect.history_field}`")
    # The path is joined to a host that may be trusted with a key.
    if target.path and not (
        re.fullmatch(r"(/[\w%:@+=~-][\w%:@+=~.-]*)+/?", target.path, re.ASCII) and dialect_at(target.path)
    ):
        usual_path = step.dialect.paths.make(step.dialect.head(target.path, request))
        raise InputError(f"`path` is not that of a model call, such as {usual_path}")
    if not all(value.isascii() and value.isprintable() for value in target.headers.values()):
        raise InputError("`headers` holds a character that no header has")
    if target.upstream and target.upstream != MOCK_URL:
        check_base_url(target.upstream, "`upstream`")
    return target


def _answer(baseline: _Baseline) -> BaselineAnswer:
    return BaselineAnswer(baseline.text, [ToolCall(call.id, call.name, call.args) for call in baseline.tool_calls])


def _steps(file: _TrajectoryFile, shared: Target) -> list[Step]:
    steps: list[Step] = []
    for number, one in enumerate(file.steps):
        request = one.request
        if one.kept is not None:
            history = steps[-1].dialect.history(steps[-1].request) if steps else None
            if history is None or one.kept > len(history):
                raise InputError(f"`steps[{number}].kept` is more than the step before it has")
            added = steps[-1].dialect.history(request)
            request = steps[-1].request | request | {steps[-1].dialect.history_field: history[: one.kept] + added}
        target = _checked_target(one.target or shared, request, f"steps[{number}].request")
        steps.append(Step(target, request, _answer(one), one.node_id, one.attempt_id))
    return steps


def decode(kind: Kind, path: Path, value: Json) -> Pinned:
    """Raises InputError with the reason, for the caller to put the file's name to."""
    if (as_count(value.get("formatVersion")) or 0) > FORMAT_VERSION:
        raise InputError("its `formatVersion` is that of a newer ForkMind; upgrade ForkMind to run it")
    if "formatVersion" not in value:
        value = npmfiles.upgraded(kind, value) | {"formatVersion": 0, "fromNpm": True}
    try:
        file = msgspec.convert(value, _CaseFile) if kind == "case" else msgspec.convert(value, _TrajectoryFile)
    except msgspec.ValidationError as error:
        raise InputError(str(error)) from error
    target = Target(**{name: getattr(file, name) for name in Target.__struct_fields__})
    if isinstance(file, _CaseFile):
        textchecks.validate(file.assertions)
        target = _checked_target(target, file.request, "request")
        steps = [Step(target, file.request, _answer(file.baseline), file.source_node_id, file.source_attempt_id)]
    else:
        steps = _steps(file, target)
    facts = (file.created_at, file.description, file.system_file, file.from_npm)
    test = Pinned(file.name, file.id or path.stem, path, steps, file.assertions, *facts)
    if not test.from_npm:
        require_names(test.banned, "`notCalled` (--not-tool)")
    return test


def _answer_fields(answer: BaselineAnswer) -> Json:
    return {"text": answer.text, "toolCalls": [_Call(**asdict(call)) for call in answer.calls]}


def _request_fields(step: Step, previous: Step | None) -> Json:
    """Only what is new, since each request repeats the conversation."""
    if previous is None or previous.dialect is not step.dialect or not previous.request.keys() <= step.request.keys():
        return {"request": step.request}
    field = step.dialect.history_field
    old, new = previous.request[field], step.request[field]
    differing = (at for at, pair in enumerate(zip(old, new, strict=False)) if dumps(pair[0]) != dumps(pair[1]))
    kept = next(differing, min(len(old), len(new)))
    changed = {
        name: value
        for name, value in step.request.items()
        if name != field and (name not in previous.request or dumps(value) != dumps(previous.request[name]))
    }
    return {"kept": kept, "request": changed | {field: new[kept:]}}


def encode(test: Pinned) -> bytes:
    """What a reviewer looks for comes first."""
    first = test.steps[0]
    optional = {"description": test.description, "createdAt": test.created_at, "systemFile": test.system_file}
    value: Json = {"formatVersion": FORMAT_VERSION, "kind": test.kind, "id": test.id, "name": test.name}
    value |= {name: given for name, given in optional.items() if given is not None}
    value |= {"fromNpm": True} if test.from_npm else {}
    value |= msgspec.to_builtins(first.target) | {"assertions": test.assertions}
    if test.kind == "case":
        value |= {"sourceNodeId": first.node_id, "sourceAttemptId": first.attempt_id}
        value |= {"baseline": _answer_fields(first.answer), "request": first.request}
    else:
        value["steps"] = [
            {"nodeId": step.node_id, "attemptId": step.attempt_id}
            | ({} if step.target == first.target else {"target": step.target})
            | _request_fields(step, previous)
            | _answer_fields(step.answer)
            for step, previous in zip(test.steps, [None, *test.steps], strict=False)
        ]
    return indent(dumps(value)) + b"\n"
