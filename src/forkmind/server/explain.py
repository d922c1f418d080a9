"""The route that explains a run. The ref is a query parameter, because a run's name may hold a slash."""

from fastapi import FastAPI, Response

from forkmind.explain.models import Explanation
from forkmind.explain.report import explain
from forkmind.server.route_support import Schemas, json_response
from forkmind.settings import Settings
from forkmind.store.database import Database


def add_explain_route(app: FastAPI, schemas: Schemas, settings: Settings, database: Database) -> None:
    @app.get("/api/explain", **schemas.of(Explanation))
    def get_explanation(ref: str) -> Response:
        """Where the tokens and money of a run or a conversation went, and what was wasted."""
        return json_response(explain(settings, database, ref))
