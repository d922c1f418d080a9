"""What a comparison holds."""

from typing import Literal

from forkmind.history.models import Model
from forkmind.timetravel.jsondiff import Change
from forkmind.timetravel.textdiff import Span

Status = Literal["same", "changed", "added", "removed"]


class Figures(Model, frozen=True):
    """Null where either side is unknown."""

    input_tokens: int | None
    output_tokens: int | None
    cached_tokens: int | None
    cost: float | None
    duration_ms: float | None


class MessageDiff(Model, frozen=True):
    """`a` and `b` are its numbers on each side, 0 for a system field. A message that is the same has no spans."""

    op: Status
    role: str
    a: int | None
    b: int | None
    spans: list[Span]


class CallDiff(Model, frozen=True):
    op: Status
    name: str
    arguments: list[Change]


class StepDiff(Model, frozen=True):
    number: int
    a: str | None
    b: str | None
    same_request: bool
    same_reply: bool


class Comparison(Model, frozen=True):
    """Deltas are B less A. For runs they cover every step, and the detail is that of the first step that differs."""

    kind: Literal["nodes", "runs"]
    a: str
    b: str
    common_ancestor: str | None
    first_difference: str | None
    parted_at: list[str | None]
    parameters: list[Change]
    messages: list[MessageDiff]
    reasoning: list[Span]
    reply: list[Span]
    tool_calls: list[CallDiff]
    figures: list[Figures]
    deltas: Figures
    steps: list[StepDiff]
