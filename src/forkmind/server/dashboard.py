"""The dashboard's page, and the private routes under /api/ui/ that only it uses."""

from collections.abc import Callable
from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.responses import FileResponse, RedirectResponse, StreamingResponse
from fastapi.staticfiles import StaticFiles
from starlette.types import Scope

from forkmind.access.roles import Role
from forkmind.capture.proxy.token_auth import BY_BASE_URL, sign_in_url
from forkmind.history.models import Model, Page, Run
from forkmind.history.read import conversations, stats
from forkmind.history.read.conversations import Conversation, Tree
from forkmind.history.read.surroundings import Surroundings, surroundings_of
from forkmind.server.history import WhereQuery
from forkmind.server.pulse import Pulse, pulse_events
from forkmind.server.route_support import Schemas, json_response, user_of
from forkmind.store.database import Database
from forkmind.timetravel.compare.inspection import Inspection, as_curl, inspect

_STATIC = Path(__file__).with_name("static")
# The paths of the dashboard's screens. Each is answered with the one page, whose script then draws that screen.
_PAGES = (
    "/",
    "/runs",
    "/runs/{run}",
    "/node/{ref}",
    "/tests",
    "/capsules",
    "/capsules/{id}",
    "/compare",
    "/spaces",
    "/spaces/{name}",
    "/sessions/{name}",
    "/live",
)
# Images in recorded text may be inline, but are never fetched from anywhere.
_POLICY = "default-src 'self'; img-src 'self' data:; object-src 'none'; base-uri 'none'; frame-ancestors 'none'"
_PAGE_HEADERS = {"content-security-policy": _POLICY, "referrer-policy": "no-referrer", "cache-control": "no-cache"}
_ROWS_PER_PAGE = 30


class DemoStatus(Model, frozen=True):
    """Whether this server is the demo.

    In the demo, the store is temporary and the project is untouched. `ollama_model` is one that answered.
    """

    demo: bool = False
    live_forking: bool = True
    ollama_model: str | None = None


class CurrentUser(Model, frozen=True):
    """Whose token a request has. The server's own has no name."""

    name: str | None
    role: Role


class _Assets(StaticFiles):
    """The page's scripts and styles.

    Their names have no hash, so a browser must ask each time, or it could mix the scripts of two releases.
    """

    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers["cache-control"] = "no-cache"
        return response


def _own_url(request: Request) -> str:
    """This server's URL, as the browser reached it."""
    scheme = "https" if request.headers.get("x-forwarded-proto") == "https" else "http"
    return f"{scheme}://{request.url.netloc}"


def add_dashboard_routes(
    app: FastAPI, schemas: Schemas, database: Database, is_stopping: Callable[[], bool], demo: DemoStatus
) -> None:
    @app.get("/api/demo-status", **schemas.of(DemoStatus))
    def get_demo_status() -> Response:
        """Whether this is `forkmind demo`."""
        return json_response(demo)

    @app.get("/api/ui/pulse", **schemas.of(Pulse, media_type="text/event-stream"))
    def get_pulse() -> Response:
        return StreamingResponse(pulse_events(database, is_stopping), media_type="text/event-stream")

    @app.get("/api/ui/conversations", **schemas.of(Page[Conversation]))
    def list_conversations(where: WhereQuery, q: str = "", cursor: str | None = None) -> Response:
        return json_response(conversations.list_conversations(database, where, q, _ROWS_PER_PAGE, cursor))

    @app.get("/api/ui/runs", **schemas.of(Page[Run]))
    def filter_runs(where: WhereQuery, q: str = "", cursor: str | None = None) -> Response:
        return json_response(conversations.filter_runs(database, where, q, _ROWS_PER_PAGE, cursor))

    @app.get("/api/ui/names", **schemas.of(dict[str, list[str]]))
    def list_names() -> Response:
        return json_response(conversations.names_to_filter_by(database))

    @app.get("/api/ui/authors", **schemas.of(list[str]))
    def list_authors() -> Response:
        return json_response(stats.authors(database))

    @app.get("/api/ui/user", **schemas.of(CurrentUser | None))
    async def get_current_user(request: Request) -> Response:
        user = user_of(request)
        return json_response(CurrentUser(name=user.name, role=user.role) if user else None)

    @app.get("/api/ui/tree/{ref}", **schemas.of(Tree))
    def get_tree(ref: str) -> Response:
        return json_response(conversations.tree_of(database, ref))

    @app.get("/api/ui/surroundings/{ref}", **schemas.of(Surroundings))
    def get_surroundings(ref: str) -> Response:
        return json_response(surroundings_of(database, ref))

    @app.get("/api/ui/inspection/{ref}", **schemas.of(Inspection))
    def get_inspection(ref: str) -> Response:
        return json_response(inspect(database, ref))

    @app.get("/api/ui/curl/{ref}", **schemas.of(str))
    def get_curl(ref: str, request: Request) -> Response:
        return json_response(as_curl(database, ref, _own_url(request), needs_token=app.state.shared))

    def page(request: Request) -> Response:
        if request.scope.get(BY_BASE_URL):  # Its scripts would be asked for without the token.
            path = request.scope["raw_path"].decode("latin-1")
            return RedirectResponse(sign_in_url(path, request.url.query), 303)
        return FileResponse(_STATIC / "index.html", headers=_PAGE_HEADERS)

    for path in _PAGES:
        app.add_api_route(path, page, include_in_schema=False)
    app.mount("/assets", _Assets(directory=_STATIC / "assets", check_dir=False))
