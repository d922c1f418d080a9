"""Draws a page of `forkmind log` as trees of nodes. A chain runs straight down, and only branches indent."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rich.text import Text

from forkmind.cli.render import wording
from forkmind.cli.render.offload import short_mark
from forkmind.cli.render.terminal import STATE_STYLES, inline, plain
from forkmind.history.models import Summary

_STATE_MARKS = {"complete": "●", "error": "✗", "incomplete": "◐"}


class _IndentedNode(NamedTuple):
    """A node that waits to be drawn, with the lines of the tree that go to its left."""

    node: Summary
    heading_indent: str
    indent: str  # For everything below its heading.


def tree_lines(newest_first: Sequence[Summary]) -> Iterator[Text]:
    """Yield the lines to print, oldest node first."""
    nodes = newest_first[::-1]
    children: dict[str | None, list[Summary]] = {}
    for node in nodes:
        children.setdefault(node.parent_id, []).append(node)
    undrawn_ids = {node.id for node in nodes}
    tops = [node for node in nodes if node.parent_id not in undrawn_ids]

    # The tops lead to every node, unless an import made a loop. Then a node of the loop serves as its top.
    for number, top in enumerate([*tops, *nodes]):
        if top.id not in undrawn_ids:
            continue
        if number > 0:
            yield Text()
        if top.parent_id:
            yield plain(f"┆ continues {top.parent_id}", "dim")
        yield from _subtree_lines(top, children, undrawn_ids)


def _subtree_lines(top: Summary, children: dict[str | None, list[Summary]], undrawn_ids: set[str]) -> Iterator[Text]:
    """Draw a node and what descends from it, taking each out of `children` and `undrawn_ids`."""
    stack = [_IndentedNode(top, "", "")]  # A chain can be too long for recursion.
    while stack:
        node, heading_indent, indent = stack.pop()
        undrawn_ids.discard(node.id)
        below = [child for child in children.pop(node.id, []) if child.id in undrawn_ids]
        yield plain(heading_indent, "dim") + _heading(node)
        line_to_children = "│ " if below else "  "
        for line in _body(node):
            yield plain(indent + line_to_children, "dim") + line
        stack.extend(reversed(_indented(below, indent)))


def _indented(siblings: list[Summary], indent: str) -> list[_IndentedNode]:
    if len(siblings) <= 1:
        return [_IndentedNode(node, indent, indent) for node in siblings]
    *earlier, last = siblings
    indented = [_IndentedNode(node, f"{indent}├─", f"{indent}│ ") for node in earlier]
    indented.append(_IndentedNode(last, f"{indent}└─", f"{indent}  "))
    return indented


def _heading(node: Summary) -> Text:
    line = Text.assemble((_STATE_MARKS[node.state], STATE_STYLES[node.state]), " ", (node.id, "yellow"))
    if node.tags:
        line += Text(" ") + inline(f"({', '.join(node.tags)})", "bold cyan")
    facts = wording.joined(
        f"step {node.step}" if node.step else None,
        None if node.state == "complete" else f"{node.state} {node.status or ''}".strip(),
        f"by {node.author}" if node.author else None,
        f"fork of {node.fork_of}" if node.fork_of else None,
        f"test {node.test}" if node.test else None,
        "probe" if node.probe else None,
        "served" if node.served_from else None,
        "with drift" if node.drifted else None,
        "dictated, not the model's" if node.dictated else None,
        "reconstructed" if node.reconstructed else None,
        short_mark(node.offloaded),
        f"replay of {node.replay_of}" if node.replay_of else None,
        wording.model_label(node.model, node.provider),
        wording.tokens(node.input_tokens, node.output_tokens),
        None if node.cost is None else wording.dollars(node.cost),
        f"@{node.attempt_number} of {node.attempt_count} attempts" if node.attempt_count > 1 else None,
        wording.local_time(node.timestamp),
    )
    return line + Text("  ") + inline(facts, "dim")


def _body(node: Summary) -> Iterator[Text]:
    if node.prompt:
        yield Text.assemble(("> ", "blue"), inline(node.prompt))
    if node.reply:
        yield Text.assemble(("< ", STATE_STYLES[node.state]), inline(node.reply))
    if node.tools:
        yield Text.assemble(("< ", STATE_STYLES[node.state]), inline(f"calls {wording.tool_calls(node)}", "magenta"))
