"""Prometheus counters and histograms of stored attempts, brought up to date when they are asked for."""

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

MAX_PAIRS = 100  # Of provider and model. Clients choose the model's name, so the label sets need a bound.
_MAX_LABEL_CHARACTERS = 100
_OTHER_PAIR = ("other", "other")
_BATCH = 1000
_PATIENCE_S = 3
_BUCKETS_S = (0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 20, 40, 80, 160, 320)


class AttemptMetrics:
    """The metrics of the attempts stored after the cursor `since`.

    Two tallies from one cursor agree, since they count the same attempts in the same order.
    """

    def __init__(self, database: Database, since: int) -> None:
        self._database = database
        self._cursor = since
        self._pairs: set[tuple[str, str]] = set()
        self._lock = threading.Lock()
        self._reader: threading.Thread | None = None
        self._up_to_date = False

        registry = CollectorRegistry()
        labels = ("provider", "model")
        self._registry = registry
        self._attempts = Counter("forkmind_attempts", "Attempts stored.", (*labels, "state"), registry=registry)
        self._tokens = Counter(
            "forkmind_tokens", "Tokens. Input includes cached.", (*labels, "type"), registry=registry
        )
        self._cost = Counter(
            "forkmind_cost_dollars", "Cost of the attempts that have a price.", labels, registry=registry
        )
        self._duration = Histogram(
            "forkmind_attempt_duration_seconds",
            "Time to the reply's end.",
            labels,
            registry=registry,
            buckets=_BUCKETS_S,
        )
        self._first_token = Histogram(
            "forkmind_first_token_seconds",
            "Time to the reply's first token.",
            labels,
            registry=registry,
            buckets=_BUCKETS_S,
        )

    def collect(self) -> tuple[list[Metric], bool]:
        """Return the metrics, and whether the store answers. Stale counts are withheld: they would read as a reset."""
        with self._lock:
            cursor_before = self._cursor
            reader = self._running_reader()
            reader.join(_PATIENCE_S)
            if not self._up_to_date:
                is_making_progress = reader.is_alive() and self._cursor > cursor_before
                return [], is_making_progress
            metrics = list(self._registry.collect())
        for metric in metrics:  # When a process first saw a label set says nothing, and differs between workers.
            metric.samples = [sample for sample in metric.samples if not sample.name.endswith("_created")]
        return metrics, True

    def _running_reader(self) -> threading.Thread:
        """Return the thread that reads the store, started if need be. With it, a slow store cannot hang a scrape."""
        if self._reader is None or not self._reader.is_alive():
            self._up_to_date = False
            self._reader = threading.Thread(target=self._catch_up, name="forkmind-metrics", daemon=True)
            self._reader.start()
        return self._reader

    def _catch_up(self) -> None:
        try:
            while not self._up_to_date:
                with self._database.read() as connection:
                    batch = measured_after(connection, self._cursor, _BATCH)
                for attempt in batch:
                    self._cursor = attempt.seq
                    self._count(attempt)
                self._up_to_date = len(batch) < _BATCH
        except (StoreError, OSError) as error:
            log.debug("The metrics could not be read. %s", error)

    def _count(self, attempt: Measured) -> None:
        """Add one attempt. A negative number counts as zero, since a counter cannot go down."""
        try:
            meta = decode_record(attempt.sending, AttemptMeta)
        except (ValueError, msgspec.ValidationError):
            log.warning("The metrics leave out a damaged attempt. Run `forkmind verify`.")
            return
        provider, model = self._label_pair(meta.provider, attempt.model or "")
        self._attempts.labels(provider, model, attempt.state).inc()
        tokens = {"input": attempt.input_tokens, "output": attempt.output_tokens, "cached": attempt.cached_tokens}
        for kind, number in tokens.items():
            if number is not None:
                self._tokens.labels(provider, model, kind).inc(max(number, 0))
        if attempt.cost is not None:
            self._cost.labels(provider, model).inc(max(attempt.cost, 0))
        if meta.duration_ms is not None:
            self._duration.labels(provider, model).observe(max(meta.duration_ms, 0) / 1000)
        if meta.ttft_ms is not None:
            self._first_token.labels(provider, model).observe(max(meta.ttft_ms, 0) / 1000)

    def _label_pair(self, provider: str, model: str) -> tuple[str, str]:
        """Return the labels to count under. Once there are `MAX_PAIRS`, every new pair counts as "other"."""
        pair = (storable(provider[:_MAX_LABEL_CHARACTERS]), model[:_MAX_LABEL_CHARACTERS])
        if len(self._pairs) < MAX_PAIRS:
            self._pairs.add(pair)
        return pair if pair in self._pairs else _OTHER_PAIR
