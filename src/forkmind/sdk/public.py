"""The public names that `forkmind` imports on first use."""

from forkmind._version import __version__
from forkmind.access.tokens import NewToken, Token
from forkmind.blame.bisect.models import BisectAnswer, BisectEstimate, Bisection, BisectProbe, BisectTally
from forkmind.blame.models import BlameEstimate, BlameProgress, BlameReport, Cause, Link, Quote, Rate, TriedFix
from forkmind.blame.offload_check.models import CheckedStep, OffloadCheck, OffloadCheckEstimate
from forkmind.blame.options import BlameOptions
from forkmind.blame.spans import Mark
from forkmind.capsules.errors import DamagedError, ForgottenError, MissingKeyError
from forkmind.capsules.models import (
    Capsule,
    CapsuleCheck,
    CapsulePage,
    CapsuleStats,
    Copy,
    Dag,
    Forgotten,
    Holder,
    Holders,
    Messages,
    Replica,
    Replication,
    Restored,
    Saved,
    Segment,
    Synced,
    Upgrade,
)
from forkmind.errors import AmbiguousRefError, ForkMindError, InputError, NotFoundError, StoreError
from forkmind.explain.models import ConversationShare, Evidence, Explanation, Finding, Share, StepContext
from forkmind.history.files.receiving import ReceivedRun, ReceivedRuns
from forkmind.history.maintenance.repair import Repair
from forkmind.history.models import (
    Attempt,
    AuthorTotals,
    Backup,
    Hit,
    Meta,
    ModelTotals,
    Node,
    Page,
    Removal,
    Run,
    Stats,
    Summary,
    Tag,
    Totals,
    Transfer,
    Turn,
    Verification,
)
from forkmind.history.read.excerpts import Excerpt
from forkmind.history.read.other_call_listing import OtherCall, OtherCallDetails
from forkmind.history.read.run_details import RunDetails, RunFiles, StepFiles
from forkmind.history.read.steps.models import (
    AddedText,
    AddedTool,
    Addition,
    RunStep,
    StepCall,
    StepResult,
    SubagentLink,
)
from forkmind.history.records import Offloaded, Reconstructed
from forkmind.history.space_records import ChatTurn, Checkpoint, Space
from forkmind.offload.savings import OffloadSavings
from forkmind.reconstruct.importing import ImportedRuns
from forkmind.regression.assertions import (
    Assertions,
    CodeCheck,
    ExpectedCall,
    Judge,
    Limits,
    Pattern,
    RouteAssertions,
    Sampling,
    ToolAssertions,
)
from forkmind.regression.case_files import Pins
from forkmind.regression.model import Pin
from forkmind.regression.options import RunOptions
from forkmind.regression.results import Check, Report, Trial, Verdict
from forkmind.regression.run_pinning.pinning import PinnedRun
from forkmind.regression.suites.calibrating import CalibratedTest, Calibration
from forkmind.regression.suites.models import (
    Cell,
    Divergence,
    FailedCell,
    FailureGroup,
    MatrixEstimate,
    MatrixOptions,
    MatrixReport,
    PastResult,
    Scenario,
    VariantComparison,
    VariantSummary,
)
from forkmind.sdk.capsules import Capsules
from forkmind.sdk.project import Project, open
from forkmind.sdk.recording import Recorded, record
from forkmind.sdk.regression import Regressions, Trajectories
from forkmind.sdk.spaces import Checkpoints, Sessions, Spaces
from forkmind.sdk.suites import Suites
from forkmind.sdk.tokens import Tokens
from forkmind.sharing.models import FoundSecret, Shared, ShareListing
from forkmind.spaces.models import (
    ChatReply,
    CheckpointDiff,
    Draft,
    HeadMovedError,
    ListDiff,
    MergeConflictError,
    NoReplyError,
    Session,
    SessionContext,
    SessionHit,
    SessionTurn,
    SpaceView,
)
from forkmind.sync.transfers import SyncedRun
from forkmind.timetravel.compare import CallDiff, Comparison, ConversationDiff, Figures, MessageDiff, StepDiff
from forkmind.timetravel.edit.dispatch import Branch
from forkmind.timetravel.edit.edits import Edit
from forkmind.timetravel.filediff.files import ChangedFile, ChangedFiles
from forkmind.timetravel.jsondiff import Change
from forkmind.timetravel.rerun.cassette import Miss
from forkmind.timetravel.rerun.drift_search import Drift
from forkmind.timetravel.rerun.remedies import Remedy
from forkmind.timetravel.rerun.result import Rerun
from forkmind.timetravel.rerun.side_by_side import RerunTable, RerunVariant
from forkmind.timetravel.rerun.workplace import RerunCheck
from forkmind.timetravel.resend.fork import Fork
from forkmind.timetravel.resend.replay import Replay
from forkmind.timetravel.textdiff import Span
from forkmind.wire.neutral import ToolCall

