"""`forkmind space`."""

from collections.abc import Callable, Iterator
from itertools import count, filterfalse
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from forkmind.cli.options import AsJson, Cursor, Limit, Yes, opened
from forkmind.cli.render import terminal
from forkmind.cli.render.terminal import inline, printable

if TYPE_CHECKING:
    from rich.text import Text

    from forkmind.spaces.models import SpaceView

SpaceName = Annotated[str, Argument(metavar="NAME")]


def create(name: SpaceName, as_json: AsJson = False) -> None:
    """Start a line of work."""
    from forkmind.spaces.sessions import create_space

    with opened() as database:
        space = create_space(database, name)
    terminal.print_json(space) if as_json else print(printable(f"Made the space {space.name}."))


def list_(limit: Limit = 1000, cursor: Cursor = None, as_json: AsJson = False) -> None:
    """List spaces."""
    from forkmind.spaces.sessions import list_spaces

    with opened() as database:
        page = list_spaces(database, limit, cursor)
    rows = [(one.name, ", ".join(one.branches), terminal.local_time(one.created_at)) for one in page.items]
    terminal.print_page(
        page,
        as_json,
        ("name", "branches", "made"),
        rows,
        "There are no spaces. Begin with `forkmind space create NAME`.",
    )


def _row(marks: dict[int, str]) -> str:
    """Joins the checkpoint to each corner."""
    cells = " ".join(marks.get(at, " ") for at in range(max(marks) + 1))
    joined = [2 * at for at, mark in marks.items() if mark != "│"]
    start, end = min(joined) + 1, max(*joined, min(joined) + 1)
    return cells[:start] + cells[start:end].translate(str.maketrans(" │╮╭╯╰", "─┼┬┬┴┴")) + cells[end:]


def _tree(space: "SpaceView") -> "Iterator[Text]":
    """Oldest first. A lane is the line from a parent to one child, and is free again after that child."""
    children: dict[str, list[str]] = {one.id: [] for one in space.checkpoints}
    branches = {one.id: one.branch for one in space.checkpoints}
    for one in space.checkpoints:
        for parent in children.keys() & one.parents:
            children[parent].append(one.id)
    lanes: dict[int, tuple[str, str]] = {}
    rows = []
    for one in space.checkpoints:
        free = filterfalse(set(lanes).__contains__, count())
        arriving = {lanes[at][0]: at for at in lanes if lanes[at][1] == one.id}
        own, *merged = [arriving[parent] for parent in one.parents if parent in arriving] or [next(free)]
        lanes = {at: line for at, line in lanes.items() if line[1] != one.id}
        marks = dict.fromkeys(lanes, "│") | {at: "╯" if at > own else "╰" for at in merged} | {own: "●"}
        for order, child in enumerate(sorted(children[one.id], key=lambda child: branches[child] != one.branch)):
            at = next(free) if order else own
            lanes[at] = (one.id, child)
            marks.setdefault(at, "╮" if at > own else "╭")
        rows.append(_row(marks))
    width = max(map(len, rows), default=0)
    for one, row in zip(space.checkpoints, rows, strict=True):
        heads = ", ".join(name for name, head in space.branches.items() if head == one.id)
        line = terminal.plain(row.ljust(width + 1)) + terminal.plain(one.id + " ", "yellow") + inline(one.title)
        yield line + terminal.plain(f" ({heads})" if heads else "", "bold green")


def show(
    name: SpaceName,
    branch: Annotated[str, Option(help="The branch whose state the brief gives.")] = "main",
    brief: Annotated[bool, Option("--brief", help="Only the brief.")] = False,
    as_json: AsJson = False,
) -> None:
    """Print the branch tree, and a brief of the current state to paste into any model."""
    from forkmind.spaces.sessions import show_space

    with opened() as database:
        space = show_space(database, name, branch)
    if as_json:
        terminal.print_json(space)
    elif space.brief is None:
        terminal.note(f"{space.name} has no checkpoint yet. Save one with `forkmind checkpoint create`.")
    else:
        for line in () if brief else (*_tree(space), ""):
            terminal.console().print(line)
        print(printable(space.brief))


def rm(name: SpaceName, yes: Yes = False, as_json: AsJson = False) -> None:
    """Delete a space and its checkpoints. Its sessions stay, on their own."""
    from forkmind.spaces.sessions import remove_space

    with opened() as database:
        space = remove_space(database, name, yes)
    terminal.print_json(space) if as_json else print(printable(f"Removed the space {space.name}."))


COMMANDS: list[Callable[..., None]] = [create, list_, show, rm]
