"""GET /metrics, for Prometheus. It answers whether or not the store does."""

from dataclasses import dataclass

from fastapi import FastAPI, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import generate_latest
from prometheus_client.metrics_core import GaugeMetricFamily, Metric

from forkmind.capture.recorder.in_flight import calls_in_flight
from forkmind.capture.recorder.sender import Sender
from forkmind.history.files.spool import spooled
from forkmind.store.database import Database
from forkmind.telemetry.metrics import AttemptMetrics

_TEXT_FORMAT = "text/plain; version=0.0.4; charset=utf-8"


@dataclass
class _FixedCollector:
    """Metrics that are already gathered, in the form that `generate_latest` takes."""

    metrics: list[Metric]

    def collect(self) -> list[Metric]:
        return self.metrics


def _gauge(name: str, meaning: str, value: float) -> Metric:
    return GaugeMetricFamily(f"forkmind_{name}", meaning, float(value))


def add_metrics_route(app: FastAPI, database: Database, sender: Sender, start_cursor: int) -> None:
    """Add the route. It counts the attempts after `start_cursor`, so workers that are given the same one agree."""
    tally = AttemptMetrics(database, start_cursor)

    @app.get("/metrics", response_class=PlainTextResponse)
    def get_metrics() -> Response:
        """Attempts, tokens, cost and times since the server started, in Prometheus's text format."""
        attempt_metrics, store_is_readable = tally.collect()
        health = sender.recorder.health
        in_flight = len(calls_in_flight(database.folder))
        waiting = len(spooled(database)) + health.in_memory
        store_is_up = store_is_readable and not health.problem
        metrics = [
            *attempt_metrics,
            _gauge("calls_in_flight", "Calls being answered on this host.", in_flight),
            _gauge("spooled_records", "Records that wait for the store.", waiting),
            _gauge("lost_records", "Calls that this process relayed and could not keep.", health.lost),
            _gauge("store_up", "1 while the store can be read and no write is failing.", store_is_up),
        ]
        return Response(generate_latest(_FixedCollector(metrics)), media_type=_TEXT_FORMAT)
