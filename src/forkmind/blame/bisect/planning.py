"""Checking a bisect's options, choosing the files that its reruns get, and estimating what it takes."""

import math
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from forkmind.blame.bisect.models import BisectEstimate, BisectOptions
from forkmind.errors import InputError
from forkmind.history.read.runs import find_run, steps_of
from forkmind.history.records import RunRecord
from forkmind.history.workspace.reading import read_workspace
from forkmind.regression.option_ranges import check_ranges
from forkmind.settings import Settings
from forkmind.store.database import Database
from forkmind.store.rows import AttemptRow, NodeRow
from forkmind.timetravel.edit.edits import Edit
from forkmind.timetravel.matching import Masks
from forkmind.timetravel.rerun.options import RerunOptions
from forkmind.timetravel.rerun.plan import plan_rerun, refuse_imported
from forkmind.timetravel.rerun.received_keys import NO_KEY_NOTE
from forkmind.timetravel.rerun.result import attempt_that_paid
from forkmind.timetravel.restore.sources import Restore, find_sources

_RERUNS_BEYOND_HALVING = 8  # The unchanged run, and those that rule out luck and confirm the step.
_TIMEOUT_FACTOR = 5
_LEAST_TIMEOUT_S = 120.0


@dataclass(frozen=True, kw_only=True)
class BisectPlan:
    """A bisect whose options are checked."""

    settings: Settings
    database: Database
    options: BisectOptions
    cwd: Path
    recorded: RunRecord
    steps: list[tuple[NodeRow, AttemptRow]]
    rerun_options: RerunOptions  # Of every probe, but for its first live step.
    notes: list[str]

    @property
    def timeout_s(self) -> float:
        recorded_s = ((self.recorded.ended_us or 0) - self.recorded.started_us) / 1e6
        return self.options.timeout_s or max(_LEAST_TIMEOUT_S, _TIMEOUT_FACTOR * recorded_s)


def plan_bisect(
    settings: Settings, database: Database, run: str, cwd: Path, options: BisectOptions, *, key: str | None = None
) -> BisectPlan:
    """Refuse what cannot work, before any program runs."""
    _check_options(options)
    with database.read() as connection:
        recorded = find_run(connection, run)
        steps = steps_of(connection, recorded.id)
        has_snapshot = read_workspace(connection, recorded.id) is not None
    _check_run(recorded, len(steps), options)

    rerun_options = RerunOptions(
        masks=Masks(text=options.ignore, fields=options.ignore_fields),
        allow_drift=True,
        edit=Edit(provider=options.provider, upstream=options.upstream),
        restore=_restore_for(options, recorded, has_snapshot=has_snapshot),
        in_copy=True,
        workspace=cwd / options.workspace if options.workspace else None,
        check=options.check,
        quiet=True,
        key=key,
        probe=steps[0][1].id,
    )
    rerun_plan = plan_rerun(settings, database, recorded.id, (), cwd, rerun_options)
    sources = find_sources(
        settings,
        database,
        recorded,
        rerun_plan.cwd,
        restore=rerun_options.restore,
        named=rerun_options.workspace,
        is_new_command=False,
    )
    _check_shell_syntax(options.check)
    notes = [NO_KEY_NOTE] if recorded.received and not (key or options.provider or options.upstream) else []
    if not sources.restore:
        notes.append(
            f"Each rerun gets a copy of {sources.root} as it is now. "
            "Files that the run left there can make every rerun fail, so remove them first."
        )
    return BisectPlan(
        settings=settings,
        database=database,
        options=options,
        cwd=cwd,
        recorded=recorded,
        steps=steps,
        rerun_options=rerun_options,
        notes=notes,
    )


def estimate_bisect(plan: BisectPlan) -> BisectEstimate:
    """What the bisect takes without luck, if the bad step is in the middle and fresh answers are like the recorded."""
    steps = len(plan.steps)
    reruns = min(math.ceil(math.log2(steps)) + _RERUNS_BEYOND_HALVING, plan.options.max_reruns)
    live_reruns = reruns - 1
    second_half = [attempt_that_paid(plan.database, attempt) for _, attempt in plan.steps[steps // 2 :]]
    costs = [attempt.cost for attempt in second_half if attempt.cost is not None]
    return BisectEstimate(
        run=plan.recorded.id,
        command=plan.recorded.command,
        steps=steps,
        reruns=reruns,
        calls=live_reruns * len(second_half) + (reruns if plan.options.judge else 0),
        cost=live_reruns * sum(costs) if costs else None,
        notes=plan.notes,
    )


def _check_options(options: BisectOptions) -> None:
    check_ranges(options)
    if options.check and options.judge:
        raise InputError("A check and a judge both say what a good run is. Give one.", options=("check", "judge"))
    if options.judge_model and not options.judge:
        raise InputError("A judge's model needs a rubric to judge by. Give one.", options=("judge",))


def _check_run(recorded: RunRecord, steps: int, options: BisectOptions) -> None:
    refuse_imported(recorded)
    label = recorded.name or recorded.id
    if not recorded.command:
        raise InputError(f"Run {label} has no command to run again. Record its program with `forkmind run`.")
    if not steps:
        raise InputError(
            f"Run {label} made no call to a model, so no step can have spoiled it. "
            "Check that its client takes its base URL from the environment."
        )
    if recorded.exit_code == 0 and not (options.check or options.judge):
        raise InputError(
            f"Run {label} exited with 0, so its exit code shows no failure. Say what a good run is.",
            options=("check", "judge"),
        )


def _restore_for(options: BisectOptions, recorded: RunRecord, *, has_snapshot: bool) -> Restore | None:
    """Today's files without the run's changes, so that a check which was written since is there."""
    if options.restore_all:
        return "all"
    if not has_snapshot or options.workspace:
        return None
    return "all" if recorded.received else "changes"  # Today's files of someone else's run are on their machine.


def _check_shell_syntax(check: str | None) -> None:
    """A check that the shell cannot parse would fail every rerun, and look like a failure that always happens."""
    if check is None or sys.platform == "win32":
        return
    parsed = subprocess.run(["/bin/sh", "-n", "-c", check], capture_output=True, stdin=subprocess.DEVNULL, env={})
    if parsed.returncode:
        complaint = parsed.stderr.decode(errors="replace").strip()
        raise InputError(f"The shell cannot read the check: {complaint}. Correct it.", options=("check",))
