"""Reads the spans of an OTLP export from its JSON form."""

import base64
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from forkmind.wire.jsontext import Json, NotJsonError, as_object, as_objects, as_text, loads

_TRACE_ID_BYTES = 16
_SPAN_ID_BYTES = 8
_ERROR_CODES = (2, "STATUS_CODE_ERROR")
_DETAILS_EVENT = "gen_ai.client.inference.operation.details"  # Some libraries put the messages there.
_MAX_ATTRIBUTE_DEPTH = 100  # Leaves room for the request that is built around the value.


class DamagedSpanError(ValueError):
    """A span of a model's call cannot be used. The message says why, as in "its id is missing"."""


class SpanEvent(NamedTuple):
    """Something that a span notes as having happened, such as one message."""

    name: str
    attributes: Json


@dataclass(frozen=True, kw_only=True)
class OtlpSpan:
    """One span, with its attributes as plain values. Ids are in hexadecimal, and empty if they are not usable."""

    trace_id: str
    id: str
    parent_id: str
    service: str
    attributes: Json
    events: list[SpanEvent]
    dropped_attributes: int
    dropped_events: int
    started_us: int | None
    ended_us: int | None
    error: str | None  # None unless the span failed.

    def text(self, *names: str) -> str:
        """The first of these attributes that holds a text."""
        return next(filter(None, (as_text(self.attributes.get(name)) for name in names)), "")

    def structure(self, name: str) -> Any:
        """An attribute that comes as a structure or as its JSON text."""
        return structure_in(self.attributes.get(name), name)


def structure_in(value: Any, name: str) -> Any:
    """The value of the attribute `name`, decoded if it is a text."""
    if not isinstance(value, str):
        return value
    try:
        return loads(value.encode(errors="backslashreplace") or b"null", _MAX_ATTRIBUTE_DEPTH)
    except NotJsonError as error:
        raise DamagedSpanError(
            f"its {name} is not usable JSON. If it was cut short, raise OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT"
        ) from error


def numbered_items(attributes: Json, name: str) -> list[Json]:
    """The items of the list `name`. The attribute `name.0.a.b` is the field `a.b` of the first."""
    pattern = re.compile(rf"{re.escape(name)}\.([0-9]{{1,9}})\.(.+)")
    items: defaultdict[int, Json] = defaultdict(dict)
    for key, value in attributes.items():
        if found := pattern.fullmatch(key):
            items[int(found[1])][found[2]] = value
    return [items[index] for index in sorted(items)]


def is_export(value: Any) -> bool:
    """Whether a JSON value is an OTLP export of traces."""
    return isinstance(_field(as_object(value), "resourceSpans"), list)


def spans_in(export: Json) -> Iterator[OtlpSpan]:
    for group in as_objects(_field(export, "resourceSpans")):
        resource = _attributes(as_object(group.get("resource")).get("attributes"))
        for scope in as_objects(_field(group, "scopeSpans")):
            for span in as_objects(scope.get("spans")):
                yield _span(span, as_text(resource.get("service.name")))


def _field(message: Json, name: str) -> Any:
    """OTLP names its fields in camel case, but some writers keep protobuf's own names."""
    if name in message:
        return message[name]
    return message.get("".join(f"_{letter.lower()}" if letter.isupper() else letter for letter in name))


def _span(span: Json, service: str) -> OtlpSpan:
    attributes = _attributes(span.get("attributes"))
    events = [_event(event) for event in as_objects(span.get("events"))]
    for event in events:
        if event.name == _DETAILS_EVENT:
            attributes = event.attributes | attributes
    status = as_object(span.get("status"))
    return OtlpSpan(
        trace_id=_hex_id(_field(span, "traceId"), _TRACE_ID_BYTES),
        id=_hex_id(_field(span, "spanId"), _SPAN_ID_BYTES),
        parent_id=_hex_id(_field(span, "parentSpanId"), _SPAN_ID_BYTES),
        service=service,
        attributes=attributes,
        events=events,
        dropped_attributes=_integer(_field(span, "droppedAttributesCount")) or 0,
        dropped_events=_integer(_field(span, "droppedEventsCount")) or 0,
        started_us=_microseconds(_field(span, "startTimeUnixNano")),
        ended_us=_microseconds(_field(span, "endTimeUnixNano")),
        error=as_text(status.get("message")) if status.get("code") in _ERROR_CODES else None,
    )


def _event(event: Json) -> SpanEvent:
    return SpanEvent(as_text(event.get("name")), _attributes(event.get("attributes")))


def _hex_id(value: Any, size_bytes: int) -> str:
    """OTLP writes an id in hexadecimal, and protobuf's own JSON writes it in base64."""
    text = as_text(value)
    raw = b""
    with suppress(ValueError):
        raw = bytes.fromhex(text) if len(text) == 2 * size_bytes else base64.b64decode(text, validate=True)
    return raw.hex() if len(raw) == size_bytes and any(raw) else ""


def _integer(value: Any) -> int | None:
    """A 64-bit integer, which comes as a number or as its digits."""
    if type(value) in (int, str) and re.fullmatch(r"-?[0-9]{1,20}", str(value)):
        return int(value)
    return None


def _microseconds(nanoseconds: Any) -> int | None:
    moment = _integer(nanoseconds)
    return moment // 1000 if moment and moment > 0 else None


def _attributes(pairs: Any) -> Json:
    return {as_text(pair.get("key")): _plain(pair.get("value")) for pair in as_objects(pairs)}


def _plain(any_value: Any) -> Any:
    """An OTLP `AnyValue` without the wrapper that names its type."""
    for kind, value in as_object(any_value).items():
        match kind:
            case "intValue" | "int_value":
                return _integer(value)
            case "arrayValue" | "array_value":
                return [_plain(element) for element in as_objects(as_object(value).get("values"))]
            case "kvlistValue" | "kvlist_value":
                return _attributes(as_object(value).get("values"))
            case _:
                return value
    return None
