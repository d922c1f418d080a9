"""Comparing two agents of saved fan-outs: their files and their calls."""

import os
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from forkmind.history.read.nodes import read_attempt, turn_of
from forkmind.history.read.refs import attempt_ref
from forkmind.history.read.runs import steps_of
from forkmind.livebranch.models import CONTROL, AgentDiff, AgentResult, FanOut, FileChange, FileDiff
from forkmind.store.database import Connection, Database
from forkmind.timetravel.compare import Comparison, Figures, compare
from forkmind.timetravel.compare.nodes import deltas_of, figures_of
from forkmind.timetravel.filediff.patches import unified_patch

_COPIES_GONE = "The content cannot be shown, because the saved files were removed."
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


class _Calls(NamedTuple):
    """An agent's calls since the branch point: the last one's attempt, and what they spent together."""

    last_ref: str
    spent: Figures


class _Version(NamedTuple):
    """A file as one side has it, with the place of its saved copy. The fingerprint is None if that side lacks it."""

    fingerprint: str | None
    copy: Path

    @property
    def is_gone(self) -> bool:
        return self.fingerprint is not None and not os.path.lexists(self.copy)


def compare_sides(database: Database, a: Side, b: Side) -> AgentDiff:
    return AgentDiff(
        a=a.agent.name, b=b.agent.name, files=_compare_files(a, b), calls=_compare_calls(database, a.agent, b.agent)
    )


def _compare_calls(database: Database, a: AgentResult, b: AgentResult) -> Comparison | None:
    with database.read() as connection:
        calls_a = _calls_of(connection, a)
        calls_b = _calls_of(connection, b)
    if calls_a is None or calls_b is None:
        return None
    if CONTROL not in (a.name, b.name):
        return compare(database, f"run:{a.run}", f"run:{b.run}")
    # The control's run began earlier, so its steps do not pair with a child's. A last call has all that led up to it.
    comparison = compare(database, calls_a.last_ref, calls_b.last_ref)
    return replace(
        comparison,
        a=calls_a.last_ref,
        b=calls_b.last_ref,
        figures=[calls_a.spent, calls_b.spent],
        deltas=deltas_of(calls_a.spent, calls_b.spent),
    )


def _calls_of(connection: Connection, agent: AgentResult) -> _Calls | None:
    """Return the calls that an agent's result counts, if the history has them. Its run may have gone on since."""
    steps = steps_of(connection, agent.run)
    ends_by_ref = {
        attempt_ref(connection, node.id, attempt.id): end
        for end, (node, attempt) in enumerate(steps, 1)
        if node.id == agent.node
    }
    if not ends_by_ref:
        return None
    last_ref = agent.ref if agent.ref in ends_by_ref else list(ends_by_ref)[-1]
    counted = steps[: ends_by_ref[last_ref]][-agent.calls :]
    attempts = [read_attempt(node, attempt) for node, attempt in counted]
    return _Calls(last_ref, figures_of([(meta, turn_of(outcome)) for meta, outcome in attempts]))


def _compare_files(a: Side, b: Side) -> list[FileDiff]:
    changes_a = {change.path: change for change in a.agent.changed}
    changes_b = {change.path: change for change in b.agent.changed}
    diffs: list[FileDiff] = []
    for path in sorted(changes_a.keys() | changes_b.keys()):
        version_a = _version(a, changes_a.get(path)) or _old_version(b, changes_b[path])
        version_b = _version(b, changes_b.get(path)) or _old_version(a, changes_a[path])
        if version_a.fingerprint == version_b.fingerprint:
            continue
        patch = _describe(path, version_a, version_b) if len(diffs) < _MAX_DIFFED_FILES else "Not shown."
        diffs.append(FileDiff(path, patch))
    return diffs


def _version(side: Side, change: FileChange | None) -> _Version | None:
    """Return what an agent made of a file, or None if it left the file alone."""
    return _Version(change.after, side.files / change.path) if change else None


def _old_version(side: Side, change: FileChange) -> _Version:
    """Return a file as it was before an agent changed it, which is how the other side still has it."""
    return _Version(change.before, side.folder / "base" / change.path)


def _describe(path: str, a: _Version, b: _Version) -> str:
    if not a.is_gone and not b.is_gone:
        return _patch(path, a.copy, b.copy)
    if a.fingerprint is None:
        return f"Only B has it. {_COPIES_GONE}"
    if b.fingerprint is None:
        return f"Only A has it. {_COPIES_GONE}"
    return f"They differ. {_COPIES_GONE}"


def _text(file: Path) -> str | None:
    """Return the text to compare, or None for a file that is binary or too large."""
    if file.is_symlink():
        return f"link to {file.readlink()}\n"
    if not file.is_file():
        return ""
    if file.stat().st_size > _MAX_DIFFED_BYTES:
        return None
    try:
        text = file.read_bytes().decode()  # Taken exactly: a changed line ending or encoding is a change too.
    except UnicodeError:
        return None
    return None if "\0" in text else text


def _patch(path: str, a: Path, b: Path) -> str:
    """Return a unified diff of two files, or a sentence on why there is none."""
    old = _text(a)
    new = _text(b)
    if old is not None and new is not None and old != new:
        return f"--- a/{path}\n+++ b/{path}\n{unified_patch(old, new)}"
    if os.path.lexists(a) != os.path.lexists(b):
        return "Only A has it." if os.path.lexists(a) else "Only B has it."
    if old is None or new is None:
        return "They differ, and are binary or over 1 MiB."
    return "They differ in kind or mode."
