"""The API application. It gathers every subject's routes, and turns errors into responses."""

from collections.abc import Callable

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from forkmind._version import __version__
from forkmind.capture.proxy.token_auth import TokenAuth
from forkmind.capture.proxy.upload import headers_of_refusal
from forkmind.capture.recorder.sender import Sender
from forkmind.errors import ForkMindError, InputError
from forkmind.providers.registry import Registry
from forkmind.server.blame import add_blame_routes
from forkmind.server.capsules import add_capsule_routes
from forkmind.server.checkpoints import add_checkpoint_routes
from forkmind.server.dashboard import DemoStatus, add_dashboard_routes
from forkmind.server.explain import add_explain_route
from forkmind.server.health import add_health_route
from forkmind.server.history import add_history_routes
from forkmind.server.live import add_live_routes
from forkmind.server.metrics import add_metrics_route
from forkmind.server.regression import add_regression_routes
from forkmind.server.role_check import RoleCheck
from forkmind.server.route_support import Problem, Schemas, json_response, problem_response
from forkmind.server.sessions import add_session_routes
from forkmind.server.shares import add_share_routes
from forkmind.server.signin import add_sign_in_routes
from forkmind.server.suites import add_suite_routes
from forkmind.server.sync import add_sync_routes
from forkmind.server.timetravel import add_timetravel_routes
from forkmind.server.tokens import add_token_routes
from forkmind.server.traces import add_traces_route
from forkmind.server.whole_runs import add_whole_run_routes
from forkmind.settings import Settings
from forkmind.store.database import Database


def create_api(
    *,
    settings: Settings,
    database: Database,
    registry: Registry,
    sender: Sender,
    is_stopping: Callable[[], bool],
    demo: DemoStatus,
    auth: TokenAuth,
    metrics_cursor: int,
) -> FastAPI:
    """Build the application.

    Event streams end once `is_stopping` returns true. Metrics count the attempts after `metrics_cursor`.
    """
    # FastAPI's documentation pages load scripts from another host, so only the document is served.
    app = FastAPI(
        title="ForkMind",
        version=__version__,
        docs_url=None,
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.shared = auth.required  # For `require_token`.
    schemas = Schemas()

    add_health_route(app, schemas, database, registry, sender, auth)
    add_history_routes(app, schemas, database, is_stopping)
    add_whole_run_routes(app, schemas, settings, database)
    add_share_routes(app, schemas, settings, database)
    add_sync_routes(app, schemas, settings, database)
    add_explain_route(app, schemas, settings, database)
    add_timetravel_routes(app, schemas, settings, database, sender)
    add_regression_routes(app, schemas, settings, database, sender)
    add_suite_routes(app, schemas, settings, database, sender, is_stopping)
    add_blame_routes(app, schemas, settings, database, sender, is_stopping)
    add_capsule_routes(app, schemas, settings, database)
    add_session_routes(app, schemas, settings, database, sender)
    add_checkpoint_routes(app, schemas, settings, database, sender)
    add_live_routes(app, schemas, settings, database)
    add_metrics_route(app, database, sender, metrics_cursor)
    add_traces_route(app, settings, database)
    add_token_routes(app, schemas, database, auth)
    add_sign_in_routes(app, auth)
    add_dashboard_routes(app, schemas, database, is_stopping, demo)
    _add_error_handlers(app)
    app.add_middleware(RoleCheck)

    document_without_schemas = app.openapi
    app.openapi = lambda: schemas.fill_in(document_without_schemas())  # type: ignore[method-assign]
    return app


def _add_error_handlers(app: FastAPI) -> None:
    @app.exception_handler(ForkMindError)
    async def explain(request: Request, error: ForkMindError) -> Response:
        response = problem_response(request, error)
        response.headers.update(dict(headers_of_refusal(error)))
        return response

    @app.exception_handler(ClientDisconnect)
    async def drop(request: Request, error: ClientDisconnect) -> Response:
        return Response(status_code=400)  # The client left during its upload, so nobody reads this.

    @app.exception_handler(RequestValidationError)
    async def explain_parameters(request: Request, error: RequestValidationError) -> Response:
        faults = "; ".join(f"{fault['loc'][-1]}: {fault['msg']}" for fault in error.errors())
        return await explain(request, InputError(f"{faults}. See /openapi.json for the parameters."))

    @app.exception_handler(HTTPException)
    async def explain_route(request: Request, error: HTTPException) -> Response:
        message = "No such route. Model calls go under /v1, and /openapi.json lists the rest."
        return json_response(Problem(error.detail.lower(), message), error.status_code)
