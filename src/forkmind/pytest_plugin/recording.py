"""A test's recording as a file: where it lies, its format, and reading it.

A request holds only what is new in it, and names the earlier call that has the rest. Version 2 adds `values`,
`alsoKept` and series of events. Version 3 adds `otherCalls`. A file is written as the lowest version that holds it.
"""

import hashlib
import json
import re
from collections.abc import Iterator, Sequence
from datetime import date
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from forkmind.errors import InputError
from forkmind.history.other_calls import OtherCallMeta, RecordedOtherCall
from forkmind.history.records import AttemptMeta
from forkmind.pytest_plugin.events import FileObject, SavedEvent
from forkmind.pytest_plugin.scrubber import Scrubber, map_text
from forkmind.regression.kept_messages import KeptMessages, Stretch
from forkmind.regression.large_values import ValueReader, ValueWriter
from forkmind.regression.long_texts import LongText, dumps_whole, with_texts
from forkmind.regression.skimming import skim, with_texts_outside_request
from forkmind.timetravel.rerun.cassette import RecordedCall
from forkmind.wire.dialects import DialectName, dialect_named
from forkmind.wire.framing import Framing
from forkmind.wire.jsontext import MAX_DEPTH, Json, NotJsonError, as_list, as_object, loads
from forkmind.wire.other_endpoints import dialect_of_other_call
from forkmind.wire.replies import read_outcome

FORMAT_VERSION = 3
_LONGEST_NAME = 100
_MAX_FILE_DEPTH = MAX_DEPTH + 5  # The file's own levels are around each request and event.

_HeaderName = Annotated[str, Meta(pattern=r"^[a-z0-9-]+\Z")]
_HeaderValue = Annotated[str, Meta(pattern=r"^[ -~]*\Z")]


class SharedPrefix(FileObject, kw_only=True):
    """What a request shares with an earlier `call`: that many opening `messages`, later ones, and `fields`."""

    call: Annotated[int, Meta(ge=1)]
    messages: Annotated[int, Meta(ge=0)] = 0
    also_kept: list[Stretch] = []
    fields: list[str] = []


class SavedCall(FileObject, kw_only=True):
    """One turn in the file. It has either a `response` or `events`."""

    dialect: DialectName
    path: str
    query: str = ""
    headers: dict[str, str] = {}
    extends: SharedPrefix | None = None
    request: Json | str
    status: Annotated[int, Meta(ge=200, le=599)] = 200
    response_headers: dict[_HeaderName, _HeaderValue] = {}
    cut: bool = False
    response: Json | list[Any] | str | None = None
    events: list[SavedEvent] | None = None


class SavedOtherCall(FileObject, kw_only=True):
    """One other call in the file, such as an embedding. It has either a `response` or `events`."""

    method: Annotated[str, Meta(pattern=r"^[A-Z]+\Z")]
    path: str
    query: str = ""
    headers: dict[str, str] = {}
    request: Json | str = ""
    status: Annotated[int, Meta(ge=200, le=599)] = 200
    response_headers: dict[_HeaderName, _HeaderValue] = {}
    cut: bool = False
    response: Json | list[Any] | str | None = None
    events: list[SavedEvent] | None = None


def framing_of(call: SavedCall | SavedOtherCall) -> Framing:
    """The format of the call's `events`."""
    if isinstance(call, SavedCall):
        return dialect_named(call.dialect).framing
    return dialect_of_other_call(call.method, call.path).framing


def response_body(call: SavedCall | SavedOtherCall, scrubber: Scrubber) -> bytes:
    """The bytes to answer with. They have this machine's folders in place of their labels."""

    def restored(value: Any) -> bytes:
        return _encode(map_text(value, scrubber.restore))

    if call.events is None:
        return restored(call.response)
    framing = framing_of(call)
    frames = []
    for event in call.events:
        name = scrubber.restore(event.event)
        frames += [framing.frame(name, restored(payload)) for payload in event.payloads()]
    return b"".join(frames)


def _response_headers(call: SavedCall | SavedOtherCall) -> dict[str, str]:
    content_type = "application/json" if call.events is None else framing_of(call).content_type
    framing = ("content-length", "content-encoding", "transfer-encoding")  # They would not fit an edited body.
    headers = {name: value for name, value in call.response_headers.items() if name not in framing}
    return {"content-type": content_type} | headers


def _encode(value: Any) -> bytes:
    """A string stands for a body that was not JSON."""
    return value.encode(errors="replace") if isinstance(value, str) else dumps_whole(value)


