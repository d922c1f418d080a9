"""`forkmind space`."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from forkmind.cli import terminal
from forkmind.cli.options import AsJson, Cursor, Limit, Yes, opened
from forkmind.cli.terminal import inline, printable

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


def _tree(space: "SpaceView") -> "Iterator[Text]":
    """Oldest first, with a lane for each branch."""
    lanes = list(dict.fromkeys(one.branch for one in space.checkpoints))
    rows = {one.id: at for at, one in enumerate(space.checkpoints)}
    spans: dict[str, range] = {}  # From where a branch leaves its parent to its last checkpoint or its merge.
    links: dict[int, list[tuple[int, str]]] = {}
    for at, one in enumerate(space.checkpoints):
        start = spans[one.branch].start if one.branch in spans else rows.get("".join(one.parents[:1]), at)
        if one.branch not in spans and start != at:
            links.setdefault(start, []).append((lanes.index(one.branch), "╮"))
        spans[one.branch] = range(start, at)
        for other in (space.checkpoints[rows[parent]].branch for parent in one.parents[1:] if parent in rows):
            spans[other] = range(spans[other].start, at)
            links.setdefault(at, []).append((lanes.index(other), "╯"))
    for at, one in enumerate(space.checkpoints):
        own = lanes.index(one.branch)
        cells = list(" ".join("│" if at in spans[name] else " " for name in lanes))
        for lane, corner in sorted(links.get(at, ()), key=lambda link: -abs(link[0] - own)):
            for between in range(2 * min(lane, own) + 1, 2 * max(lane, own)):
                cells[between] = "─" if cells[between] in " ─" else "┼"
            passes = corner == "╯" and at in spans[lanes[lane]]
            cells[2 * lane] = ("┤" if passes else corner) if lane > own else "├" if passes else "╰"
        cells[2 * own] = "●"
        heads = ", ".join(name for name, head in space.branches.items() if head == one.id)
        line = terminal.plain("".join(cells) + " ") + terminal.plain(one.id + " ", "yellow") + inline(one.title)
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
