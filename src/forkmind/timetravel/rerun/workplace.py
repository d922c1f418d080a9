"""Where a rerun's program and its check run: in the real folder or in a copy, and with their output shown or kept."""

import logging
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from forkmind.capture.launch.companions import Companion, Launch
from forkmind.capture.launch.embedded_proxy import EmbeddedProxy
from forkmind.capture.launch.process import run_process, shell_code
from forkmind.capture.launch.workspace_companion import WorkspaceCompanion, workspace_companions
from forkmind.history.models import Model
from forkmind.history.workspace.reading import read_workspace
from forkmind.timetravel.rerun.control import RerunControl
from forkmind.timetravel.rerun.moved_answers import AnswerMover
from forkmind.timetravel.rerun.plan import RerunPlan
from forkmind.timetravel.restore.copies import Invocation, WorkspaceCopy, workspace_copy
from forkmind.timetravel.restore.sources import find_sources, store_serves

log = logging.getLogger("forkmind")

_STDERR = 2
_KEPT_OUTPUT_BYTES = 4000


class RerunCheck(Model, frozen=True):
    """How the command went that judges a rerun."""

    command: str
    passed: bool
    exit_code: int


@dataclass(frozen=True, kw_only=True)
class Workplace(Companion):
    """The place of one execution. As a companion, it moves the program there."""

    plan: RerunPlan
    copy: WorkspaceCopy | None
    output_file: IO[bytes] | None  # Takes the output of a quiet rerun.

    @property
    def cwd(self) -> Path:
        """The working folder, as the program sees it."""
        return self.copy.cwd if self.copy else self.plan.cwd

    @property
    def store_seen_at(self) -> Path | None:
        """The store's folder as the program sees it, if that is not its own path."""
        return self.copy.store_seen_at if self.copy else None

    def answer_mover(self) -> AnswerMover | None:
        """What points served answers at the copy, if they need that."""
        if self.copy and self.copy.moved_from:
            return AnswerMover(self.copy.moved_from, self.copy.seen_at)
        return None

    def around(self, launch: Launch, proxy: EmbeddedProxy) -> AbstractContextManager[None]:
        invocation = self._invocation(launch.command, launch.env)
        launch.command = invocation.command
        launch.env = invocation.env
        launch.cwd = invocation.cwd
        if self.output_file:
            launch.stdout = launch.stderr = self.output_file.fileno()
        return nullcontext()

    def snapshot_companions(self) -> list[Companion]:
        """What records the rerun's own changes to files, if the run's were recorded."""
        settings = self.plan.settings
        database = self.plan.database
        with database.read() as connection:
            recorded = read_workspace(connection, self.plan.recorded.id)
        if recorded is None:
            return []
        if self.copy:
            return [WorkspaceCompanion(settings, database, self.copy.path, stored_as=self.copy.seen_at)]
        is_still_there = store_serves(settings, Path(self.plan.recorded.cwd)) and Path(recorded.root).is_dir()
        is_users_folder = is_still_there and not self.plan.recorded.received
        return workspace_companions(settings, database, self.cwd, Path(recorded.root) if is_users_folder else None)

    def run_check(self, command: str, control: RerunControl) -> RerunCheck:
        """Run a shell command where the program ran. What it prints is no result, so it goes to stderr."""
        env = self.plan.check_env
        shell = [env.get("COMSPEC", "cmd.exe"), "/c"] if sys.platform == "win32" else ["/bin/sh", "-c"]
        invocation = self._invocation([*shell, command], dict(env))
        output = self.output_file.fileno() if self.output_file else _STDERR
        started: list[int] = []
        with control.watching(lambda: started[0] if started else None):
            status = run_process(
                invocation.command,
                invocation.env,
                invocation.cwd,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                on_start=started.append,
            )
        return RerunCheck(command=command, passed=status == 0, exit_code=shell_code(status))

    def last_output(self) -> str | None:
        """The end of what a quiet rerun's program and check have printed."""
        if not self.output_file:
            return None
        size = self.output_file.seek(0, os.SEEK_END)
        self.output_file.seek(max(0, size - _KEPT_OUTPUT_BYTES))
        return self.output_file.read().decode(errors="replace")

    def _invocation(self, command: list[str], env: dict[str, str]) -> Invocation:
        if self.copy:
            return self.copy.invocation(command, env)
        return Invocation(command=command, env=env, cwd=self.plan.cwd)


@contextmanager
def prepare_workplace(plan: RerunPlan) -> Iterator[Workplace]:
    """Make the copy that the options ask for, if any. It lasts for the block."""
    options = plan.options
    with ExitStack() as made:
        copy = None
        if options.needs_copy:
            sources = find_sources(
                plan.settings,
                plan.database,
                plan.recorded,
                plan.cwd,
                restore=options.restore,
                named=options.workspace,
                is_new_command=plan.is_new_command,
            )
            has_handles = plan.recorded.offload is not None  # The command in a handle reads the store.
            copy = made.enter_context(
                workspace_copy(
                    plan.settings, plan.database, sources, keep=options.keep_workspace, show_store=has_handles
                )
            )
        if copy and not options.quiet:
            for note in copy.notes:
                log.warning("%s", note)
        output_file = made.enter_context(tempfile.TemporaryFile()) if options.quiet else None
        yield Workplace(plan=plan, copy=copy, output_file=output_file)
