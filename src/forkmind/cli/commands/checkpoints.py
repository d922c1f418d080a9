"""`forkmind checkpoint`."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Annotated, Literal

from rich.text import Text
from typer import Argument, Option

from forkmind.cli import edit_flags
from forkmind.cli.commands.sessions import CheckpointId
from forkmind.cli.inputs import read_input
from forkmind.cli.options import AsJson, Cursor, Limit, current_settings, opened
from forkmind.cli.render import terminal
from forkmind.cli.render.terminal import plain, printable

if TYPE_CHECKING:
    from forkmind.history.space_records import Checkpoint

Side = Annotated[str, Argument(help="A checkpoint's id, or its start.")]
Author = Annotated[str | None, Option(help="Default: FORKMIND_AUTHOR, else your user name.")]
Settles = Annotated[str | None, Option(help="The merged text, to settle a conflict.")]


def _print(checkpoint: "Checkpoint", as_json: bool) -> None:
    from forkmind.spaces.context import brief

    if as_json:
        terminal.print_json(checkpoint)
    else:
        print(
            printable(brief(checkpoint)),
            f"\n\nParents: {', '.join(checkpoint.parents)}" * bool(checkpoint.parents),
            sep="",
        )


def create(
    session: Annotated[str, Option("--session", "-s", help="The session that saves it.")],
    file: Annotated[str | None, Option("--file", "-f", help="JSON or YAML; `-` is stdin.")] = None,
    parent: Annotated[str | None, Option(help="The head that it builds on, after being told that it moved.")] = None,
    author: Author = None,
    as_json: AsJson = False,
) -> None:
    """Save what was decided. Omitted fields are empty."""
    from msgspec.structs import replace

    from forkmind.spaces import checkpoints
    from forkmind.spaces.forms import MAX_STATE_BYTES, parse_draft

    given = parse_draft(*read_input(file, MAX_STATE_BYTES))
    with opened(settings := current_settings()) as database:
        saved = checkpoints.create(
            database, session, replace(given, parent=parent or given.parent), checkpoints.author_of(settings, author)
        )
    terminal.print_json(saved) if as_json else print(printable(f"Saved checkpoint {saved.id} on {saved.branch}."))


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

    text = None if transcript is None else read_input(transcript, 64 << 20)[0]
    with opened(settings := current_settings()) as database:
        drafted = run_blocking(
            settings, database, key, partial(drafting.draft, session=session, ref=from_node, transcript=text)
        )
    terminal.print_json(drafted) if as_json else print(printable(as_yaml(drafted)), end="")
    terminal.notes(drafted.notes)


def list_(
    space: Annotated[str | None, Option(help="Only this space's.")] = None,
    limit: Limit = 50,
    cursor: Cursor = None,
    as_json: AsJson = False,
) -> None:
    """List checkpoints, newest first."""
    from forkmind.spaces.checkpoints import list_checkpoints

    with opened() as database:
        page = list_checkpoints(database, space, limit, cursor)
    rows = [(one.id, one.branch, terminal.local_time(one.created_at), one.author, one.title) for one in page.items]
    terminal.print_page(
        page,
        as_json,
        ("id", "branch", "saved", "author", "title"),
        rows,
        "There are no checkpoints. Save one with `forkmind checkpoint create`.",
    )


def show(checkpoint: CheckpointId, as_json: AsJson = False) -> None:
    """Print a checkpoint."""
    from forkmind.spaces.checkpoints import get

    with opened() as database:
        _print(get(database, checkpoint), as_json)


def compare(a: Side, b: Side, as_json: AsJson = False) -> None:
    """Show how two checkpoints differ."""
    from forkmind.history.space_records import LISTS, PROSE
    from forkmind.spaces import checkpoints
    from forkmind.spaces.context import label

    with opened() as database:
        found = checkpoints.compare(database, a, b)
    if as_json:
        terminal.print_json(found)
        return
    lines = [plain(f"A {found.a} · B {found.b} · common ancestor {found.common_ancestor or 'none'}")]
    marks = {"same": ("{}", ""), "removed": ("[-{}-]", "red"), "added": ("{{+{}+}}", "green")}
    for name in PROSE:
        if spans := getattr(found, name):
            lines.append(plain(f"\n{label(name)}{' (changed on both sides)' * (name in found.conflicts)}", "bold"))
            lines.append(Text.assemble(*(plain(marks[one.op][0].format(one.text), marks[one.op][1]) for one in spans)))
    for name in LISTS:
        diff = getattr(found, name)
        sides = (("only A", diff.only_a, "red"), ("only B", diff.only_b, "green"), ("shared", diff.shared, "dim"))
        if items := [plain(f"  {side}  {item}", style) for side, some, style in sides for item in some]:
            lines += [plain(f"\n{label(name)}", "bold"), *items]
    terminal.console().print(*lines, sep="\n", soft_wrap=True)


def merge(
    a: Side,
    b: Side,
    title: Settles = None,
    objective: Settles = None,
    summary: Settles = None,
    prefer: Annotated[
        Literal["a", "b"] | None, Option(help="Settle the other conflicts with this side's text.")
    ] = None,
    author: Author = None,
    as_json: AsJson = False,
) -> None:
    """Merge B into A's branch, three-way. Exits 1 on a conflict."""
    from forkmind.spaces import checkpoints

    with opened(settings := current_settings()) as database:
        settled = {"title": title, "objective": objective, "summary": summary}
        _print(checkpoints.merge(database, a, b, checkpoints.author_of(settings, author), settled, prefer), as_json)


COMMANDS: list[Callable[..., None]] = [create, draft, list_, show, compare, merge]
