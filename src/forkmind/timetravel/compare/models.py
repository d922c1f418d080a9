"""What a comparison holds."""

from typing import Literal

from forkmind.history.models import Model
from forkmind.timetravel.filediff.files import ChangedFiles
from forkmind.timetravel.jsondiff import Change
from forkmind.timetravel.textdiff import Span

Status = Literal["same", "changed", "added", "removed"]
ConversationStatus = Literal["same", "wording", "route", "failed", "new", "gone"]
PairedBy = Literal["task", "similarity", "guess"]


class Figures(Model, frozen=True):
    """What one side of a comparison spent, or the difference between the sides. What is unknown is null."""

    input_tokens: int | None
    output_tokens: int | None
    cached_tokens: int | None
    cost: float | None
    duration_ms: float | None


class MessageDiff(Model, frozen=True):
    """How one message differs between the sides.

    `a` and `b` are its numbers on each side, 0 for a system field. A message that is the same has no spans.
    """

    op: Status
    role: str
    a: int | None
    b: int | None
    spans: list[Span]


class CallDiff(Model, frozen=True):
    """How one tool call differs between the two replies."""

    op: Status
    name: str
    arguments: list[Change]


class StepDiff(Model, frozen=True):
    """One step of two runs. `a` and `b` are its nodes, and null where a run lacks the step.

    `number` is its place in the comparison. `a_ref` and `b_ref` name the attempts, and `a_step` and `b_step` are their
    numbers in their runs. `before_branch` marks a step that one run had made when the other branched from it.
    """

    number: int
    a: str | None
    b: str | None
    same_request: bool
    same_reply: bool
    a_ref: str | None = None
    b_ref: str | None = None
    a_step: int | None = None
    b_step: int | None = None
    before_branch: bool = False


class ConversationDiff(Model, frozen=True, kw_only=True):
    """One conversation of two runs. Its route is the tool calls that it made, with their arguments.

    `a_step` and `b_step` are its first step in each run. `a_ref` and `b_ref` name the attempts that show the
    difference, or else the last ones. `steps` has the numbers of its steps in the comparison.
    """

    task: str
    status: ConversationStatus
    same_route: bool
    difference: str | None
    paired_by: PairedBy | None
    is_subagent: bool
    a_step: int | None
    b_step: int | None
    a_ref: str | None
    b_ref: str | None
    steps: list[int]


class Comparison(Model, frozen=True):
    """How two nodes, or two runs, differ.

    Deltas are B less A. For runs they cover every step, and the detail is that of the first step that differs.
    `ancestor_ref` names an attempt of the common ancestor that one of the sides made or continued.
    `files` compares the workspaces at the end of two runs, and is null unless both were recorded.
    `conversations` are in A's order, followed by those that only B has. `route_changed` is true if one of them changed
    its route, failed or is gone. For nodes, it is true if the tool calls differ or a call failed.
    """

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
    ancestor_ref: str | None = None
    files: ChangedFiles | None = None
    conversations: list[ConversationDiff] = []
    route_changed: bool = False
