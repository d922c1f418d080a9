"""Sending stored attempts to an OTLP receiver as spans, a batch at a time.

A cursor is the row number of the last attempt that was dealt with. No transaction is open while a receiver is waited
for.
"""

import logging
from collections.abc import Sequence
from http import HTTPStatus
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

_BATCH_ATTEMPTS = 200
_BATCH_BYTES = 4 << 20


class Exporter:
    """Sends spans to one endpoint, and counts those that it accepted and rejected.

    `source` names where the endpoint came from, for errors. With `content`, spans include the messages.
    """

    def __init__(self, settings: Settings, database: Database, endpoint: str, source: str, *, content: bool) -> None:
        self._receiver = Receiver(settings, endpoint, source)
        self._resource = resource_of(settings.env)
        self._database = database
        self._content = content
        self.url = self._receiver.url
        self.sent = 0
        self.rejected = 0

    def send_all(self, cursor: int, wanted: Filter) -> int:
        """Send every wanted attempt after the cursor, and return the next cursor."""
        while True:
            next_cursor = self.send_batch(cursor, wanted)
            if next_cursor == cursor:
                return cursor
            cursor = next_cursor

    def send_batch(self, cursor: int, wanted: Filter) -> int:
        """Send one batch, and return the next cursor, which is the same one when nothing is new."""
        batch, next_cursor = self._read_batch(cursor, wanted)
        if batch:
            self._deliver([span_of(stored, self._resource, content=self._content) for stored in batch])
        return next_cursor

    def _read_batch(self, cursor: int, wanted: Filter) -> tuple[list[StoredAttempt], int]:
        batch = []
        batch_bytes = 0
        documents = DocumentReader()
        with self._database.read() as connection:
            attempts, next_cursor = attempts_after(connection, cursor, wanted, _BATCH_ATTEMPTS)
            node_seqs = {attempt.node_seq for attempt in attempts}
            root_seqs = {attempt.root_seq for attempt in attempts}
            nodes = graph.nodes_at(connection, node_seqs | root_seqs)
            for attempt in attempts:
                node = nodes.get(attempt.node_seq)
                if node is None:  # It was removed just now.
                    continue
                root = nodes.get(attempt.root_seq, node)
                request = documents.read(connection, node.layout)
                batch.append(StoredAttempt(attempt=attempt, node=node, root=root, request=request))
                batch_bytes += len(request) + len(attempt.body)
                if batch_bytes > _BATCH_BYTES:
                    return batch, attempt.seq
        return batch, next_cursor

    def _deliver(self, spans: Sequence["ReadableSpan"]) -> None:
        """Post the spans. If the receiver finds them too large, post each half by itself."""
        try:
            rejected, reason = self._receiver.post(spans)
        except ReceiverError as error:
            if error.status != HTTPStatus.REQUEST_ENTITY_TOO_LARGE:
                raise
            if len(spans) > 1:
                half = len(spans) // 2
                self._deliver(spans[:half])
                self._deliver(spans[half:])
                return
            attributes = spans[0].attributes or {}
            rejected = 1
            reason = f"node {attributes['forkmind.node.id']!s} is too large for it"
        self.sent += len(spans) - rejected
        self.rejected += rejected
        if rejected:
            log.warning("%s rejected %d of %d spans: %s", self.url, rejected, len(spans), reason or "it gave no reason")
