"""Comparing two agents of saved fan-outs: their files and their calls."""

import difflib
import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from forkmind.livebranch.models import CONTROL, AgentDiff, AgentResult, FanOut, FileDiff
from forkmind.store.database import Database
from forkmind.timetravel.compare import Comparison, compare

_MAX_DIFFED_BYTES = 1 << 20
_MAX_DIFFED_FILES = 200


class Side(NamedTuple):
    fan_out: FanOut
    agent: AgentResult

    @property
    def folder(self) -> Path:
        return Path(self.fan_out.snapshot.results)

    @property
    def files(self) -> Path:
        """Those that it added or changed."""
        return self.folder / "files" / self.agent.name


def compare_sides(database: Database, a: Side, b: Side) -> AgentDiff:
    return AgentDiff(a.agent.name, b.agent.name, _files(a, b), _calls(database, a.agent, b.agent))


def _calls(database: Database, a: AgentResult, b: AgentResult) -> Comparison | None:
    if not (a.node and b.node):
        return None
    if CONTROL in (a.name, b.name):  # The control's run began earlier.
        return compare(database, a.node, b.node)
    return compare(database, f"run:{a.run}", f"run:{b.run}")


def _files(a: Side, b: Side) -> list[FileDiff]:
    in_a, in_b = ({one.path: one.after for one in side.agent.changed} for side in (a, b))
    found = []
    for number, path in enumerate(sorted({path for path, _ in in_a.items() ^ in_b.items()})):
        old = a.files / path if path in in_a else b.folder / "base" / path
        new = b.files / path if path in in_b else a.folder / "base" / path
        found.append(FileDiff(path, _patch(path, old, new) if number < _MAX_DIFFED_FILES else "Not shown."))
    return found


def _lines(file: Path) -> list[str] | None:
    if file.is_symlink():
        return [f"link to {file.readlink()}\n"]
    if not file.is_file():
        return []
    with suppress(UnicodeError):
        if file.stat().st_size <= _MAX_DIFFED_BYTES and "\0" not in (text := file.read_bytes().decode()):
            return [line if line.endswith("\n") else f"{line}\n" for line in text.splitlines(keepends=True)]
    return None


def _patch(path: str, a: Path, b: Path) -> str:
    old, new = _lines(a), _lines(b)
    if old is not None and new is not None and old != new:
        return "".join(difflib.unified_diff(old, new, f"a/{path}", f"b/{path}"))
    if os.path.lexists(a) != os.path.lexists(b):
        return f"Only {'A' if os.path.lexists(a) else 'B'} has it."
    if old is None or new is None:
        return "They differ, and are binary or over 1 MiB."
    return "They differ in kind, mode or line ending."
