"""The routes that run tests on several variants, and read past results. `/api/ui/suite` is the dashboard's."""

import asyncio
from collections.abc import Callable
from pathlib import Path

from fastapi import FastAPI, Request, Response
from msgspec.structs import replace
from starlette.background import BackgroundTask

from forkmind.capture.recorder.sender import Sender
from forkmind.errors import NotFoundError
from forkmind.regression.results import Kind
from forkmind.regression.suites.matrix import estimate_matrix, run_matrix
from forkmind.regression.suites.models import MatrixEstimate, MatrixOptions, MatrixReport, PastResult
from forkmind.regression.suites.opened_cell import OpenedCell, open_cell
from forkmind.regression.suites.past import past_results
from forkmind.regression.suites.saved_tables import saved_table
from forkmind.regression.suites.selection import select_tests, suite_of
from forkmind.server.cancelling import while_connected
from forkmind.server.dispatching import dispatcher_of
from forkmind.server.route_support import Schemas, has_token_ended, json_response, judge_key_of, read_body
from forkmind.server.suite_jobs import SuiteJob, SuiteJobs
from forkmind.settings import Settings
from forkmind.store.database import Database
from forkmind.timetravel.edit.dispatch import Dispatcher


def add_suite_routes(
    app: FastAPI,
    schemas: Schemas,
    settings: Settings,
    database: Database,
    sender: Sender,
    is_stopping: Callable[[], bool],
) -> None:
    store = settings.store_dir
    jobs = SuiteJobs()

    def dispatcher_for(request: Request) -> Dispatcher:
        return dispatcher_of(request, settings, database, sender)

    async def options_for(suite: str, request: Request) -> MatrixOptions:
        options = await read_body(request, MatrixOptions)
        return replace(options, only=await asyncio.to_thread(_patterns_of, store, suite))

    @app.post("/api/tests/estimate", **schemas.of(MatrixEstimate, MatrixOptions))
    async def estimate_test_matrix(request: Request) -> Response:
        """What running these tests on these variants would take. Nothing is sent."""
        options = await read_body(request, MatrixOptions)
        judge_key = judge_key_of(request)
        return json_response(await estimate_matrix(dispatcher_for(request), options, judge_key))

    @app.post("/api/tests/run", **schemas.of(MatrixReport, MatrixOptions))
    async def run_test_matrix(request: Request) -> Response:
        """Run tests on variants. Hanging up cancels. `x-forkmind-judge-key` holds a key for the judge."""
        options = await read_body(request, MatrixOptions)
        running = run_matrix(dispatcher_for(request), options, judge_key_of(request))
        return json_response(await while_connected(request, running))

    @app.get("/api/tests/results", **schemas.of(list[PastResult]))
    def list_past_results(suite: str | None = None) -> Response:
        """How one suite did in its past runs, or how all did, oldest first."""
        return json_response(past_results(store, suite))

    @app.get("/api/tests/results/{run}", **schemas.of(MatrixReport))
    def get_saved_table(run: str) -> Response:
        """A past run's report, without the texts that may quote a prompt or an answer."""
        return json_response(saved_table(store, run).report)

    @app.post("/api/ui/suite/estimate", **schemas.of(MatrixEstimate, MatrixOptions))
    async def estimate_shown_suite(suite: str, request: Request) -> Response:
        """What running a suite would take."""
        options = await options_for(suite, request)
        judge_key = judge_key_of(request)
        return json_response(await estimate_matrix(dispatcher_for(request), options, judge_key))

    @app.post("/api/ui/suite/job", **schemas.of(SuiteJob, MatrixOptions, status=202))
    async def start_suite_job(suite: str, request: Request) -> Response:
        """Start to run a suite, and answer at once."""
        options = await options_for(suite, request)
        jobs.start(suite, dispatcher_for(request), options, judge_key_of(request))
        response = json_response(jobs.latest(suite), 202)
        # A stopping server waits for this.
        response.background = BackgroundTask(jobs.watch, suite, lambda: is_stopping() or has_token_ended(request))
        return response

    @app.get("/api/ui/suite/job", **schemas.of(SuiteJob | None))
    async def show_suite_job(suite: str) -> Response:
        """This server's latest run of a suite, if it has made one."""
        return json_response(jobs.latest(suite))

    @app.post("/api/ui/suite/cancel", **schemas.of(SuiteJob | None))
    async def cancel_suite_job(suite: str) -> Response:
        """Stop a suite's run. Its table has the cells that were decided."""
        await jobs.cancel(suite)
        return json_response(jobs.latest(suite))

    @app.get("/api/ui/suite/table", **schemas.of(MatrixReport))
    async def show_suite_table(run: str) -> Response:
        """A run's report, with its texts while this server still has them."""
        report = jobs.report_of(run)
        if report is None:
            report = (await asyncio.to_thread(saved_table, store, run)).report
        return json_response(report)

    @app.get("/api/ui/suite/cell", **schemas.of(OpenedCell))
    def show_suite_cell(run: str, kind: Kind, name: str, variant: str) -> Response:
        """The answers and the test that a cell points to."""
        return json_response(open_cell(store, database, run, kind=kind, name=name, variant=variant))


def _patterns_of(store: Path, suite: str) -> list[str]:
    """Return what chooses just this suite. The tests that are in none go by their ids, since a name may be a glob."""
    if suite:
        return [f"{suite}/"]
    ids = [entry.id for entry in select_tests(store, [], None).chosen if not suite_of(entry.name)]
    if not ids:
        raise NotFoundError("test", "Every test is in a suite. Choose one of those.")
    return ids
