"""Comparing two agents of saved fan-outs: their files and their calls."""

import difflib
import os
from pathlib import Path
from typing import NamedTuple

from forkmind.livebranch.models import CONTROL, AgentDiff, AgentResult, FanOut, FileDiff
from forkmind.store.database import Database
from forkmind.timetravel.compare import Comparison, compare

_MAX_DIFFED_BYTES = 1 << 20
_MAX_DIFFED_FILES = 200


class Side(NamedTuple):
    """One side of a comparison: an agent, with the fan-out that it is part of."""

    fan_out: FanOut
    agent: AgentResult

    @property
    def folder(self) -> Path:
        """The fan-out's results folder."""
        return Path(self.fan_out.snapshot.results)

    @property
    def files(self) -> Path:
        """The folder of the files that the agent added or changed."""
        return self.folder / "files" / self.agent.name


def compare_sides(database: Database, a: Side, b: Side) -> AgentDiff:
    return AgentDiff(
        a=a.agent.name, b=b.agent.name, files=_compare_files(a, b), calls=_compare_calls(database, a.agent, b.agent)
    )


def _compare_calls(database: Database, a: AgentResult, b: AgentResult) -> Comparison | None:
    if not a.node or not b.node:
        return None
    if CONTROL in (a.name, b.name):  # The control's run began earlier, so only the last calls are compared.
        return compare(database, a.node, b.node)
    return compare(database, f"run:{a.run}", f"run:{b.run}")


def _compare_files(a: Side, b: Side) -> list[FileDiff]:
    changed_in_a = {change.path: change.after for change in a.agent.changed}
    changed_in_b = {change.path: change.after for change in b.agent.changed}
    unshared_changes = changed_in_a.items() ^ changed_in_b.items()
    diffs: list[FileDiff] = []
    for path in sorted({path for path, _ in unshared_changes}):
        # A file that one side left alone was saved, as it was before, because the other side changed it.
        file_a = a.files / path if path in changed_in_a else b.folder / "base" / path
        file_b = b.files / path if path in changed_in_b else a.folder / "base" / path
        patch = _patch(path, file_a, file_b) if len(diffs) < _MAX_DIFFED_FILES else "Not shown."
        diffs.append(FileDiff(path, patch))
    return diffs


def _lines(file: Path) -> list[str] | None:
    """Return the lines to compare, or None for a file that is binary or too large."""
    if file.is_symlink():
        return [f"link to {file.readlink()}\n"]
    if not file.is_file():
        return []
    if file.stat().st_size > _MAX_DIFFED_BYTES:
        return None
    try:
        text = file.read_bytes().decode()  # Taken exactly: a changed line ending or encoding is a change too.
    except UnicodeError:
        return None
    if "\0" in text:
        return None
    return [line if line.endswith("\n") else f"{line}\n" for line in text.splitlines(keepends=True)]


def _patch(path: str, a: Path, b: Path) -> str:
    """Return a unified diff of two files, or a sentence on why there is none."""
    old = _lines(a)
    new = _lines(b)
    if old is not None and new is not None and old != new:
        return "".join(difflib.unified_diff(old, new, f"a/{path}", f"b/{path}"))
    if os.path.lexists(a) != os.path.lexists(b):
        return "Only A has it." if os.path.lexists(a) else "Only B has it."
    if old is None or new is None:
        return "They differ, and are binary or over 1 MiB."
    return "They differ in kind, mode or line ending."
