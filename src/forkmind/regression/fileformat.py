"""A pinned test as JSON. The layout extends npm ForkMind's, whose files have no `formatVersion`.

Version 2 adds `values`, `alsoKept` and `dropped`. A file that needs none of them is written as version 1.
"""

import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from forkmind.errors import InputError
from forkmind.history.models import Strict
from forkmind.providers.registry import MOCK_URL
from forkmind.providers.urls import check_base_url
from forkmind.regression import npmfiles, textchecks
from forkmind.regression.assertions import Assertions, NonEmpty, RouteAssertions
from forkmind.regression.code_checks import validate_code
from forkmind.regression.kept_messages import KeptMessages, Stretch
from forkmind.regression.large_values import ValueReader, ValueWriter
from forkmind.regression.long_texts import dumps_whole, with_texts
from forkmind.regression.model import BaselineAnswer, Pinned, Step, Target
from forkmind.regression.request_pool import RequestPool
from forkmind.regression.results import Kind
from forkmind.regression.skimming import with_texts_outside_request
from forkmind.regression.toolchecks import require_names
from forkmind.wire.dialects import dialect_named, guess_dialect, is_model_path
from forkmind.wire.jsontext import Json, as_count, dumps, indent
from forkmind.wire.neutral import ToolCall

FORMAT_VERSION = 2
_LATER_ASSERTIONS = ("never", "sampling", "limits", "code", "results")


class _FileCall(Strict, frozen=True):
    """A tool call in a file."""

    name: str
    args: dict[str, Any] = {}
    id: str | None = None


class _FileAnswer(Strict, frozen=True, kw_only=True):
    """A baseline's answer in a file."""

    text: str = ""
    tool_calls: list[_FileCall] = []


class _FileStep(_FileAnswer, frozen=True, kw_only=True):
    """A trajectory's step in a file.

    With `kept`, `request` holds only what is new. The whole request is the previous one with these fields changed and
    without those `dropped`. Its messages are the previous request's first `kept`, followed by these, among which go the
    stretches that are `also_kept`.
    """

    node_id: str | None = None
    attempt_id: str | None = None
    target: Target | None = None
    kept: Annotated[int, Meta(ge=0)] | None = None
    also_kept: list[Stretch] = []
    dropped: list[str] = []
    request: dict[str, Any]


class _File(Target, frozen=True, kw_only=True):
    """The fields that both kinds of file have."""

    format_version: int
    name: NonEmpty
    id: str = ""
    description: str | None = None
    created_at: str | None = None
    system_file: NonEmpty | None = None
    from_npm: bool = False  # Keeps the old meaning of a file that an update has rewritten.


class _CaseFile(_File, frozen=True, kw_only=True):
    """A file in `regressions/`."""

    kind: Literal["case"] = "case"
    source_node_id: str | None = None
    source_attempt_id: str | None = None
    assertions: Assertions
    baseline: _FileAnswer
    request: dict[str, Any]


class _TrajectoryFile(_File, frozen=True, kw_only=True):
    """A file in `trajectories/`."""

    kind: Literal["trajectory"] = "trajectory"
    assertions: RouteAssertions
    steps: Annotated[list[_FileStep], Meta(min_length=1)]


def decode(kind: Kind, path: Path, value: Json) -> Pinned:
    """Read a test from its file's JSON. An error gives the reason, and the caller adds the file's name."""
    file = _parse(kind, value)
    validate_code(file.assertions.code)
    target = Target(**{name: getattr(file, name) for name in Target.__struct_fields__})
    if isinstance(file, _CaseFile):
        textchecks.validate(file.assertions)
        steps = [_case_step(file, target)]
    else:
        steps = _trajectory_steps(file, target)
    test = Pinned(
        name=file.name,
        id=file.id or path.stem,
        path=path,
        steps=steps,
        assertions=file.assertions,
        created_at=file.created_at,
        description=file.description,
        system_file=file.system_file,
        from_npm=file.from_npm,
    )
    if not test.from_npm:
        require_names(test.banned, "`notCalled`", options=("not_tool",))
    return test


