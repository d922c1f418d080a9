"""Posting to an OTLP/HTTP receiver.

The SDK's exporter counts a redirect or a partial rejection as delivered, and only logs why it failed. A cursor may
move only past what arrived, so the request is made here.
"""

import re
import urllib.request
from base64 import b64encode
from collections.abc import Mapping, Sequence
from contextlib import suppress
from http.client import HTTPException
from urllib.parse import unquote, urlsplit

from google.protobuf.message import DecodeError  # type: ignore[import-untyped,unused-ignore]
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan

from forkmind._version import __version__
from forkmind.errors import ForkMindError, InputError
from forkmind.providers.network import Network
from forkmind.providers.registry import Provider
from forkmind.providers.urls import check_base_url, without_secrets
from forkmind.settings import Settings

_TIMEOUT_S = 10
_PATH = "/v1/traces"
_MAX_ANSWER_BYTES = 1 << 16


class ReceiverError(ForkMindError):
    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


def _pairs(env: Mapping[str, str], variable: str) -> dict[str, str]:
    pairs = {}
    for item in filter(str.strip, env.get(variable, "").split(",")):
        name, equals, value = (unquote(piece).strip() for piece in item.partition("="))
        if not (equals and re.fullmatch(r"[\w./-]+", name, re.ASCII) and value.isprintable()):
            raise InputError(f"{variable} is not valid. Write it as name=value,name=value.")
        pairs[name] = value
    return pairs


def resource_of(env: Mapping[str, str]) -> Resource:
    given = _pairs(env, "OTEL_RESOURCE_ATTRIBUTES")
    return Resource({**given, "service.name": env.get("OTEL_SERVICE_NAME") or given.get("service.name", "forkmind")})


class Receiver:
    def __init__(self, settings: Settings, endpoint: str, source: str) -> None:
        try:
            parts = urlsplit(check_base_url(endpoint, source))
        except InputError:
            raise InputError(f"{source} is not an http or https URL. Give one such as http://localhost:4318.") from None
        parts = parts._replace(path=parts.path.removesuffix(_PATH) + _PATH)
        self.url = without_secrets(parts.geturl())
        self._target = self.url + f"?{parts.query}" * bool(parts.query)
        self._headers = {"user-agent": f"forkmind/{__version__}"}
        if parts.username:
            login = unquote(f"{parts.username}:{parts.password or ''}")
            self._headers["authorization"] = f"Basic {b64encode(login.encode()).decode()}"
        for variable in ("OTEL_EXPORTER_OTLP_HEADERS", "OTEL_EXPORTER_OTLP_TRACES_HEADERS"):
            self._headers |= _pairs(settings.env, variable)
        self._headers["content-type"] = "application/x-protobuf"
        network = Network(settings)
        proxy = network.proxy_for(Provider("otlp", self.url))
        self._opener = urllib.request.OpenerDirector()  # With no handler that follows redirects.
        self._opener.add_handler(urllib.request.ProxyHandler({parts.scheme: proxy} if proxy else {}))
        self._opener.add_handler(urllib.request.UnknownHandler())
        self._opener.add_handler(urllib.request.HTTPHandler())
        if parts.scheme == "https":
            self._opener.add_handler(urllib.request.HTTPSHandler(context=network.tls))

    def post(self, spans: Sequence[ReadableSpan]) -> tuple[int, str]:
        """How many spans the receiver rejected for good, and why."""
        request = urllib.request.Request(self._target, encode_spans(spans).SerializeToString(), self._headers)
        try:
            with self._opener.open(request, timeout=_TIMEOUT_S) as response:
                status, body = response.status, response.read(_MAX_ANSWER_BYTES)
        except (OSError, HTTPException, UnicodeError) as error:
            raise ReceiverError(
                f"Could not reach {self.url}: {getattr(error, 'reason', error)}. "
                "Check that an OTLP/HTTP receiver listens there (usually on port 4318; 4317 is gRPC)."
            ) from error
        if not 200 <= status < 300:
            said = " ".join(re.findall(r"[!-~]{2,}", body.decode(errors="replace")))[:200]
            remedy = "OTEL_EXPORTER_OTLP_HEADERS" if status in (401, 403) else "the endpoint and the receiver's log"
            raise ReceiverError(f"{self.url} answered {status}{f' ({said})' * bool(said)}. Check {remedy}.", status)
        with suppress(DecodeError):  # Some receivers answer in plain text.
            partial = ExportTraceServiceResponse.FromString(body).partial_success
            return min(max(partial.rejected_spans, 0), len(spans)), partial.error_message[:200]
        return 0, ""
