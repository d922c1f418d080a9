"""Gathers spans into runs: one for each trace, with its calls in order of their start."""

from collections import OrderedDict, defaultdict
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


_MAX_REMEMBERED_SPANS = 10_000

_SpanName = tuple[str, str]  # The ids of its trace and of itself.


class _HeldCall(NamedTuple):
    """A call that waits for the rest of its trace."""

    span: _SpanName
    run_name: str | None
    call: SourceCall


class _EmptySpan(NamedTuple):
    """What ties a span without content to another span of the same call."""

    parent: _SpanName
    response_id: str


class InnerCalls:
    """The newest calls, by the span around each. A span ends after those inside it, and may come in a later batch."""

    def __init__(self) -> None:
        self._output_tokens: OrderedDict[_SpanName, set[int | None]] = OrderedDict()

    def add(self, span: OtlpSpan, call: SourceCall | None) -> None:
        if span.parent_id != span.id:
            self._output_tokens.setdefault((span.trace_id, span.parent_id), set()).add(_output_tokens(call))

    def forget_oldest(self) -> None:
        while len(self._output_tokens) > _MAX_REMEMBERED_SPANS:
            self._output_tokens.popitem(last=False)

    def is_traced_inside(self, outer: _HeldCall) -> bool:
        """A framework and the client below it may each trace one call. The client's span is nearer to what was sent.

        A call that was only made while another one streamed is told by its own number of tokens.
        """
        inner_tokens = self._output_tokens.get(outer.span)
        if inner_tokens is None:
            return False
        tokens = _output_tokens(outer.call)
        return tokens is None or None in inner_tokens or tokens in inner_tokens


class Gatherer:
    """Holds the calls among the spans that it is given, and counts the spans of calls that it leaves out.

    `is_recorded` tells whether the store has a span's call already, from the proxy. The counts are whole once the runs
    are taken.
    """

    def __init__(self, is_recorded: Callable[[OtlpSpan], bool], inner_calls: InnerCalls) -> None:
        self._is_recorded = is_recorded
        self._inner_calls = inner_calls
        self._by_run: defaultdict[str, list[_HeldCall]] = defaultdict(list)
        self._empty_spans: list[_EmptySpan] = []
        self.held_bytes = 0
        self.without_content = 0
        self.repeats = 0  # Spans whose call was recorded, or is told by another span.

    def add(self, span: OtlpSpan) -> None:
        """Raises DamagedSpanError."""
        if not is_model_call(span):
            return
        # Two servers that export to each other would otherwise pass one call back and forth for ever.
        if span.text("forkmind.reconstructed") == SOURCE_NAME or self._is_recorded(span):
            self._inner_calls.add(span, None)
            self.repeats += 1
            return
        call = call_of(span)
        if call is None:
            self._empty_spans.append(_EmptySpan((span.trace_id, span.parent_id), span.text("gen_ai.response.id")))
            return
        self._inner_calls.add(span, call)
        self._by_run[_run_id(span)].append(_HeldCall((span.trace_id, span.id), _run_name(span), call))
        self.held_bytes += len(dumps([call.request, call.response]))

    def take_runs(self) -> list[SourceRun]:
        """Hand over what is held. The oldest run is first, since a later one may continue its conversation."""
        self.without_content += self._count_lost_calls()
        runs = {}
        for run_id, held in self._by_run.items():
            innermost = [entry for entry in held if not self._inner_calls.is_traced_inside(entry)]
            self.repeats += len(held) - len(innermost)
            if innermost:
                runs[run_id] = sorted(innermost, key=_start_us)
        self._by_run.clear()
        self._empty_spans.clear()
        self._inner_calls.forget_oldest()
        self.held_bytes = 0
        return [
            SourceRun(id=run_id, name=held[0].run_name, calls=[entry.call for entry in held], may_be_late=True)
            for run_id, held in sorted(runs.items(), key=lambda run: _start_us(run[1][0]))
        ]

    def _count_lost_calls(self) -> int:
        """Anthropic's SDK makes a span without content, inside or beside the one that an instrumentation makes."""
        entries = [entry for held in self._by_run.values() for entry in held]
        spans = {entry.span for entry in entries}
        response_ids = {entry.call.response.get("id") for entry in entries}
        return sum(empty.parent not in spans and empty.response_id not in response_ids for empty in self._empty_spans)


def _output_tokens(call: SourceCall | None) -> int | None:
    return call.dialect.reader.reply(call.response).usage.output if call else None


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
