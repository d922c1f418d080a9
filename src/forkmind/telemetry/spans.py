"""An attempt as a span, by the OpenTelemetry GenAI conventions. The same attempt always gets the same ids."""

import hashlib
from contextlib import suppress
from typing import Any, NamedTuple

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
_INT64 = 2**63


class StoredAttempt(NamedTuple):
    """`root` is the first node of its conversation."""

    attempt: AttemptRow
    node: NodeRow
    root: NodeRow
    request: bytes


def span_of(stored: StoredAttempt, resource: Resource, *, content: bool) -> ReadableSpan:
    attempt, node, root = stored.attempt, stored.node, stored.root
    dialect, request = dialect_named(node.dialect), as_object(loads_or_text(stored.request))
    meta, outcome = read_attempt(node, attempt)
    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.conversation.id": root.id,
        "forkmind.node.id": node.id,
        "forkmind.node.parent_id": node.parent_id,
        **_asked(dialect.translator.options(request, [])),
        **_sent(meta),
        **_answered(outcome),
        **(content_attributes(dialect, request, outcome) if content else {}),
    }
    status = Status()
    if outcome.state != "complete":
        attributes["error.type"] = _error_type(meta, outcome)
        # A provider's error may quote the prompt.
        status = Status(StatusCode.ERROR, storable(outcome.problem or "") if content else None)
    trace = f"run {meta.run}" if meta.run else f"conversation {root.key}"
    start_ns = meta.started_us * 1000
    return ReadableSpan(
        name=f"chat {attempt.model or ''}".strip(),
        context=SpanContext(_id(trace, 16), _id(meta.id, 8), False, TraceFlags(TraceFlags.SAMPLED)),
        resource=resource,
        attributes={name: fit for name, value in attributes.items() if (fit := _encodable(value)) is not None},
        kind=SpanKind.CLIENT,
        status=status,
        start_time=min(start_ns, _INT64),
        end_time=min(start_ns + round(max(meta.duration_ms or 0, 0) * 1e6), _INT64),
        instrumentation_scope=_SCOPE,
    )


def _id(name: str, size: int) -> int:
    return int.from_bytes(hashlib.sha256(name.encode()).digest()[:size])


def _encodable(value: Any) -> Any:
    """Protobuf takes neither a lone surrogate nor a number past 64 bits."""
    if isinstance(value, str):
        return storable(value) or None
    if isinstance(value, list):
        return [storable(one) for one in value if isinstance(one, str)] or None
    return None if isinstance(value, int) and abs(value) >= _INT64 else value


def _real(value: Any) -> float | None:
    return float(value) if type(value) in (int, float) and abs(value) < _INT64 else None


def _asked(options: Options) -> dict[str, Any]:
    return {
        "gen_ai.request.model": options.model,
        "gen_ai.request.stream": options.stream or None,
        "gen_ai.request.max_tokens": options.max_tokens,
        "gen_ai.request.temperature": _real(options.temperature),
        "gen_ai.request.top_p": _real(options.top_p),
        "gen_ai.request.stop_sequences": list(options.stop),
        "gen_ai.output.type": "json" if options.output_schema else None,
    }


def _sent(meta: AttemptMeta) -> dict[str, Any]:
    host = port = None
    if meta.upstream.startswith("http"):
        with suppress(ValueError):  # An imported file may hold anything.
            _, host, port = origin(meta.upstream)
    first_ms = meta.ttft_ms if meta.stream else None
    return {
        "gen_ai.provider.name": meta.provider or "unknown",
        "gen_ai.response.time_to_first_chunk": None if first_ms is None else first_ms / 1000,
        "server.address": host,
        "server.port": port,
        "http.response.status_code": meta.status,
        "forkmind.attempt.id": meta.id,
        "forkmind.run.id": meta.run,
        "forkmind.run.step": meta.step,
        "forkmind.cost.usd": _real(meta.cost),
        "forkmind.fork_of": meta.fork_of,
        "forkmind.replay_of": meta.replay_of,
        "forkmind.served_from": meta.served_from,
    }


def _answered(outcome: ReplyOutcome) -> dict[str, Any]:
    reply, usage = outcome.reply, outcome.reply.usage
    return {
        "forkmind.attempt.state": outcome.state,
        "gen_ai.response.id": as_text(as_object(outcome.response).get("id")),
        "gen_ai.response.model": reply.model,
        "gen_ai.response.finish_reasons": [reply.finish_reason],
        "gen_ai.usage.input_tokens": usage.input,
        "gen_ai.usage.output_tokens": usage.output,
        "gen_ai.usage.cache_read.input_tokens": usage.cached,
        "gen_ai.usage.cache_creation.input_tokens": usage.cache_write,
        "gen_ai.usage.reasoning.output_tokens": usage.reasoning,
    }


def _error_type(meta: AttemptMeta, outcome: ReplyOutcome) -> str:
    if meta.ending != "clean":
        return meta.ending
    if meta.status and meta.status >= 300:
        return str(meta.status)
    return "incomplete" if outcome.state == "incomplete" else "_OTHER"
