"""The public names that `forkmind` imports on first use."""

from forkmind.history.models import (
    Attempt,
    Hit,
    Meta,
    ModelTotals,
    Node,
    Page,
    Run,
    Stats,
    Summary,
    Tag,
    Totals,
    Transfer,
    Turn,
    Verification,
)
from forkmind.sdk.project import Project, open
from forkmind.timetravel.cassette import Miss
from forkmind.timetravel.compare import CallDiff, Comparison, Figures, MessageDiff, StepDiff
from forkmind.timetravel.edits import Edit
from forkmind.timetravel.fork import Fork
from forkmind.timetravel.jsondiff import Change
from forkmind.timetravel.replay import Replay
from forkmind.timetravel.rerun import Rerun
from forkmind.timetravel.sending import Branch
from forkmind.timetravel.textdiff import Span
from forkmind.wire.neutral import ToolCall

__all__ = [
    "Attempt",
    "Branch",
    "CallDiff",
    "Change",
    "Comparison",
    "Edit",
    "Figures",
    "Fork",
    "Hit",
    "MessageDiff",
    "Meta",
    "Miss",
    "ModelTotals",
    "Node",
    "Page",
    "Project",
    "Replay",
    "Rerun",
    "Run",
    "Span",
    "Stats",
    "StepDiff",
    "Summary",
    "Tag",
    "ToolCall",
    "Totals",
    "Transfer",
    "Turn",
    "Verification",
    "open",
]
