"""Draws a space's checkpoints as a graph, oldest first, for `forkmind space show`.

Each checkpoint is a row. A lane is a column that carries the line from a parent down to one of its children. It is
free again after that child.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from rich.text import Text

from forkmind.cli.render.terminal import inline, plain

if TYPE_CHECKING:
    from forkmind.history.space_records import Checkpoint
    from forkmind.spaces.models import SpaceView

_WITH_HORIZONTAL_LINE = str.maketrans(" │╮╭╯╰", "─┼┬┬┴┴")


class _CheckpointEdge(NamedTuple):
    """The line in one lane, by the ids of its two ends."""

    parent: str
    child: str


def graph_lines(space: "SpaceView") -> Iterator[Text]:
    """Yield a line for each checkpoint: its row of the graph, its id, its title, and the branches that it heads."""
    children = _children_by_parent(space.checkpoints)
    lanes: dict[int, _CheckpointEdge] = {}
    rows = []
    for checkpoint in space.checkpoints:
        marks = _place(checkpoint, children[checkpoint.id], lanes)
        rows.append(_draw_row(marks))

    width = max((len(row) for row in rows), default=0)
    for checkpoint, row in zip(space.checkpoints, rows, strict=True):
        line = plain(row.ljust(width + 1)) + plain(checkpoint.id + " ", "yellow") + inline(checkpoint.title)
        branches = [name for name, head in space.branches.items() if head == checkpoint.id]
        if branches:
            line += plain(f" ({', '.join(branches)})", "bold green")
        yield line


def _children_by_parent(checkpoints: "Sequence[Checkpoint]") -> "dict[str, list[Checkpoint]]":
    children: dict[str, list[Checkpoint]] = {checkpoint.id: [] for checkpoint in checkpoints}
    for checkpoint in checkpoints:
        for parent in set(checkpoint.parents):
            if parent in children:
                children[parent].append(checkpoint)
    return children


def _place(
    checkpoint: "Checkpoint", children: "Sequence[Checkpoint]", lanes: dict[int, _CheckpointEdge]
) -> dict[int, str]:
    """End the lanes that lead to a checkpoint, and start those to its children. Returns its row's marks by column."""
    busy_columns = set(lanes)
    free_columns = (column for column in itertools.count() if column not in busy_columns)

    columns_by_parent = {edge.parent: column for column, edge in lanes.items() if edge.child == checkpoint.id}
    arriving_columns = [columns_by_parent[parent] for parent in checkpoint.parents if parent in columns_by_parent]
    own_column = arriving_columns[0] if arriving_columns else next(free_columns)
    for column in columns_by_parent.values():
        del lanes[column]

    marks = dict.fromkeys(lanes, "│")
    for column in arriving_columns[1:]:
        marks[column] = "╯" if column > own_column else "╰"
    marks[own_column] = "●"

    # The first child goes straight down, so one on the same branch comes first.
    ordered_children = sorted(children, key=lambda child: child.branch != checkpoint.branch)
    if ordered_children:
        lanes[own_column] = _CheckpointEdge(checkpoint.id, ordered_children[0].id)
    for child in ordered_children[1:]:
        column = next(free_columns)
        lanes[column] = _CheckpointEdge(checkpoint.id, child.id)
        marks.setdefault(column, "╮" if column > own_column else "╭")
    return marks


def _draw_row(marks: dict[int, str]) -> str:
    """Lay the marks out with spaces between them, and join the checkpoint to each corner with a horizontal line."""
    row = " ".join(marks.get(column, " ") for column in range(max(marks) + 1))
    joined_positions = [2 * column for column, mark in marks.items() if mark != "│"]
    start = min(joined_positions) + 1
    end = max(*joined_positions, start)
    return row[:start] + row[start:end].translate(_WITH_HORIZONTAL_LINE) + row[end:]
