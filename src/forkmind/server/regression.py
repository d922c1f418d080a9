"""The routes that pin, list, remove, run and accept tests.

Cases are under `/api/regressions`, and trajectories under `/api/trajectories`. `/api/ui/tests` is the dashboard's.
"""

import asyncio

from fastapi import FastAPI, Request, Response

from forkmind.capture.recorder.sender import Sender
from forkmind.history.models import Strict
from forkmind.regression.accept import accept_trial
from forkmind.regression.assertions import Assertions, RouteAssertions
from forkmind.regression.board import Board, BoardSection
from forkmind.regression.case_files import CaseFolder, Pins
from forkmind.regression.code_checks import refuse_code
from forkmind.regression.model import Pin
from forkmind.regression.options import RunOptions
from forkmind.regression.pin import PathStep, pin_case, pin_trajectory, preview_path, starting_point
from forkmind.regression.results import Kind, Report
from forkmind.regression.running import run_tests
from forkmind.server.cancelling import while_token_lasts
from forkmind.server.dispatching import dispatcher_of
from forkmind.server.route_support import Schemas, json_response, judge_key_of, read_body
from forkmind.server.run_pinning import add_run_pinning_routes
from forkmind.settings import Settings
from forkmind.store.database import Database
from forkmind.wire.jsontext import Json


class CaseRequest(Strict, frozen=True):
    """A node to pin as a case, and what its answer must satisfy."""

    ref: str
    name: str
    assertions: Assertions | None = None
    system_file: str | None = None
    tools: list[Json] | None = None
    model: str | None = None


class TrajectoryRequest(Strict, frozen=True):
    """A path to pin as a trajectory. The path runs from `start`, or else from the root, to `ref`."""

    ref: str
    name: str
    assertions: RouteAssertions | None = None
    start: str | None = None
    system_file: str | None = None
    tools: list[Json] | None = None
    model: str | None = None


class AcceptRequest(Strict, frozen=True):
    """A test, and the `acceptRef` of the trial that becomes its baseline."""

    name: str
    ref: str


def _refuse_new_code(settings: Settings, body: CaseRequest | TrajectoryRequest) -> None:
    """A test that is pinned again may keep its own code."""
    if body.assertions and body.assertions.code:
        earlier: Assertions | RouteAssertions
        if isinstance(body, CaseRequest):
            earlier, _ = starting_point(settings, body.name, Assertions())
        else:
            earlier, _ = starting_point(settings, body.name, RouteAssertions())
        refuse_code(body.assertions, earlier.code)


def add_regression_routes(
    app: FastAPI, schemas: Schemas, settings: Settings, database: Database, sender: Sender
) -> None:
    @app.post("/api/regressions", **schemas.of(Pin, CaseRequest))
    async def add_case(request: Request) -> Response:
        """Pin a node as a case. A name that is in use is updated, and without `assertions` keeps its own."""
        body = await read_body(request, CaseRequest)
        await asyncio.to_thread(_refuse_new_code, settings, body)
        pin = await asyncio.to_thread(
            pin_case,
            settings,
            database,
            body.ref,
            body.name,
            body.assertions,
            body.system_file,
            tools=body.tools,
            model=body.model,
        )
        return json_response(pin)

    @app.post("/api/trajectories", **schemas.of(Pin, TrajectoryRequest))
    async def add_trajectory(request: Request) -> Response:
        """Pin a path as a trajectory. A name that is in use is updated, and without `assertions` keeps its own."""
        body = await read_body(request, TrajectoryRequest)
        await asyncio.to_thread(_refuse_new_code, settings, body)
        pin = await asyncio.to_thread(
            pin_trajectory,
            settings,
            database,
            body.ref,
            body.name,
            body.assertions,
            body.start,
            body.system_file,
            tools=body.tools,
            model=body.model,
        )
        return json_response(pin)

    def add_routes_for(kind: Kind, plural: str) -> None:
        """Add the routes that both kinds of test have."""
        folder = CaseFolder(settings.store_dir, kind)

        @app.get(f"/api/{plural}", name=f"list_{plural}", **schemas.of(Pins))
        def list_pinned() -> Response:
            """What is pinned, by name, and the files that cannot be read."""
            return json_response(folder.summaries())

        @app.delete(f"/api/{plural}/{{name:path}}", name=f"remove_{kind}", **schemas.of(Pin))
        def remove_pinned(name: str) -> Response:
            """Delete its file."""
            return json_response(folder.remove(name))

        @app.post(f"/api/{plural}/run", name=f"run_{plural}", **schemas.of(Report, RunOptions))
        async def run_pinned(request: Request) -> Response:
            """Run them. A failed test makes `ok` false. `x-forkmind-judge-key` holds a key for the judge."""
            dispatcher = dispatcher_of(request, settings, database, sender)
            options = await read_body(request, RunOptions)
            running = run_tests(dispatcher, kind, options, judge_key_of(request))
            return json_response(await while_token_lasts(request, running))

        @app.post(f"/api/{plural}/accept", name=f"accept_{kind}", **schemas.of(Pin, AcceptRequest))
        async def accept_pinned(request: Request) -> Response:
            """Make a trial the baseline. Nothing is sent, and the assertions stay."""
            body = await read_body(request, AcceptRequest)
            return json_response(await asyncio.to_thread(accept_trial, settings, database, kind, body.name, body.ref))

    add_routes_for("case", "regressions")
    add_routes_for("trajectory", "trajectories")
    add_run_pinning_routes(app, schemas, settings, database)
    _add_dashboard_routes(app, schemas, settings, database, sender)


def _add_dashboard_routes(
    app: FastAPI, schemas: Schemas, settings: Settings, database: Database, sender: Sender
) -> None:
    board = Board(settings.store_dir)

    @app.get("/api/ui/tests", **schemas.of(list[BoardSection]))
    async def show_tests() -> Response:
        """What is pinned, with each test's verdict."""
        return json_response(await board.sections())

    @app.post("/api/ui/tests/run/{kind}", **schemas.of(list[BoardSection], RunOptions))
    async def run_shown_tests(kind: Kind, request: Request) -> Response:
        """Run tests, and answer when they are over. They go on if the page hangs up."""
        dispatcher = dispatcher_of(request, settings, database, sender)
        options = await read_body(request, RunOptions)
        await while_token_lasts(request, board.run(dispatcher, kind, options, judge_key_of(request)))
        return json_response(await board.sections())

    @app.post("/api/ui/tests/cancel", **schemas.of(list[BoardSection]))
    async def cancel_shown_tests() -> Response:
        """Stop the tests that are running."""
        await board.cancel()
        return json_response(await board.sections())

    @app.get("/api/ui/tests/path/{ref}", **schemas.of(list[PathStep]))
    def show_path_to_pin(ref: str) -> Response:
        """The steps of a trajectory that ends in this attempt."""
        return json_response(preview_path(database, ref))
