"""A rerun: a program executed again, with its real tools, against a run's recorded answers."""

import signal
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from forkmind.capture.call import Call
from forkmind.capture.hooks import Hook
from forkmind.capture.launch.companions import Companion
from forkmind.capture.launch.runs import record_program
from forkmind.history.records import GivenMasks, RunRecord
from forkmind.settings import Settings
from forkmind.store.database import Database
from forkmind.timetravel.rerun.confirmation import confirm_command
from forkmind.timetravel.rerun.control import ControlledRerun, RerunControl
from forkmind.timetravel.rerun.execution import Execution, prepare_execution
from forkmind.timetravel.rerun.input_choice import choose_input, recorded_input
from forkmind.timetravel.rerun.options import RerunOptions
from forkmind.timetravel.rerun.plan import RerunPlan, plan_rerun
from forkmind.timetravel.rerun.result import Rerun, result_of
from forkmind.timetravel.rerun.workplace import RerunCheck, Workplace, prepare_workplace

_ENDED_BY_CTRL_C = 128 + signal.SIGINT


class _ProbeMarker(Hook):
    """Marks each call as a probe of an attempt."""

    def __init__(self, attempt_id: str) -> None:
        self._attempt_id = attempt_id

    async def before_send(self, call: Call) -> None:
        call.labels.probe = self._attempt_id


def rerun(
    settings: Settings,
    database: Database,
    run: str,
    command: Sequence[str],
    cwd: Path,
    options: RerunOptions,
    *,
    control: RerunControl | None = None,
    stdin: Companion | None = None,
) -> Rerun:
    """Execute a program against the answers of the run `run`, record that as a new run, and check it.

    Quiet reruns in copies can run at once, each on a thread. They may share a `control`, and a `stdin` to feed them.
    """
    control = control or RerunControl(max_calls=options.max_calls, max_cost=options.max_cost)
    controlled = ControlledRerun(control)
    plan = plan_rerun(settings, database, run, command, cwd, options)
    if options.quiet:
        plan.redirection.notes.clear()
    with prepare_workplace(plan) as place:
        execution = prepare_execution(
            plan, options.edit, place.cwd, store_seen_at=place.store_seen_at, mover=place.answer_mover()
        )
        new_run = _record(plan, execution, place, controlled, stdin or _input_for(plan))
        if new_run.received and not new_run.probe:  # The user gave its command, or has confirmed it.
            confirm_command(settings, database, new_run.id)
        result = result_of(plan, execution, new_run)
        was_interrupted = control.interrupted.is_set() or result.exit_code == _ENDED_BY_CTRL_C
        if controlled.refusal or was_interrupted:
            result = _cut_short(result, controlled.refusal)
        elif options.check:
            result = _with_check(result, place.run_check(options.check, control), control)
        return replace(
            result,
            workspace=str(place.copy.path) if place.copy and options.keep_workspace else None,
            notes=place.copy.notes if place.copy else [],
            output=place.last_output(),
        )


def _input_for(plan: RerunPlan) -> Companion:
    if plan.options.quiet:
        return recorded_input(plan.database, plan.recorded)
    return choose_input(plan.database, plan.recorded)


def _record(
    plan: RerunPlan, execution: Execution, place: Workplace, controlled: ControlledRerun, stdin: Companion
) -> RunRecord:
    hooks = execution.hooks.in_order
    hooks.insert(hooks.index(execution.hooks.editor), controlled)
    if plan.options.probe:
        hooks.insert(0, _ProbeMarker(plan.options.probe))
    given = plan.options.masks
    return record_program(
        plan.settings,
        plan.database,
        plan.command,
        place.cwd,
        plan.redirection,
        name=plan.options.name,
        hooks=hooks,
        companions=[place, *place.snapshot_companions(), stdin, *execution.companions, controlled],
        stdout_to_stderr=plan.options.stdout_to_stderr,
        rerun_of=plan.recorded,
        given_masks=GivenMasks(text=list(given.text), fields=list(given.fields))
        if given.text or given.fields
        else None,
        is_mounted=bool(place.copy and place.copy.view),
        is_probe=bool(plan.options.probe),
    )


def _cut_short(result: Rerun, reason: str | None = None) -> Rerun:
    return replace(result, ok=False, cut_short=True, failure=reason or "It was interrupted.")


def _with_check(result: Rerun, check: RerunCheck, control: RerunControl) -> Rerun:
    if check.passed:
        return replace(result, check=check)
    if control.interrupted.is_set() or check.exit_code == _ENDED_BY_CTRL_C:
        return _cut_short(result)
    return replace(result, check=check, ok=False, failure=result.failure or f"Its check exited with {check.exit_code}.")
