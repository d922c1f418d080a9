"""What a fork, a replay or a rerun made, for the terminal."""

from collections.abc import Sequence

from rich import box
from rich.table import Table
from rich.text import Text

from forkmind.cli.render import terminal
from forkmind.cli.render.terminal import STATE_STYLES, count, inline, plain
from forkmind.timetravel.edit.dispatch import Branch
from forkmind.timetravel.rerun.rerun import Rerun
from forkmind.timetravel.resend.fork import Fork
from forkmind.timetravel.resend.replay import Replay
from forkmind.wire.neutral import ToolCall, describe

_COLUMN = 38
_PIPE_WIDTH = 120


def _outcome(branch: Branch) -> Text:
    turn = branch.turn
    lines = [plain(turn.text or turn.refusal), *(plain(describe(call), "magenta") for call in turn.tool_calls)]
    lines.append(plain(f"{turn.state}: {turn.error}" if turn.error else "", STATE_STYLES[turn.state]))
    return Text("\n").join(line for line in lines if line)


def _figures(branch: Branch) -> str:
    return terminal.joined(
        f"{branch.model or '?'}{' (mock)' if branch.provider == 'mock' else ''}",
        terminal.tokens(branch.turn.input_tokens, branch.turn.output_tokens),
        None if branch.cost is None else terminal.dollars(branch.cost),
        None if branch.duration_ms is None else terminal.duration(branch.duration_ms),
    )


def print_fork(made: Fork) -> None:
    out = terminal.console()
    out.width = out.width if out.is_terminal else _PIPE_WIDTH
    across = max(1, out.width // _COLUMN)
    for start in range(0, len(made.branches), across):
        row = made.branches[start : start + across]
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, expand=len(made.branches) > 1)
        for branch in row:
            table.add_column(
                plain(branch.node_id, "yellow") + plain(f"  {branch.name or ''}"), ratio=1, overflow="fold"
            )
        table.add_row(*map(_outcome, row))
        table.add_row(*(inline(_figures(branch), "dim") for branch in row))
        out.print(table, "")
    if other := next((node for node in made.nodes if node != made.source), None):
        terminal.note(f"Compare with `forkmind diff {made.source} {other}`.")
    else:
        terminal.note(f"The request is unchanged, so {made.source} gained {count(len(made.nodes), 'attempt')}.")


def print_step(number: int, total: int, branch: Branch, to_stderr: bool) -> None:
    out = terminal.console(stderr=to_stderr)
    out.print(
        plain(f"step {number}/{total}  ") + plain(branch.node_id, "yellow") + plain(f"  {_figures(branch)}", "dim")
    )
    out.print(*(Text("  ") + line for line in _outcome(branch).split("\n")), sep="\n", soft_wrap=True)


def _calls(calls: Sequence[ToolCall]) -> str:
    return ", ".join(map(describe, calls)) or "no tool call"


def print_replay(made: Replay) -> None:
    if made.error:
        said = f"{made.error}\nThe steps before it are kept."
    elif made.diverged_at:
        said = (
            f"Diverged at step {made.diverged_at}/{len(made.path)}, so the recorded results no longer apply.\n"
            f"  recorded: {_calls(made.expected or [])}\n  now:      {_calls(made.steps[-1].turn.tool_calls)}"
        )
    else:
        said = f"Replayed {count(len(made.nodes), 'step')} with the same tool calls."
    print(terminal.printable(said))
    recorded, new = made.path[len(made.nodes) - 1], made.nodes[-1]
    if recorded != new:
        terminal.note(f"Compare with `forkmind diff {recorded} {new}`.")


def rerun_summary(made: Rerun) -> str:
    saved = made.input_tokens_saved + made.output_tokens_saved
    cost = "an unknown cost" if made.cost_saved is None else terminal.dollars(made.cost_saved)
    figures = terminal.joined(
        f"{count(made.served, 'step')} served",
        f"{made.live} live",
        f"{made.refused} refused" if made.refused else None,
        f"{made.unused} recorded but not asked for" if made.unused and not (made.live or made.refused) else None,
        f"saved {count(saved, 'token')} and {cost}" if made.served else None,
    )
    return f"forkmind: rerun {made.run}: {figures}\nforkmind: compare with `forkmind diff {made.rerun_of} {made.run}`"
