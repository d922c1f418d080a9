"""Prints the OpenAPI document, from which the dashboard's types are generated."""

import asyncio
import sys
import tempfile
from pathlib import Path

from fastapi import FastAPI

from forkmind.capture.proxy.token_auth import TokenAuth
from forkmind.capture.recorder.sender import Sender
from forkmind.providers.registry import Registry
from forkmind.server.api import create_api
from forkmind.server.dashboard import DemoStatus
from forkmind.settings import load_settings
from forkmind.store.database import Database
from forkmind.wire.jsontext import dumps, indent


async def _application(folder: Path) -> FastAPI:
    settings = load_settings(folder, {"HOME": str(folder)}, store_dir=folder)
    database = Database(folder)
    sender = Sender(settings, database)
    await sender.close()
    return create_api(
        settings=settings,
        database=database,
        registry=Registry(settings),
        sender=sender,
        is_stopping=lambda: True,
        demo=DemoStatus(),
        auth=TokenAuth("", required=True),
        metrics_cursor=0,
    )


def application() -> FastAPI:
    """Build the API over an empty store. It can be described, but not served."""
    with tempfile.TemporaryDirectory() as folder:
        return asyncio.run(_application(Path(folder)))


if __name__ == "__main__":
    document = application().openapi()
    sys.stdout.buffer.write(indent(dumps(document)))
