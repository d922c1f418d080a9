"""What the user asks of a rerun."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from forkmind.errors import InputError
from forkmind.timetravel.edit.edits import Edit
from forkmind.timetravel.matching import Masks
from forkmind.timetravel.restore.sources import Restore


class GivenCall(NamedTuple):
    """A tool call that is put in the model's mouth."""

    name: str
    arguments: dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class RerunOptions:
    """What the user asks of a rerun."""

    offline: bool = False
    live_from: int | None = None
    edit: Edit = field(default_factory=Edit)
    masks: Masks = field(default_factory=Masks)
    allow_drift: bool = False
    strict: bool = False  # Fail if recorded calls go unused.
    replies: Mapping[int, str] = field(default_factory=dict)  # The model's text, by step.
    calls: Mapping[int, Sequence[GivenCall]] = field(default_factory=dict)  # The model's tool calls, by step.
    restore: Restore | None = None
    in_copy: bool = False  # Run in a copy of today's files, even if nothing is restored.
    workspace: Path | None = None  # Today's folder, where it is not the recorded one. It is copied.
    keep_workspace: bool = False
    check: str | None = None  # A shell command, which runs where the program ran.
    max_calls: int | None = None
    max_cost: float | None = None
    quiet: bool = False  # Keep the program's output and the notes for the result, and leave standard input alone.
    probe: str | None = None  # Makes it a probe, which is folded away, and is removed with the attempt of this id.
    name: str | None = None
    key: str | None = field(default=None, repr=False)
    stdout_to_stderr: bool = False

    @property
    def needs_copy(self) -> bool:
        return bool(self.restore or self.in_copy or self.workspace or self.keep_workspace)


def chosen_restore(*, restore: bool, restore_all: bool) -> Restore | None:
    if restore and restore_all:
        raise InputError(
            "A rerun has either today's files without the run's changes, or the files as they were. Choose one.",
            options=("restore", "restore_all"),
        )
    if restore_all:
        return "all"
    return "changes" if restore else None
