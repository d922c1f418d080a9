"""Recording one execution of a program."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from forkmind.capture.hooks import Hook
from forkmind.capture.launch.claude import prepare_claude
from forkmind.capture.launch.codex import codex_flags
from forkmind.capture.launch.commandline import mask_command
from forkmind.capture.launch.embedded_proxy import embedded_proxy, new_run
from forkmind.capture.launch.environment import Redirection
from forkmind.capture.launch.process import CannotRunError, find_program, run_process, shell_code
from forkmind.errors import InputError
from forkmind.history.records import RunRecord
from forkmind.providers.registry import Registry
from forkmind.settings import Settings
from forkmind.store.database import Database

log = logging.getLogger("forkmind")


class Program(NamedTuple):
    run: RunRecord
    plan: Redirection
    command: Callable[[str], list[str]]  # Given the proxy's URL.

    def environment(self, url: str) -> dict[str, str]:
        return self.plan.environment(url) | {"FORKMIND_RUN": self.run.id}


def _tool_in(command: Sequence[str]) -> tuple[int, str]:
    """Where the program's own arguments begin, and its name, also behind npx and its kin."""
    at = 0
    if Path(command[0]).stem in ("npx", "bunx", "pnpx"):
        at = next((at for at, word in enumerate(command) if at and not word.startswith("-")), 0)
    return at + 1, Path(Path(command[at]).name.partition("@")[0]).stem.lower()


def prepare_program(
    settings: Settings, command: Sequence[str], cwd: Path, plan: Redirection, name: str | None
) -> Program:
    if not command:
        raise InputError("There is no command to run. Give one after `--`, as in `forkmind run -- python agent.py`.")
    run = new_run(name, mask_command(command, settings.secrets), str(cwd))
    if plan.chosen:
        by_name = plan.chosen.route == "provider"
        run.provider, run.upstream = (plan.chosen.name, None) if by_name else (None, plan.chosen.upstream)
    find_program(command[0], plan.env, cwd)
    end, tool = _tool_in(command)
    flags = codex_flags(plan, Registry(settings)) if tool == "codex" else lambda url: []
    if tool in ("claude", "claude-code"):
        prepare_claude(plan, cwd)
    for note in plan.notes:
        log.warning("%s", note)
    return Program(run, plan, lambda url: [*command[:end], *flags(url), *command[end:]])


def record_program(
    settings: Settings,
    database: Database,
    command: Sequence[str],
    cwd: Path,
    plan: Redirection,
    *,
    name: str | None = None,
    hooks: Sequence[Hook] = (),
    rerun_of: str | None = None,
    stdout_to_stderr: bool = False,
) -> RunRecord:
    program = prepare_program(settings, command, cwd, plan, name)
    run, run.rerun_of = program.run, rerun_of
    with embedded_proxy(settings, database, run, plan.overrides, hooks) as proxy:
        try:
            run.exit_code = shell_code(
                run_process(program.command(proxy.url), program.environment(proxy.url), cwd, stdout_to_stderr)
            )
        except CannotRunError as error:
            run.exit_code = error.exit_code
            raise
    return run
