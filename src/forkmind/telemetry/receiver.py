"""Posting to an OTLP/HTTP receiver.

The SDK's exporter counts a redirect or a partial rejection as delivered, and only logs why it failed. A cursor may
move only past what arrived, so the request is made here.
"""

import re
import urllib.request
from base64 import b64encode
from collections.abc import Mapping, Sequence
from http.client import HTTPException
from urllib.parse import SplitResult, unquote, urlsplit

from google.protobuf.message import DecodeError  # type: ignore[import-untyped,unused-ignore]
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan

from forkmind._version import __version__
from forkmind.errors import ForkMindError, InputError
from forkmind.providers.opener import opener_for
from forkmind.providers.urls import check_base_url, without_secrets
from forkmind.settings import Settings

_TIMEOUT_S = 10
_PATH = "/v1/traces"
_MAX_ANSWER_BYTES = 1 << 16
_MAX_QUOTED_CHARACTERS = 200


class ReceiverError(ForkMindError):
    """The receiver did not take a request. `status` is its HTTP status, if it answered."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


def resource_of(env: Mapping[str, str]) -> Resource:
    """Return the resource that all spans belong to, from OpenTelemetry's standard variables."""
    attributes = _name_value_pairs(env, "OTEL_RESOURCE_ATTRIBUTES")
    if service_name := env.get("OTEL_SERVICE_NAME"):
        attributes["service.name"] = service_name
    attributes.setdefault("service.name", "forkmind")
    return Resource(attributes)


def _name_value_pairs(env: Mapping[str, str], variable: str) -> dict[str, str]:
    """Read a variable of the form name=value,name=value, in which both may be percent-encoded."""
    pairs = {}
    for pair in env.get(variable, "").split(","):
        if not pair.strip():
            continue
        encoded_name, equals_sign, encoded_value = pair.partition("=")
        name = unquote(encoded_name).strip()
        value = unquote(encoded_value).strip()
        if not equals_sign or not re.fullmatch(r"[\w./-]+", name, re.ASCII) or not value.isprintable():
            raise InputError(f"{variable} is not valid. Write it as name=value,name=value.")
        pairs[name] = value
    return pairs


class Receiver:
    """The client of one OTLP/HTTP receiver. Its `url` has no login or query, and so is safe to show."""

    def __init__(self, settings: Settings, endpoint: str, source: str) -> None:
        try:
            parts = urlsplit(check_base_url(endpoint, source))
        except InputError:
            raise InputError(f"{source} is not an http or https URL. Give one such as http://localhost:4318.") from None
        parts = parts._replace(path=parts.path.removesuffix(_PATH) + _PATH)
        self.url = without_secrets(parts.geturl())
        self._url_with_query = f"{self.url}?{parts.query}" if parts.query else self.url
        self._headers = _request_headers(settings.env, parts)
        self._opener = opener_for(settings, self.url)

    def post(self, spans: Sequence[ReadableSpan]) -> tuple[int, str]:
        """Send spans. Returns how many of them the receiver rejected for good, and why."""
        payload = encode_spans(spans).SerializeToString()
        request = urllib.request.Request(self._url_with_query, payload, self._headers)
        try:
            with self._opener.open(request, timeout=_TIMEOUT_S) as response:
                status = response.status
                body = response.read(_MAX_ANSWER_BYTES)
        except (OSError, HTTPException, UnicodeError) as error:
            raise ReceiverError(
                f"Could not reach {self.url}: {getattr(error, 'reason', error)}. "
                "Check that an OTLP/HTTP receiver listens there (usually on port 4318; 4317 is gRPC)."
            ) from error
        if not 200 <= status < 300:
            raise self._refusal(status, body)

        try:
            partial = ExportTraceServiceResponse.FromString(body).partial_success
        except DecodeError:  # Some receivers answer in plain text.
            return 0, ""
        rejected = min(max(partial.rejected_spans, 0), len(spans))
        return rejected, partial.error_message[:_MAX_QUOTED_CHARACTERS]

    def _refusal(self, status: int, body: bytes) -> ReceiverError:
        words = re.findall(r"[!-~]{2,}", body.decode(errors="replace"))  # The body may be protobuf, with text inside.
        quote = " ".join(words)[:_MAX_QUOTED_CHARACTERS]
        answer = f"{status} ({quote})" if quote else str(status)
        to_check = "OTEL_EXPORTER_OTLP_HEADERS" if status in (401, 403) else "the endpoint and the receiver's log"
        return ReceiverError(f"{self.url} answered {answer}. Check {to_check}.", status)


def _request_headers(env: Mapping[str, str], endpoint: SplitResult) -> dict[str, str]:
    headers = {"user-agent": f"forkmind/{__version__}"}
    if endpoint.username:
        login = unquote(f"{endpoint.username}:{endpoint.password or ''}")
        headers["authorization"] = f"Basic {b64encode(login.encode()).decode()}"
    headers |= _name_value_pairs(env, "OTEL_EXPORTER_OTLP_HEADERS")
    headers |= _name_value_pairs(env, "OTEL_EXPORTER_OTLP_TRACES_HEADERS")
    headers["content-type"] = "application/x-protobuf"
    return headers
