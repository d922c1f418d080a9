"""A rerun: a program executed again, with its real tools, against a run's recorded answers."""

import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from forkmind.capture.launch.environment import Redirection, plan_redirection
from forkmind.capture.launch.runs import record_program
from forkmind.errors import ForkMindError, InputError
from forkmind.history.clock import now_us
from forkmind.history.models import Model
from forkmind.history.read.runs import find_run
from forkmind.history.records import AttemptMeta, RunRecord, decode_record
from forkmind.masking.commands import mask_command, unmask_command
from forkmind.providers.keys import Keys, key_for
from forkmind.settings import Settings, find_store
from forkmind.store import graph
from forkmind.store.database import Database
from forkmind.store.rows import AttemptRow
from forkmind.timetravel.edit.edits import Edit, check_edit, has_changes, history_paths
from forkmind.timetravel.matching import Masks, Matcher, RunEnvironment
from forkmind.timetravel.rerun.cassette import Cassette, Miss, recorded_calls_of
from forkmind.timetravel.rerun.live_editor import LiveEditor
from forkmind.timetravel.rerun.playback import Playback


class Rerun(Model, frozen=True):
    """How a rerun went. `run` is the new run, and `failure` says why it is not `ok`.

    `cost_saved` is null when no served step had a known price.
    """

    run: str
    rerun_of: str
    ok: bool
    exit_code: int
    served: int
    live: int
    refused: int
    unused: int
    input_tokens_saved: int
    output_tokens_saved: int
    cost_saved: float | None
    misses: list[Miss]
    failure: str | None = None


@dataclass(frozen=True, kw_only=True)
class RerunOptions:
    """What the user asks of a rerun."""

    offline: bool = False
    live_from: int | None = None
    edit: Edit = field(default_factory=Edit)
    masks: Masks = field(default_factory=Masks)
    name: str | None = None
    key: str | None = field(default=None, repr=False)
    stdout_to_stderr: bool = False


@dataclass(frozen=True, kw_only=True)
class RerunHooks:
    """The two hooks of one execution: what the playback does not answer goes on to the editor."""

    playback: Playback
    editor: LiveEditor

    @property
    def refused(self) -> int:
        return self.playback.refused + self.editor.refused


@dataclass(frozen=True, kw_only=True)
class RerunPlan:
    """A rerun whose options are checked, ready to be executed once or several times."""

    recorded: RunRecord
    command: Sequence[str]
    cwd: Path
    redirection: Redirection
    live_from: int | None
    hooks_for: Callable[[Edit, Path], RerunHooks]  # For one execution, given its edit and its working directory.


def rerun(
    settings: Settings, database: Database, run: str, command: Sequence[str], cwd: Path, options: RerunOptions
) -> Rerun:
    """Execute a program against the answers of the run `run`, and record that as a new run."""
    plan = plan_rerun(settings, database, run, command, cwd, options)
    hooks = plan.hooks_for(options.edit, plan.cwd)
    new_run = record_program(
        settings,
        database,
        plan.command,
        plan.cwd,
        plan.redirection,
        name=options.name,
        hooks=[hooks.playback, hooks.editor],
        stdout_to_stderr=options.stdout_to_stderr,
        rerun_of=plan.recorded.id,
    )

    with database.read() as connection:
        served = [graph.attempt_with_id(connection, recorded.meta.id) for recorded in hooks.playback.served]
    paid_attempts = [_attempt_that_paid(database, attempt) for attempt in served if attempt]
    costs = [attempt.cost for attempt in paid_attempts if attempt.cost is not None]
    has_unpriced = any(attempt.cost is None and attempt.state != "error" for attempt in paid_attempts)
    failure = _failure(hooks, new_run.exit_code or 0, offline=options.offline)
    return Rerun(
        run=new_run.id,
        rerun_of=plan.recorded.id,
        ok=failure is None,
        exit_code=new_run.exit_code or 0,
        served=len(hooks.playback.served),
        live=hooks.editor.sent,
        refused=hooks.refused,
        unused=hooks.playback.cassette.unused,
        input_tokens_saved=sum(attempt.input_tokens or 0 for attempt in paid_attempts),
        output_tokens_saved=sum(attempt.output_tokens or 0 for attempt in paid_attempts),
        cost_saved=sum(costs) if costs and not has_unpriced else None,
        misses=hooks.playback.misses,
        failure=failure,
    )


def _failure(hooks: RerunHooks, exit_code: int, *, offline: bool) -> str | None:
    """Why a rerun failed. A program may catch a refusal, or ask nothing, and still exit with 0."""
    if hooks.playback.first_refusal:
        return f"A request was refused: {hooks.playback.first_refusal}"
    if hooks.refused:
        return "A request could not be edited, so it was not sent. The error that it got says why."
    if exit_code:
        return f"The program exited with {exit_code}."
    if offline and not hooks.playback.served:
        return (
            "The program asked for none of the recorded answers, so nothing was checked. "
            "Check the command, and that its client takes its base URL from the environment."
        )
    return None


