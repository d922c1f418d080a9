"""Exporting new attempts while a server runs. Nothing is loaded unless an endpoint is named."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from forkmind.errors import InputError
from forkmind.settings import Settings
from forkmind.store.database import Database

if TYPE_CHECKING:
    from forkmind.telemetry.exporter import Exporter

ENDPOINT = "FORKMIND_OTLP_ENDPOINT"
CONTENT = "FORKMIND_OTLP_CONTENT"


def configured_exporter(settings: Settings, database: Database) -> "Exporter | None":
    """Return the exporter that the environment asks for, if any, and refuse a bad setting.

    It starts no thread and opens no connection.
    """
    if not settings.env.get(ENDPOINT):
        return None
    from forkmind.telemetry.exporter import Exporter

    content = settings.env.get(CONTENT, "").strip().lower()
    if content not in ("", "0", "false", "1", "true"):
        raise InputError(f"{CONTENT} is {content!r}. Set it to 1 to export messages, or to 0.")
    return Exporter(settings, database, settings.env[ENDPOINT], ENDPOINT, content=content in ("1", "true"))


@contextmanager
def exporting(settings: Settings, database: Database) -> Iterator[None]:
    """Export new attempts while the block runs. It starts a thread, so enter it after any fork."""
    exporter = configured_exporter(settings, database)
    if exporter is None:
        yield
        return
    from forkmind.telemetry.follower import Follower

    follower = Follower(database, exporter)
    follower.start()
    try:
        yield
    finally:
        follower.stop()
