"""The routes that pin a whole run as a suite, and remove a suite."""

import asyncio

from fastapi import FastAPI, Request, Response

from forkmind.history.models import Strict
from forkmind.regression.assertions import Assertions, RouteAssertions
from forkmind.regression.case_files import Pins
from forkmind.regression.code_checks import refuse_code
from forkmind.regression.results import Kind
from forkmind.regression.run_pinning.pinning import PinnedRun, pin_run
from forkmind.regression.run_pinning.suite_files import remove_suite
from forkmind.server.route_support import Schemas, json_response, read_body
from forkmind.settings import Settings
from forkmind.store.database import Database
from forkmind.wire.jsontext import Json


class _RunRequest(Strict, frozen=True, kw_only=True):
    """The fields that both kinds of request have."""

    run: str
    name: str
    system_file: str | None = None
    tools: list[Json] | None = None
    model: str | None = None
    subagents: bool = False


class RunCasesRequest(_RunRequest, frozen=True, kw_only=True):
    """A run whose last answers become the cases of the suite `name`."""

    assertions: Assertions | None = None


class RunTrajectoriesRequest(_RunRequest, frozen=True, kw_only=True):
    """A run whose conversations become the trajectories of the suite `name`."""

    assertions: RouteAssertions | None = None


class SuiteRequest(Strict, frozen=True):
    """A suite, by its name."""

    name: str


def add_run_pinning_routes(app: FastAPI, schemas: Schemas, settings: Settings, database: Database) -> None:
    def add_routes_for(kind: Kind, plural: str, body_type: type[RunCasesRequest | RunTrajectoriesRequest]) -> None:
        @app.post(f"/api/{plural}/pin-run", name=f"pin_run_as_{plural}", **schemas.of(PinnedRun, body_type))
        async def pin(request: Request) -> Response:
            """Pin each conversation of a run. A test that the suite has is updated, and none is deleted."""
            body = await read_body(request, body_type)
            refuse_code(body.assertions)
            pinned = await asyncio.to_thread(
                pin_run,
                settings,
                database,
                kind,
                body.run,
                body.name,
                assertions=body.assertions,
                system_file=body.system_file,
                tools=body.tools,
                model=body.model,
                subagents=body.subagents,
            )
            return json_response(pinned)

        @app.post(f"/api/{plural}/remove-suite", name=f"remove_suite_of_{plural}", **schemas.of(Pins, SuiteRequest))
        async def remove(request: Request) -> Response:
            """Delete the files of a suite's tests of this kind."""
            body = await read_body(request, SuiteRequest)
            return json_response(await asyncio.to_thread(remove_suite, settings.store_dir, kind, body.name))

    add_routes_for("case", "regressions", RunCasesRequest)
    add_routes_for("trajectory", "trajectories", RunTrajectoriesRequest)
