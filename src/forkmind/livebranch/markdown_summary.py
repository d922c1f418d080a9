"""A fan-out as a Markdown table, which is `summary.md` in its results folder."""

from forkmind.livebranch.models import AgentResult, FanOut, FileChange, LiveSnapshot
from forkmind.printing import printable

_ANSWER_CHARACTERS = 600
_LISTED_FILES = 20
_SPECIAL_CHARACTERS = "\\|`[]<>&!"
_HEADINGS = ("", "Hint", "State", "Calls", "Tokens in, out", "Cost", "Changed files", "Final answer")


def as_markdown(fan_out: FanOut) -> str:
    """Lay the agents side by side. Many agents read better as rows, and get those."""
    table = [_HEADINGS, *(_cells(agent) for agent in fan_out.agents)]
    if len(fan_out.agents) < len(_HEADINGS):
        table = list(zip(*table, strict=True))
    first_line, *other_lines = [_table_line(row) for row in table]
    rule = "|---" * len(table[0]) + "|"
    title = f"# {_escaped(fan_out.name)}, snapshot {fan_out.snapshot.id}"
    return "\n".join([title, "", _introduction(fan_out.snapshot), "", first_line, rule, *other_lines, ""])


def _introduction(snapshot: LiveSnapshot) -> str:
    sentences = ["Counts are from the branch point on."]
    if snapshot.pause_ms is not None:
        sentences.append(
            f"The pause was {snapshot.pause_ms:.1f} ms, and {snapshot.copy_ms:.1f} ms to copy the workspace."
        )
    sentences.append("summary.json has whole answers.")
    return " ".join(sentences)


def _cells(agent: AgentResult) -> tuple[str, ...]:
    """Return an agent's text under each of the headings."""
    state = f"{agent.state} (exit {agent.exit_code})" if agent.exit_code else agent.state
    tokens = f"{agent.input_tokens:,}, {agent.output_tokens:,}"
    cost = "unknown" if agent.cost is None else f"${agent.cost:.4f}"
    answer = agent.answer
    if len(answer) > _ANSWER_CHARACTERS:
        answer = answer[:_ANSWER_CHARACTERS] + "…"
    return (agent.name, agent.hint or "", state, str(agent.calls), tokens, cost, _file_list(agent.changed), answer)


def _file_list(changes: list[FileChange]) -> str:
    lines = [f"{change.path} ({change.op})" for change in changes[:_LISTED_FILES]]
    if len(changes) > _LISTED_FILES:
        lines.append("…")
    return "\n".join(lines)


def _table_line(row: tuple[str, ...]) -> str:
    return "| " + " | ".join(_escaped(cell) for cell in row) + " |"


def _escaped(text: str) -> str:
    """Make a text safe for one cell of a table, also in a terminal."""
    text = printable(text)
    escaped = "".join(f"\\{character}" if character in _SPECIAL_CHARACTERS else character for character in text)
    return "<br>".join(escaped.splitlines())
