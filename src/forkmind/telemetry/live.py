"""Exporting new attempts while a server runs. Nothing is loaded unless an endpoint is named."""

from collections.abc import Iterator
from contextlib import contextmanager

from forkmind.errors import InputError
from forkmind.settings import Settings
from forkmind.store.database import Database

ENDPOINT = "FORKMIND_OTLP_ENDPOINT"
CONTENT = "FORKMIND_OTLP_CONTENT"


@contextmanager
def exporting(settings: Settings, database: Database) -> Iterator[None]:
    """Starts a thread, so enter it after any fork."""
    if not settings.env.get(ENDPOINT):
        yield
        return
    from forkmind.telemetry.exporter import Exporter
    from forkmind.telemetry.follower import Follower

    content = settings.env.get(CONTENT, "").strip().lower()
    if content not in ("", "0", "false", "1", "true"):
        raise InputError(f"{CONTENT} is {content!r}. Set it to 1 to export messages, or to 0.")
    exporter = Exporter(settings, database, settings.env[ENDPOINT], ENDPOINT, content=content in ("1", "true"))
    follower = Follower(database, exporter)
    follower.start()
    try:
        yield
    finally:
        follower.stop()