class RecordingFile(FileObject, kw_only=True):
    """The whole file."""

    format_version: Literal[1, 2, 3]
    recorded_on: list[date] = []  # Only if a request mentions it, so that it can be masked on another day.
    variables: list[Annotated[str, Meta(pattern=r"^\w+\Z")]] = []  # They held the credentials in its requests.
    calls: list[SavedCall]
    other_calls: list[SavedOtherCall] = []


def recording_path(test_file: Path, names: Sequence[str]) -> Path:
    """Where a test's recording lies. `names` are those of the test's classes, and then its own.

    Two tests never share a file, even where case is ignored: a name that could clash gets a hash.
    """
    full_name = ".".join(names)
    function, _, parameters = full_name.partition("[")
    readable_name = f"{function}-{parameters.removesuffix(']')}" if parameters else function
    file_name = re.sub(r"[^A-Za-z0-9_.-]+", "_", readable_name)[:_LONGEST_NAME]
    has_capitals = any(character.isupper() for character in names[-1])
    if file_name != readable_name or has_capitals:
        file_name += "-" + hashlib.sha256(full_name.encode(errors="backslashreplace")).hexdigest()[:8]
    return test_file.parent / "recordings" / test_file.stem / f"{file_name}.json"


def read_recording(path: Path) -> RecordingFile:
    """Read and check a recording, and make every request in it whole."""
    try:
        value = skim(path, _parse)
        version = as_object(value).get("formatVersion")
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise InputError(f"{path} was written by a newer ForkMind. Upgrade ForkMind to use it.")
        if version in (2, 3) and "values" in value:
            values = ValueReader(value.pop("values"))
            if isinstance(value.get("calls"), list):
                value["calls"] = [values.expand(call) for call in value["calls"]]
        if isinstance(as_object(value).get("calls"), list):
            value["calls"] = list(map(with_texts_outside_request, value["calls"]))
        if "otherCalls" in as_object(value):
            value["otherCalls"] = with_texts(value["otherCalls"])
        saved = msgspec.convert(value, RecordingFile)
        for index, call in enumerate(saved.calls):
            _check_answer(call, f"$.calls[{index}]")
            _make_whole(call, saved.calls[:index])
        for index, other_call in enumerate(saved.other_calls):
            _check_answer(other_call, f"$.otherCalls[{index}]")
    except (ValueError, msgspec.ValidationError) as error:
        raise InputError(
            f"{path} is damaged: {error}. Correct it, or record it again with --forkmind-record."
        ) from error
    return saved


def _parse(data: bytes) -> Any:
    try:
        return loads(data, _MAX_FILE_DEPTH)
    except NotJsonError as error:
        raise ValueError(f"it is not JSON ({error})") from error


def _check_answer(call: SavedCall | SavedOtherCall, where: str) -> None:
    if (call.response is None) == (call.events is None):
        raise ValueError(f"Expected either `response` or `events` - at `{where}`")
    for index, event in enumerate(call.events or []):
        try:
            event.check()
        except ValueError as error:
            raise ValueError(f"{error} - at `{where}.events[{index}].varying`") from error


def _make_whole(call: SavedCall, earlier: Sequence[SavedCall]) -> None:
    """Put back into a request what it shares with an earlier one."""
    shared = call.extends
    if shared is None:
        return
    where = f"$.calls[{len(earlier)}]"
    if shared.call > len(earlier):
        raise ValueError(f"Expected the number of an earlier call - at `{where}.extends.call`")
    if not isinstance(call.request, dict):
        raise ValueError(f"Expected `object` - at `{where}.request`")
    source = as_object(earlier[shared.call - 1].request)

    missing = [name for name in shared.fields if name not in source]
    if missing:
        raise ValueError(f"Call {shared.call} has no `{missing[0]}` - at `{where}.extends.fields`")
    call.request = {name: source[name] for name in shared.fields} | call.request

    field = dialect_named(call.dialect).history_field
    if shared.messages > len(as_list(source.get(field))):
        raise ValueError(f"Call {shared.call} has fewer messages - at `{where}.extends.messages`")
    if shared.messages or shared.also_kept:
        if not isinstance(call.request.get(field), list):
            raise ValueError(f"Expected `array` - at `{where}.request.{field}`")
        kept = KeptMessages(opening=shared.messages, stretches=shared.also_kept, new=call.request[field])
        try:
            call.request[field] = kept.joined(as_list(source.get(field)))
        except ValueError as error:
            raise ValueError(f"`{where}.extends.alsoKept` {error}") from error
    call.extends = None


