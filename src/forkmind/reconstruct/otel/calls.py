"""Turns the span of a model's call into a call in the chat dialect, whichever provider it went to."""

from dataclasses import replace

from msgspec import structs

from forkmind.reconstruct.otel import genai, openinference
from forkmind.reconstruct.otel.history import has_gaps, history_of
from forkmind.reconstruct.otel.spans import DamagedSpanError, OtlpSpan
from forkmind.reconstruct.otel.traced_call import TracedCall
from forkmind.reconstruct.source import Lack, SourceCall
from forkmind.wire.chat import CHAT
from forkmind.wire.editing import without_nulls
from forkmind.wire.jsontext import Json, as_count
from forkmind.wire.neutral import Message, Options, Part, Reasoning, ToolCall, ToolResult, Usage, calls_in

# ForkMind's name for a provider, where the conventions have another.
_PROVIDERS = {
    "aws": "bedrock",
    "aws.bedrock": "bedrock",
    "azure.ai.inference": "azure",
    "azure.ai.openai": "azure",
    "gcp.gemini": "gemini",
    "gcp.gen_ai": "gemini",
    "google": "gemini",
    "mistral_ai": "mistral",
    "mistralai": "mistral",
    "x_ai": "xai",
}
# The finish reasons that the reply's parts do not tell, under chat's names.
_FINISH_REASONS = {"length": "length", "max_tokens": "length", "content_filter": "content_filter", "error": "error"}


def is_model_call(span: OtlpSpan) -> bool:
    if openinference.KIND in span.attributes:
        return openinference.is_model_call(span)
    return genai.is_model_call(span)


def call_of(span: OtlpSpan) -> SourceCall | None:
    """The span's call, or None if the span holds nothing of what was said. Raises DamagedSpanError."""
    if not span.trace_id or not span.id:
        raise DamagedSpanError("its traceId or spanId is missing or malformed")
    traced = _traced_call_of(span)
    if not _has_request(traced) and not any(map(_has_content, traced.reply or ())):
        return None
    model = traced.options.model or traced.reply_model or None
    lost: list[str] = []
    history = history_of(traced)
    request = CHAT.translator.request(history, structs.replace(traced.options, model=model), lost)
    notes = [f"The span has {what}, which the call leaves out." for what in dict.fromkeys(lost)]
    if span.dropped_attributes:
        notes.append(f"The span lost {span.dropped_attributes:,} attributes. Raise OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT.")
    if span.dropped_events:
        notes.append(f"The span lost {span.dropped_events:,} events. Raise OTEL_SPAN_EVENT_COUNT_LIMIT.")
    duration_ms = None
    if span.started_us and span.ended_us and span.ended_us >= span.started_us:
        duration_ms = (span.ended_us - span.started_us) / 1000
    provider = traced.provider.lower()
    call = SourceCall(
        id=f"{span.trace_id} {span.id}",
        find_parent=True,
        dialect=CHAT,
        request=request,
        response=_response(traced, model),
        lacks=_lacks(span, traced, history),
        provider=_PROVIDERS.get(provider, provider),
        started_us=span.started_us,
        duration_ms=duration_ms,
        notes=tuple(notes),
    )
    return call if span.error is None else _as_failed(call, span)


def _traced_call_of(span: OtlpSpan) -> TracedCall:
    """A span may follow both conventions, and have its messages in either."""
    if openinference.KIND not in span.attributes:
        return genai.traced_call_of(span)
    traced = openinference.traced_call_of(span)
    if not traced.messages and "gen_ai.input.messages" in span.attributes:
        return genai.traced_call_of(span)
    return traced


def _has_request(traced: TracedCall) -> bool:
    """A system prompt does not count, since it has an attribute of its own and may be captured alone."""
    parts = (part for message in traced.messages if message.role != "system" for part in message.parts)
    return any(map(_has_content, parts))


def _has_content(part: Part) -> bool:
    """With content switched off, some libraries still give the names and ids of tool calls."""
    match part:
        case ToolCall(args=args):
            return bool(args)
        case ToolResult(parts=parts):
            return bool(parts)
        case _:
            return True


def _response(traced: TracedCall, requested_model: str | None) -> Json:
    parts = traced.reply or []
    choice = CHAT.renderer.response("", "", parts, traced.usage)["choices"][0]
    if reasoning := "\n\n".join(part.text for part in parts if isinstance(part, Reasoning)):
        choice["message"]["reasoning_content"] = reasoning
    choice["finish_reason"] = _FINISH_REASONS.get(traced.finish_reason, choice["finish_reason"])
    response = {
        "id": traced.response_id or None,
        "object": "chat.completion",
        "model": traced.reply_model or requested_model,
        "choices": [choice],
        "usage": _counts(traced.usage) or None,
    }
    return without_nulls(response)


def _counts(usage: Usage) -> Json:
    input_details = without_nulls({"cached_tokens": usage.cached, "cache_write_tokens": usage.cache_write})
    counts = {
        "prompt_tokens": usage.input,
        "completion_tokens": usage.output,
        "prompt_tokens_details": input_details or None,
        "completion_tokens_details": None if usage.reasoning is None else {"reasoning_tokens": usage.reasoning},
    }
    return without_nulls(counts)


def _as_failed(call: SourceCall, span: OtlpSpan) -> SourceCall:
    """The call with the span's error. What it had of a reply stays."""
    error = {"message": span.error or span.text("error.type") or "The span is marked as failed."}
    response = {"error": error} if "reply" in call.lacks else {**call.response, "error": error}
    status = as_count(span.attributes.get("http.response.status_code"))
    return replace(
        call,
        response=response,
        status=status if status and status < 600 else None,
        lacks=tuple(lack for lack in call.lacks if lack not in ("reply", "usage")),
    )


def _lacks(span: OtlpSpan, traced: TracedCall, history: list[Message]) -> tuple[Lack, ...]:
    options = traced.options
    has_request = _has_request(traced)
    was_cut = span.dropped_attributes > 0 or span.dropped_events > 0
    uses_tools = bool(calls_in(traced.reply or ())) or any(calls_in(message.parts) for message in history)
    is_lacking: dict[Lack, bool] = {
        "messages": not has_request,
        "history": has_request and (was_cut or has_gaps(traced, history)),
        "reply": traced.reply is None,
        "tools": uses_tools and not any(tool.schema for tool in options.tools),
        "model": not (options.model or traced.reply_model),
        "settings": options == Options(model=options.model, tools=options.tools),
        "usage": traced.usage.input is None,
        "times": span.started_us is None,
    }
    return tuple(lack for lack, is_absent in is_lacking.items() if is_absent)
