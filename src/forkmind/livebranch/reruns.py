"""A fan-out for programs in any language: reruns at once, each with its hint and its own copy of the workspace."""

import asyncio
import subprocess
from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from pathlib import Path

from forkmind.capture.launch.embedded_proxy import embedded_proxy
from forkmind.capture.launch.runs import Program, prepare_program
from forkmind.errors import InputError
from forkmind.history.read.runs import steps_of
from forkmind.livebranch.agent.launch import command_line
from forkmind.livebranch.agent.link import LINK, RUN
from forkmind.livebranch.members import Agent, Snapshot
from forkmind.livebranch.models import FanOut
from forkmind.livebranch.process_tree import check_hints
from forkmind.livebranch.running import require_fork, workspace_at
from forkmind.livebranch.supervisor import Supervisor
from forkmind.settings import Settings
from forkmind.store.database import Database
from forkmind.timetravel.edit.edits import Edit
from forkmind.timetravel.rerun.rerun import RerunOptions, RerunPlan, plan_rerun


async def _run_child(supervisor: Supervisor, child: Agent, edit: Edit, rerun: RerunPlan, program: Program) -> None:
    family, cwd, workspace = supervisor.family, rerun.cwd, child.snapshot and child.snapshot.workspace
    child.run.rerun_of, child.run.branch_of, child.run.command = rerun.recorded.id, None, program.run.command
    order = await family.order_for(child)
    copied = workspace and not order["overlay"] and cwd.resolve().is_relative_to(workspace.path)
    own = (
        child.folder / "copy" / workspace.path.name / cwd.resolve().relative_to(workspace.path)
        if workspace and copied
        else cwd
    )
    hooks = await asyncio.to_thread(rerun.hooks_for, edit, own)
    child.play_back(hooks)
    url = order["url"]
    env = program.environment(url) | {LINK: str(family.link), RUN: child.run.id}
    with (child.folder / "log").open("ab") as log:
        process = await asyncio.create_subprocess_exec(
            *command_line("new", order, *program.command(url)),
            cwd=cwd,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    family.end(child, await process.wait() or int(bool(hooks.refused)))


async def _fan_out(supervisor: Supervisor, edits: dict[str, Edit], rerun: RerunPlan, program: Program) -> Snapshot:
    family = supervisor.family
    snapshot = await family.take(supervisor.source, None, [])
    children = family.enrol(snapshot, {name: edit.hint for name, edit in edits.items()})
    await asyncio.gather(*(_run_child(supervisor, child, edits[child.name], rerun, program) for child in children))
    return snapshot


def fan_out(
    settings: Settings,
    database: Database,
    run: str,
    command: Sequence[str],
    cwd: Path,
    options: RerunOptions,
    edits: Sequence[Edit],
    workspace: Path | None,
) -> FanOut:
    """The recorded run is the control. The workspace is copied as it is now."""
    require_fork()
    names = [
        "".join(one if one.isalnum() else "-" for one in (edit.name or "").replace(", ", "-")).strip("-")[:60]
        for edit in edits
    ]
    named = {name or str(number): edit for number, (name, edit) in enumerate(zip(names, edits, strict=True), 1)}
    if len(named) < len(edits):
        raise InputError("Two hints have one name. Give each its own, as in --hint a=… --hint b=….")
    check_hints(dict.fromkeys(named), [])
    rerun = plan_rerun(settings, database, run, command, cwd, replace(options, edit=edits[0]))
    program, recorded = prepare_program(settings, rerun.command, rerun.cwd, rerun.redirection, None), rerun.recorded
    control = Agent(
        copy(recorded),
        recorded.name or recorded.id,
        database,
        Path("/nonexistent"),
        workspace=workspace_at(workspace) if workspace else None,
    )
    control.state, control.steps = "failed" if recorded.exit_code else "finished", (rerun.live_from or 1) - 1
    control.ended.set()
    with database.read() as connection:
        control.last_node = next(
            (node.id for node, _ in steps_of(connection, recorded.id)[: control.steps][::-1]), None
        )
    supervisor = Supervisor(settings, control)
    with embedded_proxy(settings, database, None, rerun.redirection.overrides) as proxy, supervisor.attending(proxy):
        return supervisor.run(supervisor.family.save(supervisor.run(_fan_out(supervisor, named, rerun, program))))
