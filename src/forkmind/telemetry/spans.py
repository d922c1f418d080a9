"""An attempt as a span, by the OpenTelemetry GenAI conventions. The same attempt always gets the same ids."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, SpanKind, Status, StatusCode, TraceFlags

from forkmind._version import __version__
from forkmind.history.read.nodes import read_attempt
from forkmind.history.records import AttemptMeta
from forkmind.providers.urls import origin
from forkmind.store.rows import AttemptRow, NodeRow, storable
from forkmind.telemetry.content import content_attributes
from forkmind.wire.dialects import dialect_named
from forkmind.wire.jsontext import as_object, as_text, loads_or_text
from forkmind.wire.neutral import Options
from forkmind.wire.replies import ReplyOutcome

_SCOPE = InstrumentationScope("forkmind", __version__)
_INT64_LIMIT = 2**63
_TRACE_ID_BYTES = 16
_SPAN_ID_BYTES = 8
_PROVIDER_NAMES = {"gemini": "gcp.gemini", "bedrock": "aws.bedrock"}  # As the conventions have them.


@dataclass(frozen=True, kw_only=True)
class StoredAttempt:
    """All that one span is made from."""

    attempt: AttemptRow
    node: NodeRow
    root: NodeRow  # The first node of its conversation.
    request: bytes


def span_of(stored: StoredAttempt, resource: Resource, *, content: bool) -> ReadableSpan:
    """Return an attempt's span. Only with `content` does it hold anything that was said."""
    node = stored.node
    dialect = dialect_named(node.dialect)
    request = as_object(loads_or_text(stored.request))
    meta, outcome = read_attempt(node, stored.attempt)
    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.conversation.id": stored.root.id,
        "forkmind.node.id": node.id,
        "forkmind.node.parent_id": node.parent_id,
        **_request_attributes(dialect.options(meta.path, request, [])),
        **_attempt_attributes(meta),
        **_reply_attributes(outcome),
    }
    if content:
        attributes |= content_attributes(dialect, request, outcome)

    status = Status()
    if outcome.state != "complete":
        attributes["error.type"] = _error_type(meta, outcome)
        description = storable(outcome.problem or "") if content else None  # A provider's error may quote the prompt.
        status = Status(StatusCode.ERROR, description)

    start_ns = meta.started_us * 1000
    duration_ms = max(meta.duration_ms or 0, 0)
    end_ns = start_ns + round(duration_ms * 1e6)
    return ReadableSpan(
        name=f"chat {stored.attempt.model or ''}".strip(),
        context=_span_context(meta, stored.root),
        resource=resource,
        attributes=_encodable_attributes(attributes),
        kind=SpanKind.CLIENT,
        status=status,
        start_time=min(start_ns, _INT64_LIMIT),
        end_time=min(end_ns, _INT64_LIMIT),
        instrumentation_scope=_SCOPE,
    )


def _span_context(meta: AttemptMeta, root: NodeRow) -> SpanContext:
    """A trace is a run, or outside any run a conversation."""
    trace_name = f"run {meta.run}" if meta.run else f"conversation {root.key}"
    return SpanContext(
        trace_id=_hashed_id(trace_name, _TRACE_ID_BYTES),
        span_id=_hashed_id(meta.id, _SPAN_ID_BYTES),
        is_remote=False,
        trace_flags=TraceFlags(TraceFlags.SAMPLED),
    )


def _hashed_id(name: str, size_bytes: int) -> int:
    return int.from_bytes(hashlib.sha256(name.encode()).digest()[:size_bytes])


def _encodable_attributes(attributes: dict[str, Any]) -> dict[str, Any]:
    encodable = {name: _encodable(value) for name, value in attributes.items()}
    return {name: value for name, value in encodable.items() if value is not None}


def _encodable(value: Any) -> Any:
    """Return a value that protobuf takes, or None. It takes neither a lone surrogate nor a number past 64 bits."""
    if isinstance(value, str):
        return storable(value) or None
    if isinstance(value, list):
        return [storable(element) for element in value if isinstance(element, str)] or None
    if isinstance(value, int) and abs(value) >= _INT64_LIMIT:
        return None
    return value


def _as_float(value: Any) -> float | None:
    """Return None for anything but a number of a sane size, since a client can send any JSON."""
    if type(value) in (int, float) and abs(value) < _INT64_LIMIT:
        return float(value)
    return None


def _request_attributes(options: Options) -> dict[str, Any]:
    return {
        "gen_ai.request.model": options.model,
        "gen_ai.request.stream": options.stream or None,
        "gen_ai.request.max_tokens": options.max_tokens,
        "gen_ai.request.temperature": _as_float(options.temperature),
        "gen_ai.request.top_p": _as_float(options.top_p),
        "gen_ai.request.stop_sequences": list(options.stop),
        "gen_ai.output.type": "json" if options.output_schema else None,
    }


def _attempt_attributes(meta: AttemptMeta) -> dict[str, Any]:
    host = None
    port = None
    if meta.upstream.startswith("http"):
        with suppress(ValueError):  # An imported file may hold anything.
            _, host, port = origin(meta.upstream)
    first_chunk_s = None
    if meta.stream and meta.ttft_ms is not None:
        first_chunk_s = meta.ttft_ms / 1000
    return {
        "gen_ai.provider.name": _PROVIDER_NAMES.get(meta.provider, meta.provider or "unknown"),
        "gen_ai.response.time_to_first_chunk": first_chunk_s,
        "server.address": host,
        "server.port": port,
        "http.response.status_code": meta.status,
        "forkmind.attempt.id": meta.id,
        "forkmind.run.id": meta.run,
        "forkmind.run.step": meta.step,
        "forkmind.cost.usd": _as_float(meta.cost),
        "forkmind.fork_of": meta.fork_of,
        "forkmind.replay_of": meta.replay_of,
        "forkmind.served_from": meta.served_from,
        "forkmind.drifted": meta.drifted or None,
        "forkmind.dictated": meta.dictated or None,
        "forkmind.reconstructed": meta.reconstructed.source if meta.reconstructed else None,
    }


def _reply_attributes(outcome: ReplyOutcome) -> dict[str, Any]:
    reply = outcome.reply
    usage = reply.usage
    response = as_object(outcome.response)
    return {
        "forkmind.attempt.state": outcome.state,
        "gen_ai.response.id": as_text(response.get("id") or response.get("responseId")),
        "gen_ai.response.model": reply.model,
        "gen_ai.response.finish_reasons": [reply.finish_reason],
        "gen_ai.usage.input_tokens": usage.input,
        "gen_ai.usage.output_tokens": usage.output,
        "gen_ai.usage.cache_read.input_tokens": usage.cached,
        "gen_ai.usage.cache_write.input_tokens": usage.cache_write,
        "gen_ai.usage.cache_creation.input_tokens": usage.cache_write,  # Its earlier name, which backends still read.
        "gen_ai.usage.reasoning.output_tokens": usage.reasoning,
    }


def _error_type(meta: AttemptMeta, outcome: ReplyOutcome) -> str:
    if meta.ending != "clean":
        return meta.ending
    if meta.status and meta.status >= 300:
        return str(meta.status)
    return "incomplete" if outcome.state == "incomplete" else "_OTHER"
