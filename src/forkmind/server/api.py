"""The API application: its routes, its errors and its OpenAPI document."""

from collections.abc import Callable

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from forkmind._version import __version__
from forkmind.capture.proxy.token_auth import ADMITTED, TokenAuth
from forkmind.capture.recorder.sender import Sender
from forkmind.errors import ForkMindError, InputError
from forkmind.history.files.spool import spooled
from forkmind.history.models import Model
from forkmind.providers.registry import Registry
from forkmind.server.capsules import add_capsule_routes
from forkmind.server.checkpoints import add_checkpoint_routes
from forkmind.server.dashboard import DemoStatus, add_dashboard_routes
from forkmind.server.history import add_history_routes
from forkmind.server.live import add_live_routes
from forkmind.server.metrics import add_metrics_route
from forkmind.server.regression import add_regression_routes
from forkmind.server.route_support import Cause, CodedProblem, Problem, Schemas, json_response
from forkmind.server.sessions import add_session_routes
from forkmind.server.signin import add_sign_in_routes
from forkmind.server.timetravel import add_timetravel_routes
from forkmind.settings import Settings
from forkmind.store.database import Database


class StoreHealth(Model, frozen=True):
    """`waiting` records are spooled or in memory; `lost` calls were relayed and could not be kept."""

    ok: bool
    error: str | None
    waiting: int
    lost: int


class Health(Model, frozen=True):
    """`ok` is false while recording is impaired. Calls are relayed either way."""

    ok: bool
    providers: list[str]
    version: str
    store: StoreHealth


def create_api(
    settings: Settings,
    database: Database,
    registry: Registry,
    sender: Sender,
    stopping: Callable[[], bool],
    demo: DemoStatus,
    access: TokenAuth,
    since: int,
) -> FastAPI:
    # FastAPI's documentation pages load scripts from another host, so only the document is served.
    app = FastAPI(
        title="ForkMind",
        version=__version__,
        docs_url=None,
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
    )
    schemas, app.state.shared = Schemas(), access.required

    @app.head("/health", include_in_schema=False)
    @app.get("/health", **schemas.of(Health))
    def get_health(request: Request) -> Response:
        """Whether calls are being recorded."""
        health = sender.recorder.health
        ok = health.problem is None and not health.lost
        known = request.scope.get(ADMITTED) or not access.required  # Strangers learn no name or path.
        store = StoreHealth(
            ok, health.problem if known else None, len(spooled(database)) + health.in_memory, health.lost
        )
        providers = filter(sender.client.allows, registry.providers)
        return json_response(Health(ok, [provider.name for provider in providers if known], __version__, store))

    add_history_routes(app, schemas, database, stopping)
    add_timetravel_routes(app, schemas, settings, database, sender)
    add_regression_routes(app, schemas, settings, database, sender)
    add_capsule_routes(app, schemas, settings, database)
    add_session_routes(app, schemas, settings, database, sender)
    add_checkpoint_routes(app, schemas, settings, database, sender)
    add_live_routes(app, schemas, settings, database)
    add_metrics_route(app, database, sender, since)
    add_sign_in_routes(app, access)
    add_dashboard_routes(app, schemas, database, stopping, demo)

    @app.exception_handler(ForkMindError)
    async def explain(request: Request, error: ForkMindError) -> Response:
        if request.url.path.startswith("/api/context"):
            return json_response(CodedProblem(Cause(error.code, str(error))), error.http_status)
        return json_response(Problem(error.title, str(error)), error.http_status)

    @app.exception_handler(RequestValidationError)
    async def explain_parameters(request: Request, error: RequestValidationError) -> Response:
        faults = "; ".join(f"{fault['loc'][-1]}: {fault['msg']}" for fault in error.errors())
        return await explain(request, InputError(f"{faults}. See /openapi.json for the parameters."))

    @app.exception_handler(HTTPException)
    async def explain_route(request: Request, error: HTTPException) -> Response:
        message = "No such route. Model calls go under /v1, and /openapi.json lists the rest."
        return json_response(Problem(error.detail.lower(), message), error.status_code)

    plain = app.openapi
    app.openapi = lambda: schemas.fill_in(plain())  # type: ignore[method-assign]
    return app
