"""Stores the model calls among the spans that an exporter sends, as reconstructed runs."""

import logging
from collections.abc import Callable
from typing import NamedTuple

from forkmind.reconstruct.otel.gathering import HOW_TO_CAPTURE_CONTENT, SOURCE_NAME, Gatherer, InnerCalls
from forkmind.reconstruct.otel.spans import DamagedSpanError, OtlpSpan, spans_in
from forkmind.reconstruct.storing import is_recorded, store_run
from forkmind.settings import Settings
from forkmind.store.database import Database
from forkmind.wire.jsontext import Json

log = logging.getLogger("forkmind")


class Rejection(NamedTuple):
    """How many spans of model calls could not be stored, and why."""

    spans: int
    reason: str


class Collector:
    """Takes one export at a time. It logs the first span that it rejects, and again whenever their number doubles."""

    def __init__(self, settings: Settings, database: Database) -> None:
        self._settings = settings
        self._database = database
        self._inner_calls = InnerCalls()
        self._rejected = 0
        self._logged = 0

    def collect(self, export: Json, was_proxied: Callable[[OtlpSpan], bool], author: str | None = None) -> Rejection:
        """Store an export that is in OTLP's JSON form. `was_proxied` tells the calls that went through this server."""
        gatherer = Gatherer(
            lambda span: was_proxied(span) or is_recorded(self._database, span.text("forkmind.attempt.id")),
            self._inner_calls,
        )
        damage = []
        for span in spans_in(export):
            try:
                gatherer.add(span)
            except DamagedSpanError as error:
                damage.append(f"Span {span.id or '?'} was skipped: {error}.")
        for run in gatherer.take_runs():
            store_run(self._database, SOURCE_NAME, run, self._settings.prices, author=author)

        reasons = damage[:1]
        if gatherer.without_content:
            reasons.append(f"Spans without their messages are not stored. {HOW_TO_CAPTURE_CONTENT}.")
        rejection = Rejection(len(damage) + gatherer.without_content, " ".join(reasons))
        self._log(rejection)
        return rejection

    def _log(self, rejection: Rejection) -> None:
        """Many exporters do not show what a receiver answers."""
        self._rejected += rejection.spans
        if rejection.spans and self._rejected >= 2 * self._logged:
            self._logged = self._rejected
            log.warning("Spans of model calls that were left out so far: %d. %s", self._rejected, rejection.reason)
