"""The two encodings of OTLP over HTTP, for a receiver: reading an export, and writing the answer to it."""

from collections.abc import Callable
from typing import NamedTuple

from forkmind.errors import InputError, TooLargeError
from forkmind.reconstruct.otel.spans import is_export
from forkmind.telemetry.collector import Rejection
from forkmind.wire.jsontext import Json, NotJsonError, as_object, dumps, has_more_values, loads

_MAX_JSON_VALUES = 2_000_000
_MAX_PROTOBUF_SPANS = 20_000

SEND_LESS = "Send fewer spans at a time, with a lower OTEL_BSP_MAX_EXPORT_BATCH_SIZE."


class UnsupportedEncodingError(InputError):
    """An export is in an encoding that this server cannot read."""

    http_status = 415
    title = "unsupported encoding"


class Encoding(NamedTuple):
    """`read` gives an export in OTLP's JSON form, whatever form it came in."""

    media_type: str
    read: Callable[[bytes], Json]
    answer: Callable[[Rejection], bytes]


def encoding_of(content_type: str) -> Encoding:
    media_type = content_type.partition(";")[0].strip().lower()
    if media_type == "application/json":
        return Encoding(media_type, _read_json, _json_answer)
    if media_type == "application/x-protobuf":
        return Encoding(media_type, _read_protobuf, _protobuf_answer)
    raise UnsupportedEncodingError("Traces must have the Content-Type application/x-protobuf or application/json.")


def _read_json(body: bytes) -> Json:
    if has_more_values(body, _MAX_JSON_VALUES):
        raise TooLargeError(f"The export has over {_MAX_JSON_VALUES:,} JSON values. {SEND_LESS}")
    try:
        export = loads(body)
    except NotJsonError as error:
        raise InputError(f"The export is not JSON: {error}. Check its Content-Type and Content-Encoding.") from error
    if export != {} and not is_export(export):
        raise InputError("The export has no list `resourceSpans`. Send traces in the OTLP format.")
    return as_object(export)


def _json_answer(rejection: Rejection) -> bytes:
    if not rejection.spans:
        return b"{}"
    return dumps({"partialSuccess": {"rejectedSpans": str(rejection.spans), "errorMessage": rejection.reason}})


def _read_protobuf(body: bytes) -> Json:
    try:
        from google.protobuf.json_format import MessageToDict  # type: ignore[import-untyped,unused-ignore]
        from google.protobuf.message import DecodeError  # type: ignore[import-untyped,unused-ignore]
        from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
    except ImportError as error:
        raise UnsupportedEncodingError(
            "Traces in protobuf need OpenTelemetry. Install it beside ForkMind with "
            "`pip install opentelemetry-sdk opentelemetry-exporter-otlp-proto-http`, or send JSON."
        ) from error
    try:
        export = ExportTraceServiceRequest.FromString(body)
    except DecodeError as error:
        raise InputError("The export is not OTLP protobuf. Check its Content-Type and Content-Encoding.") from error
    spans = sum(len(scope.spans) for group in export.resource_spans for scope in group.scope_spans)
    if spans > _MAX_PROTOBUF_SPANS:
        raise TooLargeError(f"The export has over {_MAX_PROTOBUF_SPANS:,} spans. {SEND_LESS}")
    return as_object(MessageToDict(export))


def _protobuf_answer(rejection: Rejection) -> bytes:
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

    answer = ExportTraceServiceResponse()
    if rejection.spans:
        answer.partial_success.rejected_spans = rejection.spans
        answer.partial_success.error_message = rejection.reason
    return bytes(answer.SerializeToString())