__all__ = [
    "AddedText",
    "AddedTool",
    "Addition",
    "AmbiguousRefError",
    "Assertions",
    "Attempt",
    "AuthorTotals",
    "Backup",
    "BisectAnswer",
    "BisectEstimate",
    "BisectProbe",
    "BisectTally",
    "Bisection",
    "BlameEstimate",
    "BlameOptions",
    "BlameProgress",
    "BlameReport",
    "Branch",
    "CalibratedTest",
    "Calibration",
    "CallDiff",
    "Capsule",
    "CapsuleCheck",
    "CapsulePage",
    "CapsuleStats",
    "Capsules",
    "Cause",
    "Cell",
    "Change",
    "ChangedFile",
    "ChangedFiles",
    "ChatReply",
    "ChatTurn",
    "Check",
    "CheckedStep",
    "Checkpoint",
    "CheckpointDiff",
    "Checkpoints",
    "CodeCheck",
    "Comparison",
    "ConversationDiff",
    "ConversationShare",
    "Copy",
    "Dag",
    "DamagedError",
    "Divergence",
    "Draft",
    "Drift",
    "Edit",
    "Evidence",
    "Excerpt",
    "ExpectedCall",
    "Explanation",
    "FailedCell",
    "FailureGroup",
    "Figures",
    "Finding",
    "Forgotten",
    "ForgottenError",
    "Fork",
    "ForkMindError",
    "FoundSecret",
    "HeadMovedError",
    "Hit",
    "Holder",
    "Holders",
    "ImportedRuns",
    "InputError",
    "Judge",
    "Limits",
    "Link",
    "ListDiff",
    "Mark",
    "MatrixEstimate",
    "MatrixOptions",
    "MatrixReport",
    "MergeConflictError",
    "MessageDiff",
    "Messages",
    "Meta",
    "Miss",
    "MissingKeyError",
    "ModelTotals",
    "NewToken",
    "NoReplyError",
    "Node",
    "NotFoundError",
    "OffloadCheck",
    "OffloadCheckEstimate",
    "OffloadSavings",
    "Offloaded",
    "OtherCall",
    "OtherCallDetails",
    "Page",
    "PastResult",
    "Pattern",
    "Pin",
    "PinnedRun",
    "Pins",
    "Project",
    "Quote",
    "Rate",
    "ReceivedRun",
    "ReceivedRuns",
    "Reconstructed",
    "Recorded",
    "Regressions",
    "Remedy",
    "Removal",
    "Repair",
    "Replay",
    "Replica",
    "Replication",
    "Report",
    "Rerun",
    "RerunCheck",
    "RerunTable",
    "RerunVariant",
    "Restored",
    "RouteAssertions",
    "Run",
    "RunDetails",
    "RunFiles",
    "RunOptions",
    "RunStep",
    "Sampling",
    "Saved",
    "Scenario",
    "Segment",
    "Session",
    "SessionContext",
    "SessionHit",
    "SessionTurn",
    "Sessions",
    "Share",
    "ShareListing",
    "Shared",
    "Space",
    "SpaceView",
    "Spaces",
    "Span",
    "Stats",
    "StepCall",
    "StepContext",
    "StepDiff",
    "StepFiles",
    "StepResult",
    "StoreError",
    "SubagentLink",
    "Suites",
    "Summary",
    "Synced",
    "SyncedRun",
    "Tag",
    "Token",
    "Tokens",
    "ToolAssertions",
    "ToolCall",
    "Totals",
    "Trajectories",
    "Transfer",
    "Trial",
    "TriedFix",
    "Turn",
    "Upgrade",
    "VariantComparison",
    "VariantSummary",
    "Verdict",
    "Verification",
    "__version__",
    "open",
    "record",
]
