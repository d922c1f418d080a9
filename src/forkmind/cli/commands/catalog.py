"""The list of all commands, by the heading and the group that `--help` shows them under."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from forkmind.cli.commands import (
    bisect,
    blame,
    capsules,
    chat,
    checkpoints,
    explain,
    live,
    mcp_record,
    offload,
    reading,
    recording,
    regression,
    replicas,
    rerun,
    retention,
    sessions,
    share,
    show,
    spaces,
    steps,
    store,
    suites,
    sync,
    telemetry,
    timetravel,
    tokens,
    transfer,
)

CommandFunction = Callable[..., None]


def by_name(commands: Iterable[CommandFunction]) -> dict[str, CommandFunction]:
    """Name each command after its function. `import_` becomes `import`, and `rm_branch` becomes `rm-branch`."""
    return {command.__name__.rstrip("_").replace("_", "-"): command for command in commands}


@dataclass(frozen=True, kw_only=True)
class CommandGroup:
    """A command that has commands of its own, such as `forkmind live`."""

    panel: str  # The heading that it is listed under in `--help`.
    help: str
    commands: dict[str, CommandFunction]


COMMANDS_BY_PANEL: dict[str, list[CommandFunction]] = {
    "Record": [recording.run, recording.start, recording.demo, mcp_record.mcp_record],
    "Read": [reading.log, steps.steps, show.show, reading.search, reading.runs, reading.stats, reading.tag],
    "Find the cause": [blame.blame, bisect.bisect, explain.explain],
    "Try a change": [timetravel.fork, timetravel.replay, timetravel.diff, rerun.rerun],
    "Test": suites.COMMANDS,
    "Keep context": [chat.chat, recording.mcp],
    "Import and share": [share.share, sync.push, sync.pull, transfer.export, transfer.import_, telemetry.otlp],
    "Look after the store": [
        store.init,
        retention.backup,
        retention.rm,
        retention.prune,
        store.verify,
        store.repair,
        store.doctor,
    ],
}

# By the words that follow `forkmind`. A group comes after the group that it is in.
GROUPS = {
    "regression": CommandGroup(
        panel="Test", help="Pin single answers, and run them as tests.", commands=regression.commands("case")
    ),
    "trajectory": CommandGroup(
        panel="Test",
        help="Pin whole routes of tool calls, and run them as tests.",
        commands=regression.commands("trajectory"),
    ),
    "live": CommandGroup(
        panel="Try a change", help="Fork a running agent into steered copies.", commands=by_name(live.COMMANDS)
    ),
    "context": CommandGroup(
        panel="Keep context",
        help="Offload context into encrypted capsules, and restore it.",
        commands=by_name(capsules.COMMANDS),
    ),
    "offload": CommandGroup(
        panel="Keep context",
        help="Find out whether `run --offload` suits an agent.",
        commands=by_name(offload.COMMANDS),
    ),
    "space": CommandGroup(
        panel="Keep context",
        help="Lines of work, with their branches of checkpoints.",
        commands=by_name(spaces.COMMANDS),
    ),
    "session": CommandGroup(
        panel="Keep context", help="Chats, and what the model sees in them.", commands=by_name(sessions.COMMANDS)
    ),
    "checkpoint": CommandGroup(
        panel="Keep context",
        help="Save, draft, compare and merge what was decided.",
        commands=by_name(checkpoints.COMMANDS),
    ),
    "token": CommandGroup(
        panel="Import and share",
        help="Give a shared server's users names and roles.",
        commands=by_name(tokens.COMMANDS),
    ),
    "context replicas": CommandGroup(
        panel="Commands", help="Mirror capsules to other folders.", commands=by_name(replicas.COMMANDS)
    ),
}

# In these commands, what follows the program's name belongs to the program, even without `--`.
RUN_A_PROGRAM = (recording.run, mcp_record.mcp_record, live.run, live.exec_)

HIDDEN = (live.supervise,)
