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
from forkmind.telemetry.metrics import Tally

_TEXT_FORMAT = "text/plain; version=0.0.4; charset=utf-8"


@dataclass
class _Page:
    metrics: list[Metric]

    def collect(self) -> list[Metric]:
        return self.metrics


def add_metrics_route(app: FastAPI, database: Database, sender: Sender, since: int) -> None:
    """Counting starts after the attempt cursor `since`. Workers that are given the same one agree."""
    tally = Tally(database, since)

    @app.get("/metrics", response_class=PlainTextResponse)
    def get_metrics() -> Response:
        """Attempts, tokens, cost and times since the server started, in Prometheus's text format."""
        (counted, readable), health = tally.collect(), sender.recorder.health
        gauges = (
            ("calls_in_flight", "Calls being answered on this host.", len(calls_in_flight(database.folder))),
            ("spooled_records", "Records that wait for the store.", len(spooled(database)) + health.in_memory),
            ("lost_records", "Calls that this process relayed and could not keep.", health.lost),
            ("store_up", "1 while the store can be read and no write is failing.", readable and not health.problem),
        )
        now = [GaugeMetricFamily(f"forkmind_{name}", about, float(value)) for name, about, value in gauges]
        return Response(generate_latest(_Page([*counted, *now])), media_type=_TEXT_FORMAT)
