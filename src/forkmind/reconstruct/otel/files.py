"""Reads files of OTLP JSON: one export, or one a line as a collector writes them."""

from collections.abc import Iterator

from forkmind.reconstruct.otel.gathering import HOW_TO_CAPTURE_CONTENT, SOURCE_NAME, Gatherer, InnerCalls
from forkmind.reconstruct.otel.genai import unknown_operation
from forkmind.reconstruct.otel.spans import DamagedSpanError, is_export, spans_in
from forkmind.reconstruct.source import SourceKind, SourceRun
from forkmind.reconstruct.source_file import SourceFile
from forkmind.wire.jsontext import as_object

_MAX_HELD_BYTES = 32 << 20  # Spans are put in order within this much.


def _read(file: SourceFile) -> Iterator[SourceRun]:
    gatherer = Gatherer(lambda span: file.is_recorded(span.text("forkmind.attempt.id")), InnerCalls())
    for record in file.records():
        if not is_export(record.value):
            file.unknown(next(iter(as_object(record.value)), "not an export"))  # Such as `resourceLogs`.
            continue
        for span in spans_in(record.value):
            if operation := unknown_operation(span):
                file.unknown(f"span of the operation {operation}")
            try:
                gatherer.add(span)
            except DamagedSpanError as error:
                file.damaged(record.line, f"span {span.id or '?'} was skipped: {error}", item=record.item)
        if gatherer.held_bytes > _MAX_HELD_BYTES:
            yield from gatherer.take_runs()
    yield from gatherer.take_runs()
    file.left_out("spans of calls that ForkMind had already, or that another span tells", gatherer.repeats)
    file.left_out("spans of calls without their messages", gatherer.without_content)
    if gatherer.without_content:
        file.advise(f"{HOW_TO_CAPTURE_CONTENT}.")


OTEL = SourceKind(name=SOURCE_NAME, recognises=lambda values: any(map(is_export, values)), read=_read)
