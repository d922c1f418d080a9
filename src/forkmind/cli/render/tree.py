"""A page of the log, drawn as a forest. A chain runs straight down, and only branches indent."""

from collections.abc import Iterator, Sequence

from rich.text import Text

from forkmind.cli.render import terminal
from forkmind.cli.render.terminal import STATE_STYLES, inline, plain
from forkmind.history.models import Summary

_MARKS = {"complete": "●", "error": "✗", "incomplete": "◐"}


def tree_lines(newest_first: Sequence[Summary]) -> Iterator[Text]:
    nodes = newest_first[::-1]
    shown = {node.id for node in nodes}
    children: dict[str | None, list[Summary]] = {}
    for node in nodes:
        children.setdefault(node.parent_id, []).append(node)
    tops = [node for node in nodes if node.parent_id not in shown]
    for number, top in enumerate([*tops, *nodes]):  # The rest only matter if an import made a loop.
        if top.id not in shown:
            continue
        if number:
            yield Text()
        if top.parent_id:
            yield plain(f"┆ continues {top.parent_id}", "dim")
        stack = [(top, "", "")]
        while stack:
            node, lead, indent = stack.pop()
            shown.discard(node.id)
            below = [child for child in children.pop(node.id, []) if child.id in shown]
            yield plain(lead, "dim") + _heading(node)
            yield from (plain(indent + ("│ " if below else "  "), "dim") + line for line in _body(node))
            if below:
                stack.append(
                    (below[-1], indent, indent) if len(below) == 1 else (below[-1], f"{indent}└─", f"{indent}  ")
                )
                stack += [(child, f"{indent}├─", f"{indent}│ ") for child in below[-2::-1]]


def _heading(node: Summary) -> Text:
    line = Text.assemble((_MARKS[node.state], STATE_STYLES[node.state]), " ", (node.id, "yellow"))
    if node.tags:
        line += inline(f"({', '.join(node.tags)})", "bold cyan").join([Text(" "), Text()])
    facts = terminal.joined(
        None if node.state == "complete" else f"{node.state} {node.status or ''}".strip(),
        f"fork of {node.fork_of}" if node.fork_of else None,
        "served" if node.served_from else None,
        f"replay of {node.replay_of}" if node.replay_of else None,
        f"{node.model or '?'}{' (mock)' if node.provider == 'mock' else ''}",
        terminal.tokens(node.input_tokens, node.output_tokens),
        None if node.cost is None else terminal.dollars(node.cost),
        f"{node.attempt_count} attempts" if node.attempt_count > 1 else None,
        terminal.local_time(node.timestamp),
    )
    return line + Text("  ") + inline(facts, "dim")


def _body(node: Summary) -> Iterator[Text]:
    if node.prompt:
        yield Text.assemble(("> ", "blue"), inline(node.prompt))
    if node.reply:
        yield Text.assemble(("< ", STATE_STYLES[node.state]), inline(node.reply))
    if node.tools:
        yield Text.assemble(("< ", STATE_STYLES[node.state]), inline(f"calls {', '.join(node.tools)}", "magenta"))
