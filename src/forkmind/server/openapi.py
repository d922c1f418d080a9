"""Prints the OpenAPI document, from which the dashboard's types are generated."""

import asyncio
import sys
import tempfile
from pathlib import Path

from forkmind.capture.access import Access
from forkmind.capture.exchange import Sender
from forkmind.providers.registry import Registry
from forkmind.server.api import create_api
from forkmind.server.dashboard import DemoStatus
from forkmind.settings import load_settings
from forkmind.store.database import Database
from forkmind.wire.jsontext import dumps, indent


async def _document(folder: Path) -> bytes:
    settings = load_settings(folder, {"HOME": str(folder)}, store_dir=folder)
    sender = Sender(settings, database := Database(folder))
    await sender.close()
    return dumps(
        create_api(
            settings, database, Registry(settings), sender, lambda: True, DemoStatus(), Access("", required=True)
        ).openapi()
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as empty:
        sys.stdout.buffer.write(indent(asyncio.run(_document(Path(empty)))))
