"""Sending the attempts after a cursor, a batch at a time. No transaction is open while a receiver is waited for."""

import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING

from forkmind.errors import InputError
from forkmind.settings import Settings
from forkmind.store import graph
from forkmind.store.blobs import DocumentReader
from forkmind.store.database import Database
from forkmind.store.listing import Filter
from forkmind.store.telemetry import attempts_after

try:
    from forkmind.telemetry.receiver import Receiver, ReceiverError, resource_of
    from forkmind.telemetry.spans import StoredAttempt, span_of
except ImportError as error:
    raise InputError(
        "OTLP export needs OpenTelemetry. Install it with "
        "`pip install opentelemetry-sdk opentelemetry-exporter-otlp-proto-http`."
    ) from error

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import ReadableSpan

log = logging.getLogger("forkmind")

_BATCH = 200
_BATCH_BYTES = 4 << 20


class Exporter:
    """`source` names where the endpoint came from, for errors."""

    def __init__(self, settings: Settings, database: Database, endpoint: str, source: str, *, content: bool) -> None:
        self._receiver, self._resource = Receiver(settings, endpoint, source), resource_of(settings.env)
        self._database, self._content = database, content
        self.url = self._receiver.url
        self.sent = self.rejected = 0

    def send_all(self, cursor: int, wanted: Filter) -> int:
        while (after := self.send_batch(cursor, wanted)) != cursor:
            cursor = after
        return cursor

    def send_batch(self, cursor: int, wanted: Filter) -> int:
        """Returns the next cursor, which is the same one when nothing is new."""
        batch, cursor = self._read(cursor, wanted)
        if batch:
            self._deliver([span_of(stored, self._resource, content=self._content) for stored in batch])
        return cursor

    def _read(self, cursor: int, wanted: Filter) -> tuple[list[StoredAttempt], int]:
        batch, size, documents = [], 0, DocumentReader()
        with self._database.read() as connection:
            attempts, cursor = attempts_after(connection, cursor, wanted, _BATCH)
            nodes = graph.nodes_at(connection, {seq for one in attempts for seq in (one.node_seq, one.root_seq)})
            for attempt in attempts:
                if node := nodes.get(attempt.node_seq):  # Else it was removed just now.
                    request = documents.read(connection, node.layout)
                    batch.append(StoredAttempt(attempt, node, nodes.get(attempt.root_seq, node), request))
                    size += len(request) + len(attempt.body)
                if size > _BATCH_BYTES:
                    return batch, attempt.seq
        return batch, cursor

    def _deliver(self, spans: Sequence["ReadableSpan"]) -> None:
        try:
            rejected, why = self._receiver.post(spans)
        except ReceiverError as error:
            if error.status != 413:
                raise
            if half := len(spans) // 2:
                self._deliver(spans[:half])
                self._deliver(spans[half:])
                return
            rejected, why = 1, f"node {(spans[0].attributes or {})['forkmind.node.id']!s} is too large for it"
        self.sent += len(spans) - rejected
        self.rejected += rejected
        if rejected:
            log.warning("%s rejected %d of %d spans: %s", self.url, rejected, len(spans), why or "it gave no reason")
