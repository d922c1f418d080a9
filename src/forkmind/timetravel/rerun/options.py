"""What the user asks of a rerun."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from forkmind.timetravel.edit.edits import Edit
from forkmind.timetravel.matching import Masks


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
    name: str | None = None
    key: str | None = field(default=None, repr=False)
    stdout_to_stderr: bool = False
