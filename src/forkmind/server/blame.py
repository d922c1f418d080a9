"""The routes that estimate and run a blame, read its report, and pin that as a test."""

import asyncio
from collections.abc import Callable
from typing import Annotated

from fastapi import FastAPI, Query, Request, Response
from starlette.background import BackgroundTask

from forkmind.blame.estimate import estimate_blame
from forkmind.blame.investigation import blame
from forkmind.blame.models import BlameEstimate, BlameReport
from forkmind.blame.options import BlameOptions
from forkmind.blame.pinning import pin_blame
from forkmind.blame.reports import get_report, reports_of
from forkmind.capture.recorder.sender import Sender
from forkmind.history.models import Strict
from forkmind.history.paging import DEFAULT_LIMIT, MAX_LIMIT
from forkmind.regression.model import Pin
from forkmind.server.blame_jobs import BlameJob, BlameJobs
from forkmind.server.cancelling import while_connected
from forkmind.server.dispatching import dispatcher_of
from forkmind.server.route_support import Schemas, has_token_ended, json_response, judge_key_of, read_body
from forkmind.settings import Settings
from forkmind.store.database import Database
from forkmind.timetravel.edit.dispatch import Dispatcher


class BlameRequest(Strict, frozen=True):
    """The call to blame, and the options."""

    ref: str
    options: BlameOptions = BlameOptions()


class BlamePinRequest(Strict, frozen=True):
    """The name of the case that a report becomes."""

    name: str


def add_blame_routes(
    app: FastAPI,
    schemas: Schemas,
    settings: Settings,
    database: Database,
    sender: Sender,
    is_stopping: Callable[[], bool],
) -> None:
    jobs = BlameJobs()

    def dispatcher_for(request: Request) -> Dispatcher:
        return dispatcher_of(request, settings, database, sender)

    @app.post("/api/blame/estimate", **schemas.of(BlameEstimate, BlameRequest))
    async def get_blame_estimate(request: Request) -> Response:
        """What a blame is likely to take. Nothing is sent."""
        body = await read_body(request, BlameRequest)
        return json_response(await asyncio.to_thread(estimate_blame, dispatcher_for(request), body.ref, body.options))

    @app.post("/api/blame", **schemas.of(BlameReport, BlameRequest))
    async def blame_node(request: Request) -> Response:
        """Blame a call, and answer with the report. Hanging up cancels. `x-forkmind-judge-key` is the judge's key."""
        body = await read_body(request, BlameRequest)
        judge_key = judge_key_of(request)
        blaming = blame(dispatcher_for(request), body.ref, body.options, judge_key=judge_key)
        return json_response(await while_connected(request, blaming))

    @app.post("/api/blame/jobs", **schemas.of(BlameJob, BlameRequest, status=202))
    async def start_blame_job(request: Request) -> Response:
        """Start a blame, and answer at once. It goes on until it ends or is cancelled."""
        body = await read_body(request, BlameRequest)
        dispatcher = dispatcher_for(request)
        estimate = await asyncio.to_thread(estimate_blame, dispatcher, body.ref, body.options)
        job = jobs.start(dispatcher, estimate, body.options, judge_key_of(request))
        response = json_response(job, 202)
        # A stopping server waits for this.
        response.background = BackgroundTask(jobs.watch, job.id, lambda: is_stopping() or has_token_ended(request))
        return response

    @app.get("/api/blame/jobs", **schemas.of(list[BlameJob]))
    async def list_blame_jobs(running: bool = False) -> Response:
        """This server's jobs, newest first."""
        return json_response([job for job in jobs.newest_first() if job.state == "running" or not running])

    @app.get("/api/blame/jobs/{job_id}", **schemas.of(BlameJob))
    async def get_blame_job(job_id: str) -> Response:
        """A job's progress, and at the end its report."""
        return json_response(jobs.get(job_id))

    @app.post("/api/blame/jobs/{job_id}/cancel", **schemas.of(BlameJob))
    async def cancel_blame_job(job_id: str) -> Response:
        """Stop a job. Its probes are kept for the next blame."""
        return json_response(await jobs.cancel(job_id))

    @app.get("/api/blame/reports", **schemas.of(list[BlameReport]))
    def list_blame_reports(
        ref: str | None = None, limit: Annotated[int, Query(ge=1, le=MAX_LIMIT)] = DEFAULT_LIMIT
    ) -> Response:
        """The stored reports of a node, or of all nodes, newest first."""
        return json_response(reports_of(database, ref, limit))

    @app.get("/api/blame/reports/{report_id}", **schemas.of(BlameReport))
    def get_blame_report(report_id: str) -> Response:
        """One stored report."""
        return json_response(get_report(database, report_id))

    @app.post("/api/blame/reports/{report_id}/pin", **schemas.of(Pin, BlamePinRequest))
    async def pin_blame_report(report_id: str, request: Request) -> Response:
        """Write a case that fails while the report's behaviour lasts."""
        body = await read_body(request, BlamePinRequest)
        report = await asyncio.to_thread(get_report, database, report_id)
        return json_response(await asyncio.to_thread(pin_blame, settings, database, report, body.name))
