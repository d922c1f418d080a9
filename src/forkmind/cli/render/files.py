"""Draws changed files, and their diffs."""

from collections.abc import Iterator

from rich.text import Text

from forkmind.cli.render.terminal import plain
from forkmind.timetravel.filediff.files import ChangedFile, ChangedFiles

_SIGNS_AND_STYLES = {"added": ("+", "green"), "changed": ("~", "yellow"), "removed": ("-", "red")}
_PATCH_STYLES = {"+": "green", "-": "red", "@": "cyan", "\\": "dim"}


def path_text(path: str, style: str = "") -> Text:
    """A file's name on one line, with its spaces kept."""
    return plain(path.replace("\n", "\\n").replace("\t", "\\t"), style)


def file_lines(files: ChangedFiles, title: str) -> Iterator[Text]:
    """Yield a heading, and each file with its diff if it has one. Yields nothing if there is nothing to say."""
    if not files.total and not files.notes:
        return
    yield plain(f"\n{title} ({files.total:,})", "bold")
    for note in files.notes:
        yield plain(f"  {note}", "dim")
    for file in files.items:
        yield from _one_file(file)
    if left_out := files.total - len(files.items):
        yield plain(f"  … and {left_out:,} more; add --full", "dim")


def _one_file(file: ChangedFile) -> Iterator[Text]:
    sign, style = _SIGNS_AND_STYLES[file.op]
    line = plain(f"  {sign} ", style) + path_text(file.path, style)
    if file.notes:
        line += plain(f"  {' '.join(file.notes)}", "dim")
    yield line
    if file.patch:
        lines = file.patch.removesuffix("\n").split("\n")
        yield Text("\n").join(plain(f"      {line}", _PATCH_STYLES.get(line[:1], "")) for line in lines)
