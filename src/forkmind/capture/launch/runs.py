"""Recording one execution of a program."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from forkmind.capture.hooks import Hook
from forkmind.capture.launch.claude import prepare_claude
from forkmind.capture.launch.codex import codex_flags
from forkmind.capture.launch.companions import Companion, Launch, accompanied, hooks_of
from forkmind.capture.launch.embedded_proxy import EmbeddedProxy, embedded_proxy, new_run
from forkmind.capture.launch.environment import Redirection
from forkmind.capture.launch.process import CannotRunError, find_program, run_process, shell_code
from forkmind.errors import InputError
from forkmind.history.records import GivenMasks, RunRecord
from forkmind.masking.commands import mask_command
from forkmind.providers.registry import Registry
from forkmind.settings import Settings
from forkmind.store.database import Database

log = logging.getLogger("forkmind")

_STDERR = 2


class Program(NamedTuple):
    """A program that is ready to start, once its proxy has a URL."""

    run: RunRecord
    plan: Redirection
    command: Callable[[str], list[str]]  # Given the proxy's URL.

    def environment(self, url: str) -> dict[str, str]:
        return self.plan.environment(url) | {"FORKMIND_RUN": self.run.id}


def _program_index(command: Sequence[str]) -> int:
    """Which word names the program. That is the first, unless the first is a launcher such as npx."""
    if Path(command[0]).stem in ("npx", "bunx", "pnpx"):
        for index, word in enumerate(command[1:], start=1):
            if not word.startswith("-"):
                return index
    return 0


def _program_name(word: str) -> str:
    """The name alone, such as `codex` for `@openai/codex@latest`."""
    without_version = Path(word).name.partition("@")[0]
    return Path(without_version).stem.lower()


def prepare_program(
    settings: Settings,
    command: Sequence[str],
    cwd: Path,
    plan: Redirection,
    name: str | None,
    *,
    is_mounted: bool = False,
) -> Program:
    """Check the command, make its run's record, and fit the plan to Codex or Claude Code if it is one of those.

    A program that `is_mounted` has its files in a namespace of its own, so it cannot be looked for from here.
    """
    if not command:
        raise InputError("There is no command to run. Give one after `--`, as in `forkmind run -- python agent.py`.")
    run = new_run(name, mask_command(command, settings.secrets), str(cwd))
    run.redirects_native_clients = plan.redirects_native_clients
    if plan.chosen and plan.chosen.route == "provider":
        run.provider = plan.chosen.name
    elif plan.chosen:
        run.upstream = plan.chosen.upstream
    if not is_mounted:
        find_program(command[0], plan.env, cwd)

    index = _program_index(command)
    program_name = _program_name(command[index])
    flags_for = codex_flags(plan, Registry(settings)) if program_name == "codex" else None
    if program_name in ("claude", "claude-code"):
        prepare_claude(plan, cwd)
    for note in plan.notes:
        log.warning("%s", note)

    def command_for(proxy_url: str) -> list[str]:
        flags = flags_for(proxy_url) if flags_for else []
        return [*command[: index + 1], *flags, *command[index + 1 :]]

    return Program(run=run, plan=plan, command=command_for)


def record_program(
    settings: Settings,
    database: Database,
    command: Sequence[str],
    cwd: Path,
    plan: Redirection,
    *,
    name: str | None = None,
    hooks: Sequence[Hook] = (),
    companions: Sequence[Companion] = (),
    rerun_of: RunRecord | None = None,
    given_masks: GivenMasks | None = None,
    stdout_to_stderr: bool = False,
    is_mounted: bool = False,
    is_probe: bool = False,
) -> RunRecord:
    """Run a program behind a proxy of its own, and return its run once it has ended."""
    program = prepare_program(settings, command, cwd, plan, name, is_mounted=is_mounted)
    run = program.run
    run.probe = is_probe
    run.given_masks = given_masks
    if rerun_of:
        run.mark_as_rerun_of(rerun_of)
    if rerun_of and not plan.chosen:  # It is offline, but a rerun of it must go where the original went.
        run.provider = rerun_of.provider
        run.upstream = rerun_of.upstream
    with embedded_proxy(settings, database, run, plan.overrides, [*hooks, *hooks_of(companions)]) as proxy:
        launch = Launch(run=run, command=program.command(proxy.url), env=program.environment(proxy.url), cwd=cwd)
        if stdout_to_stderr:
            launch.stdout = _STDERR
        run.exit_code = shell_code(execute(launch, proxy, companions))
    return run


def execute(
    launch: Launch,
    proxy: EmbeddedProxy,
    companions: Sequence[Companion],
    on_start: Callable[[int], None] = lambda pid: None,
) -> int:
    """Run a program to its end, with its companions. Returns its exit code, or minus the signal that ended it."""

    def note_start(pid: int) -> None:
        launch.pid = pid
        on_start(pid)

    with accompanied(launch, proxy, companions):
        try:
            return run_process(
                launch.command,
                launch.env,
                launch.cwd,
                stdin=launch.stdin,
                stdout=launch.stdout,
                stderr=launch.stderr,
                on_start=note_start,
            )
        except CannotRunError as error:
            launch.run.exit_code = error.exit_code
            raise
