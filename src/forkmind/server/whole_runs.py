"""The routes that read a whole run: its steps with what came of them, its files, its other calls and its input.

The run is a query parameter, because a run's name may end in anything that a path could.
"""

from fastapi import FastAPI, Response

from forkmind.history.models import Page
from forkmind.history.paging import DEFAULT_LIMIT
from forkmind.history.read.other_call_listing import OtherCall, OtherCallDetails, get_other_call, list_other_calls
from forkmind.history.read.run_details import RunDetails, run_details, run_input
from forkmind.history.read.steps.additions import get_addition
from forkmind.history.read.steps.listing import list_steps
from forkmind.history.read.steps.models import Addition, RunStep
from forkmind.offload.savings import OffloadSavings, offload_savings
from forkmind.server.route_support import Schemas, json_response
from forkmind.settings import Settings
from forkmind.store.database import Database
from forkmind.timetravel.filediff.files import ChangedFiles, FileSelection, Patches, changed_files

_BYTES = "application/octet-stream"
# A browser must save recorded bytes, and never show them as a page of this origin.
_DOWNLOAD_HEADERS = {"content-disposition": 'attachment; filename="input"', "x-content-type-options": "nosniff"}


def add_whole_run_routes(app: FastAPI, schemas: Schemas, settings: Settings, database: Database) -> None:
    @app.get("/api/run-details", **schemas.of(RunDetails))
    def get_run_details(run: str) -> Response:
        """A run with its workspace, its commit and the start of its input."""
        return json_response(run_details(database, run))

    @app.get("/api/offload-savings", **schemas.of(OffloadSavings | None))
    def get_offload_savings(run: str) -> Response:
        """What offloading saved in a run, or null if it shortened no call."""
        return json_response(offload_savings(settings, database, run))

    @app.get("/api/run-steps", **schemas.of(Page[RunStep]))
    def list_run_steps(run: str, limit: int = DEFAULT_LIMIT, cursor: str | None = None) -> Response:
        """A run's steps, oldest first, each with its calls' results, its files and its place among subagents."""
        return json_response(list_steps(database, run, limit, cursor))

    @app.get("/api/added", **schemas.of(Addition))
    def get_added(ref: str) -> Response:
        """What a call added to its conversation, whole: its new inputs and its reply."""
        return json_response(get_addition(database, ref))

    @app.get("/api/run-input", **schemas.of(str, media_type=_BYTES))
    def get_run_input(run: str) -> Response:
        """The bytes that were piped into a run's program."""
        return Response(run_input(database, run), headers=_DOWNLOAD_HEADERS, media_type=_BYTES)

    @app.get("/api/files", **schemas.of(ChangedFiles | None))
    def list_changed_files(
        ref: str,
        against: str | None = None,
        patches: Patches = "short",
        limit: int = DEFAULT_LIMIT,
        cursor: str | None = None,
    ) -> Response:
        """The files that a step or a run changed, or that differ from the run `against`. Null if none are recorded."""
        selection = FileSelection(patches=patches, limit=limit, cursor=cursor)
        return json_response(changed_files(database, ref, selection, against))

    @app.get("/api/other-calls", **schemas.of(Page[OtherCall]))
    def get_other_calls(run: str, limit: int = DEFAULT_LIMIT, cursor: str | None = None) -> Response:
        """A run's calls that are no steps, oldest first."""
        return json_response(list_other_calls(database, run, limit, cursor))

    @app.get("/api/other-calls/{number}", **schemas.of(OtherCallDetails))
    def get_one_other_call(number: int, run: str, full: bool = False) -> Response:
        """One of them, with its request and its response."""
        return json_response(get_other_call(database, run, number, full=full))
