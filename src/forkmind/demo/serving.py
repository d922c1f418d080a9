"""`forkmind demo`: the real server on a temporary store, with a history to explore."""

import asyncio
import tempfile
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

from forkmind.configuration import ChatConfig
from forkmind.demo import architect, script
from forkmind.demo.capsules import archive_failure
from forkmind.demo.history import record_history
from forkmind.demo.pins import pin_tests
from forkmind.demo.prices import EXAMPLE_PRICES
from forkmind.demo.spaces import record_shop
from forkmind.errors import UpstreamError
from forkmind.providers.client import UpstreamClient
from forkmind.providers.registry import Registry
from forkmind.server.dashboard import DemoStatus
from forkmind.server.serve import serve
from forkmind.settings import Settings
from forkmind.store.database import Database
from forkmind.wire.dialect import Dialect
from forkmind.wire.jsontext import Json, as_object, as_objects, as_text, loads_or_text
from forkmind.wire.neutral import Part

_OLLAMA_PATIENCE_S = 0.5


def serve_demo(settings: Settings, on_listening: Callable[[str, str], None]) -> None:
    """Fill a temporary store, and serve it until the server is stopped. The user's store and keys are not touched."""
    with tempfile.TemporaryDirectory(prefix="forkmind-demo-") as folder:
        settings = _temporary_settings(settings, Path(folder))
        with closing(Database(settings.store_dir)) as database:
            asyncio.run(record_shop(settings, database))
            asyncio.run(record_history(settings, database))
            pin_tests(settings, database)
            archive_failure(settings, database)

            ollama_model = asyncio.run(_ollama_model(settings))
            models = {"ollama": ollama_model} if ollama_model else {}
            chat = ChatConfig(provider="mock", background_provider="mock", models=models)
            status = DemoStatus(demo=True, ollama_model=ollama_model)
            serve(replace(settings, chat=chat), database, on_listening, status, _scripted_reply)


def _temporary_settings(settings: Settings, folder: Path) -> Settings:
    env = {**settings.env, "FORKMIND_KEY_DIR": str(folder / "keys")}
    prices = {**settings.prices, **EXAMPLE_PRICES}
    return replace(settings, store_dir=folder / "store", env=env, mirror_json=False, chat=ChatConfig(), prices=prices)


def _scripted_reply(dialect: Dialect, request: Json, reply_id: str) -> list[Part]:
    """Answer for the mock provider, with whichever of the demo's two scripts knows the request."""
    if parts := architect.reply(dialect, request, reply_id):
        return parts
    return script.reply(dialect, request, reply_id)


async def _ollama_model(settings: Settings) -> str | None:
    """Return a chat model of the user's Ollama, if that is running, so that the demo can offer a real one."""
    listing = as_object(loads_or_text(await _ollama_models_body(settings)))
    for model in as_objects(listing.get("data")):
        name = as_text(model.get("id"))
        if name and "embed" not in name:
            return name
    return None


async def _ollama_models_body(settings: Settings) -> bytes:
    """Return as much of Ollama's list of models as arrives in time."""
    client = UpstreamClient(settings)
    body = b""
    with suppress(UpstreamError, TimeoutError):
        async with asyncio.timeout(_OLLAMA_PATIENCE_S):
            ollama = Registry(settings).named("ollama")
            answer = await client.send(ollama, "GET", "/v1/models", "", [], b"")
            with closing(answer):
                while chunk := await answer.read():
                    body += chunk
    await client.close()
    return body