def _parse(kind: Kind, value: Json) -> _CaseFile | _TrajectoryFile:
    version = as_count(value.get("formatVersion")) or 0
    if version > FORMAT_VERSION:
        raise InputError("its `formatVersion` is that of a newer ForkMind; upgrade ForkMind to run it")
    if "formatVersion" not in value:
        value = npmfiles.upgraded(kind, with_texts(value)) | {"formatVersion": 0, "fromNpm": True}
    try:
        if version >= 2 and "values" in value:
            value = _with_values(value)
        if kind == "case":
            return msgspec.convert(with_texts_outside_request(value), _CaseFile)
        return msgspec.convert(_with_texts_outside_requests(value), _TrajectoryFile)
    except (ValueError, msgspec.ValidationError) as error:
        raise InputError(str(error)) from error


def _with_texts_outside_requests(trajectory: Json) -> Json:
    steps = trajectory.get("steps")
    whole: Json = with_texts(trajectory | {"steps": []} if isinstance(steps, list) else trajectory)
    if isinstance(steps, list):
        whole["steps"] = list(map(with_texts_outside_request, steps))
    return whole


def _with_values(value: Json) -> Json:
    """Put the file's large values back in their places."""
    expanded = dict(value)
    values = ValueReader(expanded.pop("values"))
    if "request" in value:
        expanded["request"] = values.expand(value["request"])
    if isinstance(value.get("steps"), list):
        expanded["steps"] = [values.expand(step) for step in value["steps"]]
    return expanded


def _case_step(file: _CaseFile, target: Target) -> Step:
    return Step(
        target=_checked_target(target, file.request, "request"),
        request=file.request,
        answer=_answer(file.baseline),
        node_id=file.source_node_id,
        attempt_id=file.source_attempt_id,
    )


def _trajectory_steps(file: _TrajectoryFile, shared_target: Target) -> list[Step]:
    steps: list[Step] = []
    for index, file_step in enumerate(file.steps):
        previous = steps[-1] if steps else None
        request = _whole_request(file_step, previous, f"steps[{index}]")
        step = Step(
            target=_checked_target(file_step.target or shared_target, request, f"steps[{index}].request"),
            request=request,
            answer=_answer(file_step),
            node_id=file_step.node_id,
            attempt_id=file_step.attempt_id,
        )
        steps.append(step)
    return steps


def _whole_request(file_step: _FileStep, previous: Step | None, where: str) -> Json:
    """Fill in what a step's request shares with the previous one."""
    if file_step.kept is None:
        if file_step.also_kept or file_step.dropped:
            raise InputError(f"`{where}` has `alsoKept` or `dropped`, but no `kept`")
        return file_step.request
    if previous is None or file_step.kept > len(previous.dialect.history(previous.request)):
        raise InputError(f"`{where}.kept` is more than the step before it has")
    dialect = previous.dialect
    kept = KeptMessages(opening=file_step.kept, stretches=file_step.also_kept, new=dialect.history(file_step.request))
    try:
        messages = kept.joined(dialect.history(previous.request))
    except ValueError as error:
        raise InputError(f"`{where}.alsoKept` {error}") from error
    kept_fields = {name: value for name, value in previous.request.items() if name not in file_step.dropped}
    return kept_fields | file_step.request | {dialect.history_field: messages}


def _checked_target(target: Target, request: Json, where: str) -> Target:
    """Return the target with its dialect filled in, or refuse it if the request could not safely be sent there."""
    dialect_name = target.dialect or guess_dialect(request, {}, target.provider or "").name
    dialect = dialect_named(dialect_name)
    if not dialect.history(request):
        raise InputError(f"`{where}` has no `{dialect.history_field}`")
    if target.path and not is_model_path(target.path):  # The path is joined to a host that may be trusted with a key.
        usual_path = dialect.paths.make(dialect.head(target.path, request))
        raise InputError(f"`path` is not that of a model call, such as {usual_path}")
    if not all(value.isascii() and value.isprintable() for value in target.headers.values()):
        raise InputError("`headers` holds a character that no header has")
    if target.upstream and target.upstream != MOCK_URL:
        check_base_url(target.upstream, "`upstream`")
    return replace(target, dialect=dialect_name)


def _answer(answer: _FileAnswer) -> BaselineAnswer:
    calls = [ToolCall(id=call.id, name=call.name, args=call.args) for call in answer.tool_calls]
    return BaselineAnswer(answer.text, calls)