def recorded_call_of(call: SavedCall, step: int, scrubber: Scrubber) -> RecordedCall:
    """A call from the file, in the form that playback takes."""
    dialect = dialect_named(call.dialect)
    meta = AttemptMeta(
        id=f"recorded-{step}",
        started_us=0,
        step=step,
        path=call.path,
        query=call.query,
        headers=call.headers,
        status=call.status,
        response_headers=_response_headers(call),
        ending="cut" if call.cut else "clean",
    )
    outcome = read_outcome(dialect, response_body(call, scrubber), call.status, meta.ending)
    return RecordedCall(
        dialect=dialect,
        meta=meta,
        complete=outcome.state == "complete",
        request=partial(_encode, call.request),
        response=partial(response_body, call, scrubber),
    )


def recorded_other_call_of(call: SavedOtherCall, scrubber: Scrubber) -> RecordedOtherCall:
    """An other call from the file, in the form that playback takes."""
    meta = OtherCallMeta(
        id="recorded",
        started_us=0,
        kind="provider",
        method=call.method,
        path=call.path,
        query=call.query,
        headers=call.headers,
        status=call.status,
        response_headers=_response_headers(call),
        ending="cut" if call.cut else "clean",
    )
    request = partial(_encode, call.request)
    return RecordedOtherCall(meta=meta, request=request, response=partial(response_body, call, scrubber))


def render(saved: RecordingFile) -> Iterator[bytes]:
    """The file's bytes, in parts: indented JSON, but with one line for each event of a stream, or series of events."""
    large = ValueWriter()
    calls = list(map(_fields_of, saved.calls))
    for call in calls:
        large.count(call)
    document = msgspec.to_builtins(replace(saved, calls=[]))
    document["calls"] = [_with_short_lines(large.shorten(call)) for call in calls]
    if large.values:
        document["values"] = large.values
    if large.values or any(map(_needs_version_2, saved.calls)):
        document["formatVersion"] = 2
    if saved.other_calls:
        document["formatVersion"] = 3
        document["otherCalls"] = [_with_short_lines(_with_vectors_on_lines(call)) for call in document["otherCalls"]]
    for text in _lay_out(document, 0):
        yield text.encode(errors="backslashreplace")  # A lone surrogate becomes its JSON escape.
    yield b"\n"


def _fields_of(call: SavedCall) -> Json:
    """A call as a JSON object. Its request is not copied, so its long texts stay on disk."""
    fields: Json = msgspec.to_builtins(replace(call, request=""))
    return fields | {"request": call.request}


def _needs_version_2(call: SavedCall) -> bool:
    has_series = any(event.times > 1 for event in call.events or [])
    return has_series or bool(call.extends and call.extends.also_kept)


class _OneLine(NamedTuple):
    """A value that is written without line breaks."""

    value: Any


def _with_short_lines(call: Json) -> Json:
    if "extends" in call:
        call["extends"] = _OneLine(call["extends"])
    if isinstance(call.get("events"), list):
        call["events"] = list(map(_OneLine, call["events"]))
    return call


def _with_vectors_on_lines(value: Any) -> Any:
    """A copy in which each list of numbers takes one line. An embedding has thousands of them."""
    if isinstance(value, dict):
        return {name: inner if name == "events" else _with_vectors_on_lines(inner) for name, inner in value.items()}
    if not isinstance(value, list):
        return value
    is_vector = all(isinstance(item, int | float) for item in value)
    return _OneLine(value) if is_vector else [_with_vectors_on_lines(item) for item in value]


def _lay_out(value: Any, depth: int) -> Iterator[str]:
    if isinstance(value, _OneLine):
        yield _on_one_line(value.value)
        return
    if not value or not isinstance(value, dict | list):
        yield _on_one_line(value)
        return

    if isinstance(value, dict):
        opening, closing = "{}"
        labelled = [(f"{_on_one_line(name)}: ", inner) for name, inner in value.items()]
    else:
        opening, closing = "[]"
        labelled = [("", item) for item in value]
    margin = "\n" + "  " * depth
    for index, (label, inner) in enumerate(labelled):
        yield f"{',' if index else opening}{margin}  {label}"
        yield from _lay_out(inner, depth + 1)
    yield margin + closing


def _on_one_line(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=LongText.read)
