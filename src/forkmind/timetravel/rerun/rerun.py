"""A rerun: a program executed again, with its real tools, against a run's recorded answers."""

from collections.abc import Sequence
from pathlib import Path

from forkmind.capture.launch.runs import record_program
from forkmind.settings import Settings
from forkmind.store.database import Database
from forkmind.timetravel.rerun.execution import prepare_execution
from forkmind.timetravel.rerun.input_choice import choose_input
from forkmind.timetravel.rerun.options import RerunOptions
from forkmind.timetravel.rerun.plan import plan_rerun
from forkmind.timetravel.rerun.result import Rerun, result_of


def rerun(
    settings: Settings, database: Database, run: str, command: Sequence[str], cwd: Path, options: RerunOptions
) -> Rerun:
    """Execute a program against the answers of the run `run`, and record that as a new run."""
    plan = plan_rerun(settings, database, run, command, cwd, options)
    execution = prepare_execution(plan, options.edit, plan.cwd)
    new_run = record_program(
        settings,
        database,
        plan.command,
        plan.cwd,
        plan.redirection,
        name=options.name,
        hooks=execution.hooks.in_order,
        companions=[choose_input(database, plan.recorded), *execution.companions],
        stdout_to_stderr=options.stdout_to_stderr,
        rerun_of=plan.recorded.id,
    )
    return result_of(plan, execution, new_run)
