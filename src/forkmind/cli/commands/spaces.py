"""`forkmind space`: make, list, show, rename and delete lines of work."""

from collections.abc import Callable
from typing import Annotated

from typer import Argument, Option

from forkmind.cli.options import AsJson, Cursor, Limit, Yes, open_store
from forkmind.cli.render import terminal, wording
from forkmind.cli.render.checkpoint_graph import graph_lines

SpaceName = Annotated[str, Argument(metavar="NAME")]


def create(name: SpaceName, as_json: AsJson = False) -> None:
    """Start a line of work."""
    from forkmind.spaces.sessions import create_space

    with open_store() as database:
        space = create_space(database, name)
    terminal.print_result(space, as_json, f"Made the space {space.name}.")


def list_(limit: Limit = 1000, cursor: Cursor = None, as_json: AsJson = False) -> None:
    """List spaces."""
    from forkmind.spaces.sessions import list_spaces

    with open_store() as database:
        page = list_spaces(database, limit, cursor)
    rows = [(space.name, ", ".join(space.branches), wording.local_time(space.created_at)) for space in page.items]
    terminal.print_page(
        page,
        as_json,
        headings=("name", "branches", "made"),
        rows=rows,
        if_empty="There are no spaces. Begin with `forkmind space create NAME`.",
    )


def show(
    name: SpaceName,
    branch: Annotated[str, Option(help="The branch whose state the brief gives.")] = "main",
    brief: Annotated[bool, Option("--brief", help="Only the brief.")] = False,
    as_json: AsJson = False,
) -> None:
    """Print the branch tree, and a brief of the current state to paste into any model."""
    from forkmind.spaces.sessions import show_space

    with open_store() as database:
        space = show_space(database, name, branch)
    if as_json:
        terminal.print_json(space)
    elif space.brief is None:
        terminal.note(f"{space.name} has no checkpoint yet. Save one with `forkmind checkpoint create`.")
    else:
        if not brief:
            console = terminal.console()
            for line in graph_lines(space):
                console.print(line)
            console.print()
        print(terminal.printable(space.brief))


def rename(name: SpaceName, new_name: Annotated[str, Argument(metavar="NEW_NAME")], as_json: AsJson = False) -> None:
    """Give a space another name."""
    from forkmind.spaces.sessions import rename_space

    with open_store() as database:
        space = rename_space(database, name, new_name)
    terminal.print_result(space, as_json, f"The space is now named {space.name}.")


def rm_branch(name: SpaceName, branch: Annotated[str, Argument(metavar="BRANCH")], as_json: AsJson = False) -> None:
    """Remove a branch on which nothing was saved."""
    from forkmind.spaces.sessions import remove_branch

    with open_store() as database:
        space = remove_branch(database, name, branch)
    terminal.print_result(space, as_json, f"Removed the branch {branch} from {space.name}.")


def rm(name: SpaceName, yes: Yes = False, as_json: AsJson = False) -> None:
    """Delete a space and its checkpoints. Its sessions stay, on their own."""
    from forkmind.spaces.sessions import remove_space

    with open_store() as database:
        space = remove_space(database, name, yes)
    terminal.print_result(space, as_json, f"Removed the space {space.name}.")


COMMANDS: list[Callable[..., None]] = [create, list_, show, rename, rm_branch, rm]
