"""What the fork server imports, so that the commands forked from it need not. See `forked.py`."""

import gc
import importlib
import pkgutil

import forkmind
from forkmind.server.openapi import application

_LIBRARIES = (
    "alembic.command",
    "anyio._backends._asyncio",
    "genai_prices.data",
    "psycopg",
    "sqlalchemy.dialects.postgresql",
    "uvicorn",
    "uvloop",
)
# The first runs the command as it is imported. The others need Alembic's context or load the MCP library.
_SKIPPED = ("forkmind.__main__", "forkmind.store.migrations.", "forkmind.mcp.")

gc.disable()
for _name in ("tests.support.forked", *_LIBRARIES):
    importlib.import_module(_name)
for _module in pkgutil.walk_packages(forkmind.__path__, "forkmind."):
    if not _module.name.startswith(_SKIPPED):
        importlib.import_module(_module.name)
application()  # The first API that a process builds takes twice as long, since it fills the libraries' caches.
gc.freeze()  # A collection in a fork would copy every page that it visits.
gc.enable()
