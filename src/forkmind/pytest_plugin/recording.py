"""A test's recording as a file: where it lies, its format, and reading it.

A request holds only what is new in it, and names the earlier call that has the rest.
"""

import hashlib
import json
import re
from collections.abc import Sequence
from datetime import date
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from forkmind.errors import InputError
from forkmind.files import read_text
from forkmind.history.records import AttemptMeta
from forkmind.pytest_plugin.scrubber import Scrubber, map_text
from forkmind.timetravel.rerun.cassette import RecordedCall
from forkmind.wire.dialects import dialect_named
from forkmind.wire.jsontext import MAX_DEPTH, Json, NotJsonError, as_list, as_object, dumps, loads
from forkmind.wire.replies import read_outcome

FORMAT_VERSION = 1
_LONGEST_NAME = 100

_HeaderName = Annotated[str, Meta(pattern=r"^[a-z0-9-]+\Z")]
_HeaderValue = Annotated[str, Meta(pattern=r"^[ -~]*\Z")]


class _Part(Struct, kw_only=True, omit_defaults=True, rename="camel", forbid_unknown_fields=True):
    pass


class Base(_Part):
    """The request starts with that call's first `messages`, and shares its `fields`."""

    call: Annotated[int, Meta(ge=1)]
    messages: Annotated[int, Meta(ge=0)] = 0
    fields: list[str] = []


class SavedEvent(_Part, kw_only=True):
    event: str = ""
    data: Any


class SavedCall(_Part, kw_only=True):
    dialect: Literal["chat", "responses", "messages"]
    path: str
    query: str = ""
    headers: dict[str, str] = {}
    extends: Base | None = None
    request: Json | str
    status: Annotated[int, Meta(ge=200, le=599)] = 200
    response_headers: dict[_HeaderName, _HeaderValue] = {}
    cut: bool = False
    response: Json | list[Any] | str | None = None
    events: list[SavedEvent] | None = None

    def body(self, places: Scrubber) -> bytes:
        def encoded(value: Any) -> bytes:
            value = map_text(value, places.restore)
            return value.encode(errors="replace") if isinstance(value, str) else dumps(value)

        if self.events is None:
            return encoded(self.response)
        return b"".join(
            (b"event: %s\n" % encoded(one.event) if one.event else b"")
            + b"data: %s\n\n" % encoded(one.data).replace(b"\n", b"\ndata: ")
            for one in self.events
        )


class RecordingFile(_Part, kw_only=True):
    format_version: Literal[1]
    recorded_on: list[date] = []  # Only if a request mentions it, so that it can be masked on another day.
    calls: list[SavedCall]


def recording_path(test_file: Path, names: Sequence[str]) -> Path:
    """`names` are the test's classes and its own. Two tests never share a file, even where case is ignored."""
    whole = ".".join(names)
    function, _, parameters = whole.partition("[")
    name = f"{function}-{parameters.removesuffix(']')}" if parameters else function
    safe = re.sub(r"[^A-Za-z0-9_.-]+", "_", name)[:_LONGEST_NAME]
    if safe != name or any(map(str.isupper, names[-1])):
        safe += "-" + hashlib.sha256(whole.encode(errors="backslashreplace")).hexdigest()[:8]
    return test_file.parent / "recordings" / test_file.stem / f"{safe}.json"


def read_recording(path: Path) -> RecordingFile:
    """With every request whole."""
    text = read_text(path)
    try:
        value = _parse(text)
        version = as_object(value).get("formatVersion")
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise InputError(f"{path} was written by a newer ForkMind. Upgrade ForkMind to use it.")
        saved = msgspec.convert(value, RecordingFile)
        for index, call in enumerate(saved.calls):
            if (call.response is None) == (call.events is None):
                raise ValueError(f"Expected either `response` or `events` - at `$.calls[{index}]`")
            _make_whole(call, saved.calls[:index])
    except (ValueError, msgspec.ValidationError) as error:
        raise InputError(
            f"{path} is damaged: {error}. Correct it, or record it again with --forkmind-record."
        ) from error
    return saved


def _parse(text: str) -> Any:
    try:
        return loads(text.encode(), MAX_DEPTH + 5)
    except NotJsonError as error:
        raise ValueError(f"it is not JSON ({error})") from error


def _make_whole(call: SavedCall, earlier: Sequence[SavedCall]) -> None:
    if call.extends is None:
        return
    base, where = call.extends, f"$.calls[{len(earlier)}]"
    if base.call > len(earlier):
        raise ValueError(f"Expected the number of an earlier call - at `{where}.extends.call`")
    field, source = dialect_named(call.dialect).history_field, as_object(earlier[base.call - 1].request)
    if not isinstance(call.request, dict):
        raise ValueError(f"Expected `object` - at `{where}.request`")
    if missing := [name for name in base.fields if name not in source]:
        raise ValueError(f"Call {base.call} has no `{missing[0]}` - at `{where}.extends.fields`")
    call.request = {name: source[name] for name in base.fields} | call.request
    if base.messages > len(as_list(source.get(field))):
        raise ValueError(f"Call {base.call} has fewer messages - at `{where}.extends.messages`")
    if base.messages:
        if not isinstance(call.request.get(field), list):
            raise ValueError(f"Expected `array` - at `{where}.request.{field}`")
        call.request[field] = source[field][: base.messages] + call.request[field]
    call.extends = None


def recorded_call_of(call: SavedCall, step: int, places: Scrubber) -> RecordedCall:
    dialect = dialect_named(call.dialect)
    content_type = "application/json" if call.events is None else "text/event-stream"
    framing = ("content-length", "content-encoding", "transfer-encoding")  # They would not fit an edited body.
    headers = {name: value for name, value in call.response_headers.items() if name not in framing}
    meta = AttemptMeta(
        id=f"recorded-{step}",
        started_us=0,
        step=step,
        path=call.path,
        query=call.query,
        headers=call.headers,
        status=call.status,
        response_headers={"content-type": content_type} | headers,
        ending="cut" if call.cut else "clean",
    )
    complete = read_outcome(dialect, call.body(places), call.status, meta.ending).state == "complete"

    def request() -> bytes:
        return call.request.encode(errors="replace") if isinstance(call.request, str) else dumps(call.request)

    return RecordedCall(dialect, meta, complete, request, partial(call.body, places))


def render(saved: RecordingFile) -> bytes:
    """Indented, but with one line for each event of a stream."""

    def lay_out(value: Any, depth: int, flat: bool = False) -> str:
        if isinstance(value, _Part):
            fields = msgspec.to_builtins(value)
            nested = {name: getattr(value, name) for name in ("calls", "events", "extends") if name in fields}
            return lay_out(fields | nested, depth, flat=isinstance(value, SavedEvent | Base))
        if flat or not value or not isinstance(value, dict | list):
            return json.dumps(value, ensure_ascii=False)
        if isinstance(value, dict):
            ends, lines = "{}", [f"{lay_out(name, 0)}: {lay_out(inner, depth + 1)}" for name, inner in value.items()]
        else:
            ends, lines = "[]", [lay_out(inner, depth + 1) for inner in value]
        margin = "\n" + "  " * depth
        return ends[0] + ",".join(f"{margin}  {line}" for line in lines) + margin + ends[1]

    return f"{lay_out(saved, 0)}\n".encode(errors="backslashreplace")  # A lone surrogate becomes its JSON escape.
