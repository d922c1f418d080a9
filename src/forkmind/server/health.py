"""GET /health: whether calls are being recorded."""

from fastapi import FastAPI, Request, Response

from forkmind._version import __version__
from forkmind.capture.proxy.token_auth import TokenAuth
from forkmind.capture.recorder.sender import Sender
from forkmind.history.files.spool import spooled
from forkmind.history.models import Model
from forkmind.providers.registry import Registry
from forkmind.server.route_support import Schemas, json_response, user_of
from forkmind.store.database import Database


class StoreHealth(Model, frozen=True, kw_only=True):
    """How well the store keeps up.

    `waiting` records are spooled or in memory; `lost` calls were relayed and could not be kept.
    """

    ok: bool
    error: str | None
    waiting: int
    lost: int


class Health(Model, frozen=True, kw_only=True):
    """The server's state. `ok` is false while recording is impaired. Calls are relayed either way."""

    ok: bool
    providers: list[str]
    version: str
    store: StoreHealth


def add_health_route(
    app: FastAPI, schemas: Schemas, database: Database, registry: Registry, sender: Sender, auth: TokenAuth
) -> None:
    @app.head("/health", include_in_schema=False)
    @app.get("/health", **schemas.of(Health))
    def get_health(request: Request) -> Response:
        """Whether calls are being recorded."""
        recorder_health = sender.recorder.health
        ok = recorder_health.problem is None and not recorder_health.lost
        waiting = recorder_health.in_memory
        if not sender.recorder.disk_hangs:  # Listing the spool would hang too.
            waiting += len(spooled(database))

        # This route needs no token, so a caller who may not read is told no name or path.
        error = None
        providers = []
        user = user_of(request)
        if (user and user.may_act_as("viewer")) or not auth.required:
            error = recorder_health.problem
            if error is None and recorder_health.lost:
                error = f"A call is not recorded: {recorder_health.last_loss}"
            providers = [provider.name for provider in registry.providers if sender.client.allows(provider)]

        store = StoreHealth(ok=ok, error=error, waiting=waiting, lost=recorder_health.lost)
        return json_response(Health(ok=ok, providers=providers, version=__version__, store=store))
