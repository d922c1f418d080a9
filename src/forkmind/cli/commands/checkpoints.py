"""`forkmind checkpoint`: save, draft, compare and merge what was decided in a space."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Literal

from typer import Argument, Option

from forkmind.cli import edit_flags
from forkmind.cli.commands.sessions import CheckpointId
from forkmind.cli.inputs import MAX_PROSE_BYTES, read_input
from forkmind.cli.options import AsJson, ByAuthor, Cursor, Limit, current_settings, open_store
from forkmind.cli.render import terminal, wording

_NONE_YET = "There are no checkpoints. Save one with `forkmind checkpoint create`."

Side = Annotated[str, Argument(help="A checkpoint's id, or its start.")]
Author = Annotated[str | None, Option(help="Default: your token's name, FORKMIND_AUTHOR or your user name.")]
SettledText = Annotated[str | None, Option(help="The merged text, to settle a conflict.")]


def create(
    session: Annotated[str, Option("--session", "-s", help="The session that saves it.")],
    file: Annotated[str | None, Option("--file", "-f", help="JSON or YAML; `-` is stdin.")] = None,
    parent: Annotated[str | None, Option(help="The head that it builds on, after being told that it moved.")] = None,
    new_branch: Annotated[bool, Option("--new-branch", help="Start a branch at its parent, and move there.")] = False,
    author: Author = None,
    as_json: AsJson = False,
) -> None:
    """Save what was decided. Omitted fields are empty."""
    from msgspec.structs import replace

    from forkmind.spaces import checkpoints
    from forkmind.spaces.forms import MAX_STATE_BYTES, parse_draft

    text, source_name = read_input(file, MAX_STATE_BYTES)
    draft = parse_draft(text, source_name)
    if parent:
        draft = replace(draft, parent=parent)
    settings = current_settings()
    with open_store(settings) as database:
        saved = checkpoints.create(
            database, session, draft, checkpoints.author_of(settings, database, author), new_branch=new_branch
        )
    terminal.print_result(saved, as_json, f"Saved checkpoint {saved.id} on {saved.branch}.")


def draft(
    session: Annotated[str | None, Option("--session", "-s", help="Draft from its active context.")] = None,
    from_node: Annotated[
        str | None, Option("--from-node", "-n", metavar="REF", help="Or from this node's lineage.")
    ] = None,
    transcript: Annotated[str | None, Option(metavar="FILE", help="Or from this text; `-` is stdin.")] = None,
    key: edit_flags.Key = None,
    as_json: AsJson = False,
) -> None:
    """Have the background model fill a checkpoint, as YAML to review and give to `create`."""
    from forkmind.spaces import drafting
    from forkmind.spaces.forms import as_yaml
    from forkmind.timetravel.edit.dispatch import run_blocking

    text = None
    if transcript is not None:
        text, _ = read_input(transcript, MAX_PROSE_BYTES)
    settings = current_settings()
    with open_store(settings) as database:
        work = partial(drafting.draft, session=session, ref=from_node, transcript=text)
        drafted = run_blocking(settings, database, key, work)
    if as_json:
        terminal.print_json(drafted)
    else:
        print(terminal.printable(as_yaml(drafted)), end="")
    terminal.notes(drafted.notes)


def list_(
    space: Annotated[str | None, Option(help="Only this space's.")] = None,
    author: ByAuthor = None,
    limit: Limit = 50,
    cursor: Cursor = None,
    as_json: AsJson = False,
) -> None:
    """List checkpoints, newest first."""
    from forkmind.spaces.checkpoints import list_checkpoints

    with open_store() as database:
        page = list_checkpoints(database, space, limit, cursor, author=author)
    rows = []
    for checkpoint in page.items:
        saved_at = wording.local_time(checkpoint.created_at)
        rows.append((checkpoint.id, checkpoint.branch, saved_at, checkpoint.author, checkpoint.title))
    terminal.print_page(
        page,
        as_json,
        headings=("id", "branch", "saved", "author", "title"),
        rows=rows,
        if_empty=_NONE_YET if author is None else "No checkpoint has that author.",
    )


def show(checkpoint: CheckpointId, as_json: AsJson = False) -> None:
    """Print a checkpoint."""
    from forkmind.cli.render.checkpoints import print_checkpoint
    from forkmind.spaces import checkpoints

    with open_store() as database:
        print_checkpoint(checkpoints.get(database, checkpoint), as_json)


def compare(a: Side, b: Side, as_json: AsJson = False) -> None:
    """Show how two checkpoints differ."""
    from forkmind.cli.render.checkpoints import print_checkpoint_diff
    from forkmind.spaces import checkpoints

    with open_store() as database:
        diff = checkpoints.compare(database, a, b)
    if as_json:
        terminal.print_json(diff)
    else:
        print_checkpoint_diff(diff)


def merge(
    a: Side,
    b: Side,
    title: SettledText = None,
    objective: SettledText = None,
    summary: SettledText = None,
    prefer: Annotated[
        Literal["a", "b"] | None, Option(help="Settle the other conflicts with this side's text.")
    ] = None,
    author: Author = None,
    as_json: AsJson = False,
) -> None:
    """Merge B into A's branch, three-way. Exits 1 on a conflict."""
    from forkmind.cli.render.checkpoints import print_checkpoint
    from forkmind.spaces import checkpoints

    settled_texts = {"title": title, "objective": objective, "summary": summary}
    settings = current_settings()
    with open_store(settings) as database:
        author = checkpoints.author_of(settings, database, author)
        merged = checkpoints.merge(database, a, b, author, settled_texts, prefer)
    print_checkpoint(merged, as_json)


COMMANDS: list[Callable[..., None]] = [create, draft, list_, show, compare, merge]
