"""Prints what a fork or a replay made."""

from collections.abc import Sequence

from rich import box
from rich.table import Table
from rich.text import Text

from forkmind.cli.render import terminal, wording
from forkmind.cli.render.terminal import STATE_STYLES, inline, plain
from forkmind.cli.render.wording import count
from forkmind.timetravel.edit.dispatch import Branch
from forkmind.timetravel.resend.fork import Fork
from forkmind.timetravel.resend.replay import Replay
from forkmind.wire.neutral import ToolCall, describe

_MIN_COLUMN_WIDTH = 38
_PIPE_WIDTH = 120


def print_fork(fork: Fork) -> None:
    """Print a fork's branches side by side, as many to a row as fit."""
    console = terminal.console()
    console.width = console.width if console.is_terminal else _PIPE_WIDTH
    per_row = max(1, console.width // _MIN_COLUMN_WIDTH)
    for start in range(0, len(fork.branches), per_row):
        row = fork.branches[start : start + per_row]
        console.print(_side_by_side(row, expand=len(fork.branches) > 1), "")

    edited = [branch for branch in fork.branches if branch.node_id != fork.source]
    if not edited:
        terminal.note(f"The request is unchanged, so {fork.source} gained {count(len(fork.nodes), 'attempt')}.")
    terminal.note(f"Compare with `forkmind diff {fork.source_ref} {(edited or fork.branches)[0].ref}`.")


def print_step(so_far: Replay, to_stderr: bool) -> None:
    """Print the latest step of a replay, as soon as it has been answered."""
    if not so_far.steps:
        return
    branch = so_far.steps[-1]
    console = terminal.console(stderr=to_stderr)
    heading = plain(f"{_latest_step(so_far)}  ") + plain(branch.ref, "yellow")
    console.print(heading + plain(f"  {_figures(branch)}", "dim"))
    indented = [Text("  ") + line for line in _reply(branch).split("\n")]
    console.print(*indented, sep="\n", soft_wrap=True)


def print_replay(replay: Replay) -> None:
    """Print how a replay ended."""
    if replay.error:
        ending = f"{replay.error}\nThe steps before it are kept."
    elif replay.diverged_at:
        ending = (
            f"Diverged at {_latest_step(replay)}, so the recorded results no longer apply.\n"
            f"  recorded: {_tool_calls(replay.expected or [])}\n"
            f"  now:      {_tool_calls(replay.steps[-1].turn.tool_calls)}"
        )
    else:
        ending = f"Replayed {count(len(replay.nodes), 'step')} with the same tool calls."
    print(terminal.printable(ending))

    recorded_ref = replay.path_refs[len(replay.steps) - 1]
    terminal.note(f"Compare with `forkmind diff {recorded_ref} {replay.steps[-1].ref}`.")


def _latest_step(replay: Replay) -> str:
    """Name the step that was sent last by its number in its run, and say how far the replay has got."""
    sent = len(replay.steps)
    total = len(replay.path)
    if replay.step_numbers == list(range(1, total + 1)):
        return f"step {sent}/{total}"
    return f"step {replay.step_numbers[sent - 1]} (call {sent}/{total})"


def _side_by_side(branches: Sequence[Branch], *, expand: bool) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, expand=expand)
    for branch in branches:
        heading = plain(branch.ref, "yellow") + plain(f"  {branch.name or ''}")
        table.add_column(heading, ratio=1, overflow="fold")
    table.add_row(*[_reply(branch) for branch in branches])
    table.add_row(*[inline(_figures(branch), "dim") for branch in branches])
    return table


def _reply(branch: Branch) -> Text:
    """A branch's text, tool calls and error, each on its own line."""
    turn = branch.turn
    lines = [plain(turn.text or turn.refusal)]
    for call in turn.tool_calls:
        lines.append(plain(describe(call), "magenta"))
    if turn.error:
        lines.append(plain(f"{turn.state}: {turn.error}", STATE_STYLES[turn.state]))
    return Text("\n").join(line for line in lines if line)


def _figures(branch: Branch) -> str:
    return wording.joined(
        wording.model_label(branch.model, branch.provider),
        wording.tokens(branch.turn.input_tokens, branch.turn.output_tokens),
        None if branch.cost is None else wording.dollars(branch.cost),
        None if branch.duration_ms is None else wording.duration(branch.duration_ms),
    )


def _tool_calls(calls: Sequence[ToolCall]) -> str:
    if not calls:
        return "no tool call"
    return ", ".join(describe(call) for call in calls)
