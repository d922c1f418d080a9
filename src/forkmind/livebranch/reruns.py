"""A fan-out without a fork, for programs in any language.

It is several reruns at once, each with its own hint and its own copy of the workspace.
"""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from copy import copy
from dataclasses import dataclass, replace
from pathlib import Path

from forkmind.capture.launch.companions import Companion, Launch, accompanied
from forkmind.capture.launch.embedded_proxy import embedded_proxy
from forkmind.capture.launch.process import shell_code
from forkmind.capture.launch.runs import Program, prepare_program
from forkmind.errors import InputError
from forkmind.history.read.runs import steps_of
from forkmind.livebranch.agent.launch import command_line
from forkmind.livebranch.agent.link import LINK, RUN, Order
from forkmind.livebranch.child_orders import add_children, prepare_order
from forkmind.livebranch.members import Agent, Snapshot
from forkmind.livebranch.models import FanOut
from forkmind.livebranch.names import check_child_names
from forkmind.livebranch.process_tree import ProcessTree
from forkmind.livebranch.running import require_fork, workspace_at
from forkmind.livebranch.supervisor import Supervisor
from forkmind.livebranch.taking_snapshots import add_snapshot
from forkmind.settings import Settings
from forkmind.store.database import Database
from forkmind.timetravel.edit.edits import Edit
from forkmind.timetravel.rerun.execution import prepare_execution
from forkmind.timetravel.rerun.input_choice import choose_input
from forkmind.timetravel.rerun.options import RerunOptions
from forkmind.timetravel.rerun.plan import RerunPlan, plan_rerun
from forkmind.timetravel.rerun.result import Rerun, result_of

OnResult = Callable[[str, Rerun], object]  # Gets a child's name and how its rerun went, once it has ended.


def fan_out(
    settings: Settings,
    database: Database,
    run: str,
    command: Sequence[str],
    cwd: Path,
    options: RerunOptions,
    edits: Sequence[Edit],
    workspace: Path | None,
    *,
    on_result: OnResult,
) -> FanOut:
    """Rerun a program once for each edit. The recorded run is the control. The workspace is copied as it is now."""
    require_fork()
    edits_by_name = _name_edits(edits)
    rerun = plan_rerun(settings, database, run, command, cwd, replace(options, edit=edits[0]))
    program = prepare_program(settings, rerun.command, rerun.cwd, rerun.redirection, None)
    shared_input = choose_input(database, rerun.recorded, shared=True)
    supervisor = Supervisor(settings, _recorded_control(database, rerun, workspace))
    with embedded_proxy(settings, database, None, rerun.redirection.overrides) as proxy, supervisor.serving(proxy):
        children = _Children(
            tree=supervisor.tree, rerun=rerun, program=program, shared_input=shared_input, on_result=on_result
        )
        snapshot = supervisor.run(children.run_all(edits_by_name))
        return supervisor.run(supervisor.tree.save_results(snapshot))


def _name_edits(edits: Sequence[Edit]) -> dict[str, Edit]:
    """Give each edit a name that a child can have. One without a name gets its number."""
    edits_by_name = {}
    for number, edit in enumerate(edits, 1):
        label = (edit.name or "").replace(", ", "-")
        dashed = "".join(character if character.isalnum() else "-" for character in label)
        name = dashed.strip("-")[:60]
        edits_by_name[name or str(number)] = edit
    if len(edits_by_name) < len(edits):
        raise InputError("Two hints have one name. Give each its own, as in a=… and b=….", options=("hint",))
    check_child_names(edits_by_name)
    return edits_by_name


def _recorded_control(database: Database, rerun: RerunPlan, workspace: Path | None) -> Agent:
    """Describe the recorded run as an agent that has ended, and that was branched just before the first live step."""
    recorded = rerun.recorded
    control = Agent(
        run=copy(recorded),
        name=recorded.name or recorded.id,
        database=database,
        folder=Path("/nonexistent"),
        workspace=workspace_at(workspace) if workspace else None,
        state="failed" if recorded.exit_code else "finished",
        steps=(rerun.live_from or 1) - 1,
    )
    control.ended.set()
    with database.read() as connection:
        shared_steps = steps_of(connection, recorded.id)[: control.steps]
    if shared_steps:
        node, _ = shared_steps[-1]
        control.last_node = node.id
    return control


@dataclass(frozen=True, kw_only=True)
class _Children:
    """Runs the children of one fan-out, on the supervisor's event loop."""

    tree: ProcessTree
    rerun: RerunPlan
    program: Program
    shared_input: Companion
    on_result: OnResult

    async def run_all(self, edits: dict[str, Edit]) -> Snapshot:
        snapshot = await add_snapshot(self.tree, self.tree.source, workspace_path=None, databases=[])
        children = add_children(self.tree, snapshot, {name: edit.hint for name, edit in edits.items()})
        await asyncio.gather(*(self._run(child, edits[child.name]) for child in children))
        return snapshot

    async def _run(self, child: Agent, edit: Edit) -> None:
        rerun = self.rerun
        child.run.mark_as_rerun_of(rerun.recorded)
        child.run.branch_of = None
        child.run.offload = rerun.recorded.offload
        child.run.command = self.program.run.command
        order = await prepare_order(self.tree, child)
        execution = await asyncio.to_thread(prepare_execution, rerun, edit, _working_folder(child, order, rerun.cwd))
        child.play_back(execution.hooks)
        env = self.program.environment(order["url"]) | {LINK: str(self.tree.link), RUN: child.run.id}
        command = command_line("new", order, *self.program.command(order["url"]))
        launch = Launch(run=child.run, command=command, env=env, cwd=rerun.cwd)
        status = await _execute(child, launch, [self.shared_input, *execution.companions])
        ended_run = copy(child.run)
        ended_run.exit_code = shell_code(status)
        result = await asyncio.to_thread(result_of, rerun, execution, ended_run)
        if status == 0 and not result.ok:
            status = 1
        self.tree.mark_ended(child, status)
        self.on_result(child.name, result)


async def _execute(child: Agent, launch: Launch, companions: Sequence[Companion]) -> int:
    """Run a child to its end. Companions wait for this event loop, so other threads enter and leave them."""
    assert child.proxy
    entered = ExitStack()
    await asyncio.to_thread(entered.enter_context, accompanied(launch, child.proxy, companions))
    try:
        with child.log_file.open("ab") as output:
            process = await asyncio.create_subprocess_exec(
                *launch.command,
                cwd=launch.cwd,
                env=launch.env,
                stdin=launch.stdin,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        launch.pid = process.pid
        return await process.wait()
    finally:
        await asyncio.to_thread(entered.close)


def _working_folder(child: Agent, order: Order, cwd: Path) -> Path:
    """Return the folder that a child will run in. It differs from `cwd` only within a plain copy of the workspace."""
    workspace = child.snapshot.workspace if child.snapshot else None
    if workspace is None or order["overlay"] or not cwd.resolve().is_relative_to(workspace.path):
        return cwd
    return child.path_for_copy_of(workspace) / cwd.resolve().relative_to(workspace.path)
