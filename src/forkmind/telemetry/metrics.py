"""Counters and histograms of the attempts stored after a cursor, brought up to date when they are asked for."""

import logging
import threading

import msgspec
from prometheus_client import CollectorRegistry, Counter, Histogram
from prometheus_client.metrics_core import Metric

from forkmind.errors import StoreError
from forkmind.history.records import AttemptMeta, decode_record
from forkmind.store.database import Database
from forkmind.store.rows import storable
from forkmind.store.telemetry import Measured, measured_after

log = logging.getLogger("forkmind")

MAX_PAIRS = 100  # Clients choose the model's name, so the label sets need a bound.
_MAX_LABEL = 100
_OTHER = ("other", "other")
_BATCH = 1000
_PATIENCE_S = 3
_BUCKETS_S = (0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 20, 40, 80, 160, 320)


class Tally:
    """Two tallies from one cursor agree, since they count the same attempts in the same order."""

    def __init__(self, database: Database, since: int) -> None:
        self._database, self._cursor = database, since
        self._pairs: set[tuple[str, str]] = set()
        self._lock = threading.Lock()
        self._reader: threading.Thread | None = None
        self._current = False
        self._registry = kept = CollectorRegistry()
        by = ("provider", "model")
        self._attempts = Counter("forkmind_attempts", "Attempts stored.", (*by, "state"), registry=kept)
        self._tokens = Counter("forkmind_tokens", "Tokens. Input includes cached.", (*by, "type"), registry=kept)
        self._cost = Counter("forkmind_cost_dollars", "Cost of the attempts that have a price.", by, registry=kept)
        self._duration, self._first_token = (
            Histogram(f"forkmind_{name}_seconds", f"Time to the reply's {end}.", by, registry=kept, buckets=_BUCKETS_S)
            for name, end in (("attempt_duration", "end"), ("first_token", "first token"))
        )

    def collect(self) -> tuple[list[Metric], bool]:
        """The metrics, and whether the store answers. Stale counts are withheld: they would read as a reset."""
        with self._lock:
            before = self._cursor
            if not (self._reader and self._reader.is_alive()):
                self._current = False
                self._reader = threading.Thread(target=self._catch_up, name="forkmind-metrics", daemon=True)
                self._reader.start()
            reader = self._reader
            reader.join(_PATIENCE_S)
            if not self._current:
                return [], reader.is_alive() and self._cursor > before
            metrics = list(self._registry.collect())
        for metric in metrics:  # When a process first saw a label set says nothing, and differs between workers.
            metric.samples = [sample for sample in metric.samples if not sample.name.endswith("_created")]
        return metrics, True

    def _catch_up(self) -> None:
        try:
            while not self._current:
                with self._database.read() as connection:
                    batch = measured_after(connection, self._cursor, _BATCH)
                for attempt in batch:
                    self._cursor = attempt.seq
                    self._count(attempt)
                self._current = len(batch) < _BATCH
        except (StoreError, OSError) as error:
            log.debug("The metrics could not be read. %s", error)

    def _count(self, attempt: Measured) -> None:
        try:
            meta = decode_record(attempt.sending, AttemptMeta)
        except (ValueError, msgspec.ValidationError):
            log.warning("The metrics leave out a damaged attempt. Run `forkmind verify`.")
            return
        pair = (storable(meta.provider[:_MAX_LABEL]), (attempt.model or "")[:_MAX_LABEL])
        if len(self._pairs) < MAX_PAIRS:
            self._pairs.add(pair)
        pair = pair if pair in self._pairs else _OTHER
        self._attempts.labels(*pair, attempt.state).inc()
        tokens = {"input": attempt.input_tokens, "output": attempt.output_tokens, "cached": attempt.cached_tokens}
        for kind, number in tokens.items():
            if number is not None:
                self._tokens.labels(*pair, kind).inc(max(number, 0))
        if attempt.cost is not None:
            self._cost.labels(*pair).inc(max(attempt.cost, 0))
        for histogram, milliseconds in ((self._duration, meta.duration_ms), (self._first_token, meta.ttft_ms)):
            if milliseconds is not None:
                histogram.labels(*pair).observe(max(milliseconds, 0) / 1000)