def encode(test: Pinned) -> Iterator[bytes]:
    """Write a test as its file's content, in parts. What a reviewer looks for comes first."""
    first = test.steps[0]
    value: Json = {"formatVersion": 1, "kind": test.kind, "id": test.id, "name": test.name}
    optional = {"description": test.description, "createdAt": test.created_at, "systemFile": test.system_file}
    value |= {name: text for name, text in optional.items() if text is not None}
    if test.from_npm:
        value["fromNpm"] = True
    value |= msgspec.to_builtins(first.target)
    value["assertions"] = _assertion_fields(test.assertions)
    large = ValueWriter()
    if test.kind == "case":
        value["sourceNodeId"] = first.node_id
        value["sourceAttemptId"] = first.attempt_id
        value["baseline"] = _answer_fields(first.answer)
        large.count(first.request)
        value["request"] = large.shorten(first.request)
    else:
        steps = _encode_steps(test.steps)
        for step in steps:
            large.count(step)
        value["steps"] = [large.shorten(step) for step in steps]
        if any("alsoKept" in step or "dropped" in step for step in steps):
            value["formatVersion"] = 2
    if large.values:
        value["formatVersion"] = 2
        value["values"] = large.values
    yield from _indented(value, margin=b"\n", split_levels=2)
    yield b"\n"


def _assertion_fields(assertions: Assertions | RouteAssertions) -> Json:
    """Leave out the unused fields that an older ForkMind would refuse."""
    fields: Json = msgspec.to_builtins(assertions)
    return {name: value for name, value in fields.items() if value or name not in _LATER_ASSERTIONS}


def _indented(value: Any, margin: bytes, split_levels: int) -> Iterator[bytes]:
    """Lay out a value as JSON. The items of its first levels are written one by one, since together they are large."""
    if not split_levels or not value or not isinstance(value, dict | list):
        yield indent(dumps_whole(value)).replace(b"\n", margin)
        return
    if isinstance(value, dict):
        opening, closing = b"{", b"}"
        labelled = [(dumps(name) + b": ", inner) for name, inner in value.items()]
    else:
        opening, closing = b"[", b"]"
        labelled = [(b"", item) for item in value]
    inner_margin = margin + b"  "
    for index, (label, inner) in enumerate(labelled):
        yield (b"," if index else opening) + inner_margin + label
        yield from _indented(inner, inner_margin, split_levels - 1)
    yield margin + closing


def _encode_steps(steps: list[Step]) -> list[Json]:
    pool = RequestPool()
    encoded = []
    previous = None
    for step in steps:
        step = dataclasses.replace(step, request=pool.share(step.dialect, step.request))
        fields: Json = {"nodeId": step.node_id, "attemptId": step.attempt_id}
        if step.target != steps[0].target:
            fields["target"] = msgspec.to_builtins(step.target)
        fields |= _request_fields(step, previous)
        fields |= _answer_fields(step.answer)
        encoded.append(fields)
        previous = step
    return encoded


def _answer_fields(answer: BaselineAnswer) -> Json:
    calls = [_FileCall(name=call.name, args=call.args, id=call.id) for call in answer.calls]
    return {"text": answer.text, "toolCalls": msgspec.to_builtins(calls)}


def _request_fields(step: Step, previous: Step | None) -> Json:
    """Write only what is new in a request, since each one repeats the conversation. Both are from one pool."""
    if previous is None or previous.dialect is not step.dialect:
        return {"request": step.request}
    dialect = step.dialect
    kept = KeptMessages.between(dialect.history(previous.request), dialect.history(step.request))
    fields: Json = {"kept": kept.opening}
    if kept.stretches:
        fields["alsoKept"] = msgspec.to_builtins(kept.stretches)
    if dropped := [name for name in previous.request if name not in step.request]:
        fields["dropped"] = dropped
    new_fields = {}
    for name, value in step.request.items():
        is_unchanged = name in previous.request and value is previous.request[name]
        if name != dialect.history_field and not is_unchanged:
            new_fields[name] = value
    new_fields[dialect.history_field] = kept.new
    return fields | {"request": new_fields}
