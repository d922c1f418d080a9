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
    sender = Sender(settings, database := Database(folder))
    await sender.close()
    return create_api(
        settings, database, Registry(settings), sender, lambda: True, DemoStatus(), TokenAuth("", required=True), 0
    )


def application() -> FastAPI:
    """To describe, and not to serve."""
    with tempfile.TemporaryDirectory() as empty:
        return asyncio.run(_application(Path(empty)))


if __name__ == "__main__":
    sys.stdout.buffer.write(indent(dumps(application().openapi())))
