"""Describes what a run holds beside its steps: its workspace, its piped input and how many other calls it made."""

import os

from forkmind.errors import NotFoundError
from forkmind.history.models import Model, Run
from forkmind.history.read.excerpts import Excerpt, excerpt_of
from forkmind.history.read.other_calls import other_calls_in
from forkmind.history.read.runs import find_run, get_run
from forkmind.history.workspace.reading import RunWorkspace, read_workspace
from forkmind.store.database import Database
from forkmind.store.run_inputs import input_of

_INPUT_CHARACTERS = 2000
_PATHS_PER_STEP = 10


class StepFiles(Model, frozen=True, kw_only=True):
    """How many files a step changed, and the first ten of them. Step 0 is the time before the first call."""

    step: int
    total: int
    paths: list[str]


class RunFiles(Model, frozen=True, kw_only=True):
    """A run's workspace. `commit` and `branch` are those at the start. `complete` says that the end was recorded."""

    root: str
    commit: str | None
    branch: str | None
    commit_at_end: str | None
    complete: bool
    steps: list[StepFiles]


class RunDetails(Model, frozen=True, kw_only=True):
    """A run, with what it holds beside its steps. `workspace` and `input` are null where nothing was recorded.

    `input_over_limit` says that more was piped in than was recorded.
    """

    run: Run
    workspace: RunFiles | None
    input: Excerpt | None
    input_over_limit: bool
    other_call_count: int


def shown_path(path: str) -> str:
    """A path as valid text. A byte that is not UTF-8 is written as in `\\xe9`."""
    return os.fsencode(path).decode(errors="backslashreplace")


def run_details(database: Database, ref: str) -> RunDetails:
    run = get_run(database, ref)
    with database.read() as connection:
        input_info = find_run(connection, run.id).input
        workspace = read_workspace(connection, run.id)
        piped = input_of(connection, run.id)
        other_call_count = len(other_calls_in(connection, run.id))
    return RunDetails(
        run=run,
        workspace=_run_files(workspace) if workspace else None,
        input=None if piped is None else excerpt_of(piped, _INPUT_CHARACTERS),
        input_over_limit=bool(input_info and input_info.cut),
        other_call_count=other_call_count,
    )


def run_input(database: Database, ref: str) -> bytes:
    """All that is recorded of what was piped into a run's program."""
    with database.read() as connection:
        run = find_run(connection, ref)
        piped = input_of(connection, run.id)
    if piped is None:
        raise NotFoundError("input", f"Run {run.id} has no recorded input. Only input from a pipe or a file is kept.")
    return piped


def files_by_step(workspace: RunWorkspace) -> list[StepFiles]:
    """The steps that changed files, in order."""
    steps = []
    for step, changes in workspace.changes_by_step().items():
        paths = [shown_path(change.path) for change in changes if change.status]
        if paths:
            steps.append(StepFiles(step=step, total=len(paths), paths=paths[:_PATHS_PER_STEP]))
    return steps


def _run_files(workspace: RunWorkspace) -> RunFiles:
    at_start = workspace.start.repository
    at_end = workspace.repository_at_end
    return RunFiles(
        root=shown_path(workspace.root),
        commit=workspace.commit,
        branch=at_start.branch if at_start else None,
        commit_at_end=at_end.commit if at_end else None,
        complete=workspace.is_complete,
        steps=files_by_step(workspace),
    )
