"""Prints a checkpoint, and how two checkpoints differ."""

from collections.abc import Iterator

from rich.text import Text

from forkmind.cli.render import terminal
from forkmind.cli.render.terminal import plain
from forkmind.history.space_records import LISTS, PROSE, Checkpoint
from forkmind.spaces.context import brief, label
from forkmind.spaces.models import CheckpointDiff

_TEMPLATES_AND_STYLES = {"same": ("{}", ""), "removed": ("[-{}-]", "red"), "added": ("{{+{}+}}", "green")}


def print_checkpoint(checkpoint: Checkpoint, as_json: bool) -> None:
    if as_json:
        terminal.print_json(checkpoint)
        return
    print(terminal.printable(brief(checkpoint)))
    if checkpoint.parents:
        print(f"\nParents: {', '.join(checkpoint.parents)}")


def print_checkpoint_diff(diff: CheckpointDiff) -> None:
    heading = plain(f"A {diff.a} · B {diff.b} · common ancestor {diff.common_ancestor or 'none'}")
    terminal.console().print(heading, *_prose_lines(diff), *_list_lines(diff), sep="\n", soft_wrap=True)


def _prose_lines(diff: CheckpointDiff) -> Iterator[Text]:
    """The fields that hold prose, such as the summary, with their changed words marked."""
    for field in PROSE:
        spans = getattr(diff, field)
        if not spans:
            continue
        conflict = " (changed on both sides)" if field in diff.conflicts else ""
        yield plain(f"\n{label(field)}{conflict}", "bold")
        line = Text()
        for span in spans:
            template, style = _TEMPLATES_AND_STYLES[span.op]
            line.append_text(plain(template.format(span.text), style))
        yield line


def _list_lines(diff: CheckpointDiff) -> Iterator[Text]:
    """The fields that hold lists, such as the decisions, with the side that has each item."""
    for field in LISTS:
        sides = getattr(diff, field)
        notes = dict.fromkeys(sides.removed_by_merge, " (a merge removes it)")
        items = [
            *(plain(f"  only A  {item}{notes.get(item, '')}", "red") for item in sides.only_a),
            *(plain(f"  only B  {item}{notes.get(item, '')}", "green") for item in sides.only_b),
            *(plain(f"  shared  {item}", "dim") for item in sides.shared),
        ]
        if items:
            yield plain(f"\n{label(field)}", "bold")
            yield from items