def plan_rerun(
    settings: Settings, database: Database, run: str, command: Sequence[str], cwd: Path, options: RerunOptions
) -> RerunPlan:
    """Check the options, and decide what runs where.

    Without a command, the recorded one runs where it ran before, or in `cwd` if that folder is gone.
    """
    with database.read() as connection:
        recorded = find_run(connection, run)
    if not command:
        command = unmask_command(recorded.command, settings.env, need_keys=not options.offline)
        recorded_cwd = Path(recorded.cwd)
        if recorded_cwd.is_dir() and _store_serves(settings, recorded_cwd):
            cwd = recorded_cwd
    masks = Masks(
        text=[*settings.rerun_ignore, *options.masks.text],
        fields=[*settings.rerun_ignore_fields, *options.masks.fields],
    )
    recorded_calls = recorded_calls_of(database, recorded.id)
    _check_rerun_edit(options.edit)
    live_from = _first_live_step(options, len(recorded_calls))
    Matcher(masks, [])  # A bad mask is reported as bad input, whatever the run holds.
    if options.offline and not any(call.has_answer for call in recorded_calls):
        raise ForkMindError(
            f"Run {recorded.name or recorded.id} has no recorded call to answer from, so the program was not started. "
            "If its client bypassed ForkMind, it would reach its provider again. "
            "Have the client take its base URL from the environment, and record it again."
        )

    def hooks_for(edit: Edit, folder: Path) -> RerunHooks:
        environments = [RunEnvironment.of(recorded), RunEnvironment(str(folder), now_us())]
        cassette = Cassette(recorded_calls, Matcher(masks, environments))
        playback = Playback(cassette, offline=options.offline, live_from=live_from)
        return RerunHooks(playback=playback, editor=LiveEditor(database, edit, unedited=playback.missed_calls))

    redirection = _redirection_for(settings, recorded, command, cwd, options)
    masked_command = shlex.join(mask_command(command, settings.secrets))
    on_one_line = " ".join(masked_command.split())
    redirection.notes.append(
        f"Running `{on_one_line[:200]}` again. Its tools are real, so their side effects happen again."
    )
    return RerunPlan(
        recorded=recorded, command=command, cwd=cwd, redirection=redirection, live_from=live_from, hooks_for=hooks_for
    )


def _check_rerun_edit(edit: Edit) -> None:
    """Refuse the changes that only a fork or a replay can make."""
    check_edit(edit)
    replaces_text = edit.request is not None or edit.message is not None or edit.messages or edit.results
    if history_paths(edit) or replaces_text or edit.dialect:
        raise InputError(
            "A rerun's messages and dialect are the program's. Use `forkmind fork` or `replay` to edit them."
        )


def _first_live_step(options: RerunOptions, steps: int) -> int | None:
    """The step from which calls go upstream, whatever is recorded. An edit applies from step 1 unless told."""
    is_edited = has_changes(options.edit)
    if options.offline and (is_edited or options.live_from is not None):
        raise InputError(
            "An offline rerun calls no provider, so it can neither go live from a step nor take an edit. Drop one.",
            options=("offline", "live_from"),
        )
    if options.live_from is None:
        return 1 if is_edited else None
    if not 1 <= options.live_from <= steps + 1:
        raise InputError(
            f"The run has {steps} steps, so it can go live from step 1 to {steps + 1}.", options=("live_from",)
        )
    return options.live_from


def _redirection_for(
    settings: Settings, recorded: RunRecord, command: Sequence[str], cwd: Path, options: RerunOptions
) -> Redirection:
    """Where the program's live calls go, and with which key: as the edit says, or else as the recorded run's did."""
    edit = options.edit
    if options.offline:
        redirection = plan_redirection(settings, cwd, None, None, offline=True)
    elif edit.provider or edit.upstream:
        redirection = plan_redirection(settings, cwd, edit.provider, edit.upstream, command=command)
    else:
        redirection = plan_redirection(settings, cwd, recorded.provider, recorded.upstream, command=command)
    if options.key:
        redirection.give_key(options.key)
    elif redirection.chosen and edit.upstream:
        redirection.give_key(key_for(redirection.chosen, Keys(), settings, named_by_edit=True))
    return redirection


def _store_serves(settings: Settings, folder: Path) -> bool:
    """Whether the folder uses this store. A copy of a project has runs that still name the original's folder."""
    return find_store(folder, settings.env).resolve() == settings.store_dir.resolve()


def _attempt_that_paid(database: Database, attempt: AttemptRow) -> AttemptRow:
    """The attempt that paid for an answer that may since have been served many times."""
    while source := decode_record(attempt.sending, AttemptMeta).served_from:
        with database.read() as connection:
            earlier = graph.attempt_with_id(connection, source)
        if earlier is None or earlier.started_us >= attempt.started_us:
            break
        attempt = earlier
    return attempt
