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


def _mind(dialect: Dialect, request: Json, reply_id: str) -> list[Part]:
    return architect.mind(dialect, request, reply_id) or script.mind(dialect, request, reply_id)


async def _ollama_model(settings: Settings) -> str | None:
    client, body = UpstreamClient(settings), b""
    with suppress(UpstreamError, TimeoutError):
        async with asyncio.timeout(_OLLAMA_PATIENCE_S):
            with closing(
                await client.send(Registry(settings).named("ollama"), "GET", "/v1/models", "", [], b"")
            ) as answer:
                while chunk := await answer.read():
                    body += chunk
    await client.close()
    names = (as_text(model.get("id")) for model in as_objects(as_object(loads_or_text(body)).get("data")))
    return next((name for name in names if name and "embed" not in name), None)


def serve_demo(settings: Settings, on_listening: Callable[[str, str], None]) -> None:
    with tempfile.TemporaryDirectory(prefix="forkmind-demo-") as folder:
        env = {**settings.env, "FORKMIND_KEY_DIR": str(Path(folder) / "keys")}
        settings = replace(settings, store_dir=Path(folder) / "store", env=env, mirror_json=False, chat=ChatConfig())
        with closing(Database(settings.store_dir)) as database:
            asyncio.run(record_shop(settings, database))
            asyncio.run(record_history(settings, database))
            pin_tests(settings, database)
            archive_failure(settings, database)
            status = DemoStatus(demo=True, ollama_model=asyncio.run(_ollama_model(settings)))
            models = {"ollama": status.ollama_model} if status.ollama_model else {}
            chat = ChatConfig(provider="mock", background_provider="mock", models=models)
            serve(replace(settings, chat=chat), database, on_listening, status, _mind)
