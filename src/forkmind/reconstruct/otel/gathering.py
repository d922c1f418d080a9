"""Gathers spans into runs: one for each trace, with its calls in order of their start."""

from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from forkmind.reconstruct.otel.calls import call_of, is_model_call
from forkmind.reconstruct.otel.spans import OtlpSpan
from forkmind.reconstruct.source import SourceCall, SourceRun
from forkmind.wire.jsontext import dumps

SOURCE_NAME = "otel"

HOW_TO_CAPTURE_CONTENT = (
    "To capture messages, run the traced program with OTEL_SEMCONV_STABILITY_OPT_IN=gen_ai_latest_experimental and "
    "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY. pydantic-ai needs include_content=True, "
    "OpenInference no OPENINFERENCE_HIDE_ variable, and ForkMind's own export its content switched on"
)


class _HeldCall(NamedTuple):
    """A call that waits for the rest of its trace."""

    span_id: str
    parent_span_id: str
    run_name: str | None
    call: SourceCall


class Gatherer:
    """Holds the calls among the spans that it is given, and counts the spans of calls that it leaves out.

    `is_recorded` tells whether the store has a span's call already, from the proxy.
    """

    def __init__(self, is_recorded: Callable[[OtlpSpan], bool]) -> None:
        self._is_recorded = is_recorded
        self._by_run: defaultdict[str, list[_HeldCall]] = defaultdict(list)
        self.held_bytes = 0
        self.without_content = 0
        self.repeats = 0  # Spans that ForkMind had recorded, or had itself made of a span.

    def add(self, span: OtlpSpan) -> None:
        """Raises DamagedSpanError."""
        if not is_model_call(span):
            return
        # Two servers that export to each other would otherwise pass one call back and forth for ever.
        if span.text("forkmind.reconstructed") == SOURCE_NAME or self._is_recorded(span):
            self.repeats += 1
            return
        call = call_of(span)
        if call is None:
            self.without_content += 1
            return
        self._by_run[_run_id(span)].append(_HeldCall(span.id, span.parent_id, _run_name(span), call))
        self.held_bytes += len(dumps([call.request, call.response]))

    def take_runs(self) -> list[SourceRun]:
        """Hand over what is held. The oldest run is first, since a later one may continue its conversation."""
        runs = {run_id: _innermost_in_order(held) for run_id, held in self._by_run.items()}
        self._by_run.clear()
        self.held_bytes = 0
        return [
            SourceRun(id=run_id, name=held[0].run_name, calls=[entry.call for entry in held])
            for run_id, held in sorted(runs.items(), key=lambda run: _start_us(run[1][0]))
        ]


def _run_id(span: OtlpSpan) -> str:
    """A call with no span around it is a trace by itself, so its session makes a better run."""
    session = span.text("session.id")
    return f"session {session}" if session and not span.parent_id else span.trace_id


def _run_name(span: OtlpSpan) -> str | None:
    if span.service and not span.service.startswith("unknown_service"):
        return span.service
    return span.text("gen_ai.agent.name") or None


def _start_us(held: _HeldCall) -> int:
    return held.call.started_us or 0


def _innermost_in_order(held: list[_HeldCall]) -> list[_HeldCall]:
    """A framework and the client below it may each make a span of one call. The client's is nearer to what was sent."""
    outer_ids = {entry.parent_span_id for entry in held}
    innermost = [entry for entry in held if entry.span_id not in outer_ids]
    return sorted(innermost or held, key=_start_us)
