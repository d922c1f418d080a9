"""A rerun: a program executed again, with its real tools, against a run's recorded answers."""

import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from forkmind.capture.launch.commandline import mask_command, unmask_command
from forkmind.capture.launch.environment import Redirection, plan_redirection
from forkmind.capture.launch.runs import record_program
from forkmind.errors import InputError
from forkmind.history.clock import now_us
from forkmind.history.models import Model
from forkmind.history.read.runs import find_run
from forkmind.history.records import AttemptMeta, RunRecord, decode_record
from forkmind.providers.keys import Keys, key_for
from forkmind.settings import Settings, find_store
from forkmind.store import graph
from forkmind.store.database import Database
from forkmind.store.rows import AttemptRow
from forkmind.timetravel.edit.edits import Edit, check_edit, history_paths
from forkmind.timetravel.matching import Masks, Matcher, RunEnvironment
from forkmind.timetravel.rerun.cassette import Cassette, Miss, takes_of_run
from forkmind.timetravel.rerun.live_editor import LiveEditor
from forkmind.timetravel.rerun.playback import Playback


class Rerun(Model, frozen=True):
    """`run` is the new run. `cost_saved` is null when no served step had a known price."""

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


@dataclass(frozen=True)
class RerunOptions:
    offline: bool = False
    live_from: int | None = None
    edit: Edit = field(default_factory=Edit)
    masks: Masks = field(default_factory=Masks)
    name: str | None = None
    key: str | None = field(default=None, repr=False)
    stdout_to_stderr: bool = False


def _live_from(options: RerunOptions, steps: int) -> int | None:
    edit, given = check_edit(options.edit), options.live_from
    if (
        history_paths(edit)
        or edit.request is not None
        or edit.message is not None
        or edit.messages
        or edit.results
        or edit.dialect
    ):
        raise InputError(
            "A rerun's messages and dialect are the program's. Use `forkmind fork` or `replay` to edit them."
        )
    edited = replace(edit, name=None) != Edit()
    if options.offline and (edited or given is not None):
        raise InputError("--offline calls no provider, so it goes with neither --live-from nor an edit. Drop one.")
    if given is not None and not 1 <= given <= steps + 1:
        raise InputError(f"The run has {steps} steps, so --live-from takes 1 to {steps + 1}.")
    return 1 if edited and given is None else given


@dataclass(frozen=True, kw_only=True)
class RerunHooks:
    """The two hooks of one execution: what the playback does not answer goes on to the editor."""

    playback: Playback
    editor: LiveEditor

    @property
    def refused(self) -> int:
        return self.playback.refused + self.editor.refused


@dataclass(frozen=True)
class RerunPlan:
    recorded: RunRecord
    command: Sequence[str]
    cwd: Path
    redirection: Redirection
    live_from: int | None
    hooks_for: Callable[[Edit, Path], RerunHooks]  # For one execution, given its edit and its working directory.


def plan_rerun(
    settings: Settings, database: Database, run: str, command: Sequence[str], cwd: Path, options: RerunOptions
) -> RerunPlan:
    """Without a command, the recorded one runs where it ran before, or in `cwd` if that folder is gone."""
    with database.read() as connection:
        recorded = find_run(connection, run)
    if not command:
        command = unmask_command(recorded.command, settings.env, need_keys=not options.offline)
        same_project = Path(recorded.cwd).is_dir() and _store_serves(settings, Path(recorded.cwd))
        cwd = Path(recorded.cwd) if same_project else cwd
    masks = Masks([*settings.rerun_ignore, *options.masks.text], [*settings.rerun_ignore_fields, *options.masks.fields])
    takes = takes_of_run(database, recorded.id)
    live_from = _live_from(options, len(takes))

    def hooks_for(edit: Edit, folder: Path) -> RerunHooks:
        cassette = Cassette(takes, Matcher(masks, [RunEnvironment.of(recorded), RunEnvironment(str(folder), now_us())]))
        playback = Playback(cassette, offline=options.offline, live_from=live_from)
        return RerunHooks(playback=playback, editor=LiveEditor(database, edit, unedited=playback.missed_calls))

    route = (options.edit.provider, options.edit.upstream)
    if options.offline:
        plan = plan_redirection(settings, cwd, None, None, offline=True)
    else:
        plan = plan_redirection(
            settings, cwd, *(route if any(route) else (recorded.provider, recorded.upstream)), command=command
        )
    if options.key:
        plan.give_key(options.key)
    elif plan.chosen and options.edit.upstream:
        plan.give_key(key_for(plan.chosen, Keys(), settings, named_by_edit=True))
    shown = " ".join(shlex.join(mask_command(command, settings.secrets)).split())
    plan.notes.append(f"Running `{shown[:200]}` again. Its tools are real, so their side effects happen again.")
    return RerunPlan(recorded, command, cwd, plan, live_from, hooks_for)


def rerun(
    settings: Settings, database: Database, run: str, command: Sequence[str], cwd: Path, options: RerunOptions
) -> Rerun:
    plan = plan_rerun(settings, database, run, command, cwd, options)
    recorded, hooks = plan.recorded, plan.hooks_for(options.edit, plan.cwd)
    made = record_program(
        settings,
        database,
        plan.command,
        plan.cwd,
        plan.redirection,
        name=options.name,
        hooks=[hooks.playback, hooks.editor],
        stdout_to_stderr=options.stdout_to_stderr,
        rerun_of=recorded.id,
    )

    with database.read() as connection:
        served = [graph.attempt_with_id(connection, take.meta.id) for take in hooks.playback.served]
    saved = [_first_sending(database, attempt) for attempt in served if attempt]
    costs = [row.cost for row in saved if row.cost is not None]
    return Rerun(
        run=made.id,
        rerun_of=recorded.id,
        ok=not made.exit_code and not hooks.refused,
        exit_code=made.exit_code or 0,
        served=len(hooks.playback.served),
        live=hooks.editor.sent,
        refused=hooks.refused,
        unused=hooks.playback.cassette.unused,
        input_tokens_saved=sum(row.input_tokens or 0 for row in saved),
        output_tokens_saved=sum(row.output_tokens or 0 for row in saved),
        cost_saved=sum(costs) if costs else None,
        misses=hooks.playback.misses,
    )


def _store_serves(settings: Settings, folder: Path) -> bool:
    """False for a copy of the project, whose runs still name the original's folder."""
    return find_store(folder, settings.env).resolve() == settings.store_dir.resolve()


def _first_sending(database: Database, attempt: AttemptRow) -> AttemptRow:
    """The attempt that paid for an answer that may since have been served many times."""
    while source := decode_record(attempt.sending, AttemptMeta).served_from:
        with database.read() as connection:
            earlier = graph.attempt_with_id(connection, source)
        if earlier is None or earlier.started_us >= attempt.started_us:
            break
        attempt = earlier
    return attempt
