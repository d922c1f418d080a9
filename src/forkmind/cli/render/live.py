"""Prints live agents, the results of a fan-out, and how two agents differ."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from forkmind.cli.render import terminal, wording
from forkmind.cli.render.terminal import plain, printable

if TYPE_CHECKING:
    from forkmind.livebranch.models import AgentDiff, FanOut, LiveAgent, LiveFamily

_HINT_CHARACTERS = 60
_ANSWER_CHARACTERS = 80
_PATCH_STYLES = {"+": "green", "-": "red"}  # By a line's first character.


def print_agents(agents: "Sequence[LiveAgent]") -> None:
    rows = []
    for agent in agents:
        state = f"{agent.state} ({agent.exit_code})" if agent.exit_code else agent.state
        hint = (agent.hint or "")[:_HINT_CHARACTERS]
        rows.append((agent.name, agent.id, state, agent.snapshot, str(agent.pid or ""), hint))
    terminal.print_table(("agent", "id", "state", "snapshot", "pid", "hint"), rows)


def print_agent(agent: "LiveAgent", as_json: bool) -> None:
    if as_json:
        terminal.print_json(agent)
    else:
        print_agents([agent])


def print_family(family: "LiveFamily") -> None:
    """Print an agent with all that was branched from it, and their snapshots."""
    print_agents(family.agents)
    names_by_id = {agent.id: agent.name for agent in family.agents}
    for snapshot in family.snapshots:
        taken_at = wording.local_time(snapshot.created_at)
        print(printable(f"snapshot {snapshot.id} of {names_by_id[snapshot.source]}, at {taken_at}"))


def print_fan_out(fan_out: "FanOut", as_json: bool) -> None:
    """Print what a snapshot's agents have done, one to a row."""
    if as_json:
        terminal.print_json(fan_out)
        return
    rows = []
    for agent in fan_out.agents:
        tokens = wording.tokens(agent.input_tokens, agent.output_tokens)
        answer = agent.answer[:_ANSWER_CHARACTERS]
        rows.append((agent.name, agent.state, str(agent.calls), tokens, str(len(agent.changed)), answer))
    terminal.print_table(("agent", "state", "calls", "tokens", "files", "answer"), rows, numeric=("calls", "files"))
    terminal.notes([f"The results are in {fan_out.snapshot.results}"])


def fan_out_exit_code(fan_out: "FanOut") -> int:
    """Return 1 if a child failed or was killed, and otherwise 0."""
    children = fan_out.agents[1:]  # The first is the agent that they were branched from.
    return 1 if any(child.state in ("failed", "killed") for child in children) else 0


def print_agent_diff(diff: "AgentDiff", full: bool) -> None:
    """Print a patch for each file that differs, and then a comparison of the two agents' calls."""
    from forkmind.cli.render.comparison import print_comparison

    console = terminal.console()
    console.print(plain(f"A {diff.a} · B {diff.b} · differences in {wording.count(len(diff.files), 'file')}", "bold"))
    for file in diff.files:
        console.print(plain(f"\n{file.path}", "bold"), soft_wrap=True)
        for line in file.patch.splitlines():
            console.print(plain(line, _PATCH_STYLES.get(line[:1], "")), soft_wrap=True)
    if diff.calls:
        print()
        print_comparison(diff.calls, full)
