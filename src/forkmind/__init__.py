"""ForkMind: version control for what a model sees.

The names in `__all__` are the public Python API, described in docs/api.md. Every module is private.
They are imported on first use, so that importing this package costs nearly nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from forkmind._version import __version__
from forkmind.errors import AmbiguousRefError, ForkMindError, InputError, NotFoundError, StoreError

if TYPE_CHECKING:
    from forkmind.sdk.public import (
        Attempt,
        Branch,
        CallDiff,
        Change,
        Comparison,
        Edit,
        Figures,
        Fork,
        Hit,
        MessageDiff,
        Meta,
        Miss,
        ModelTotals,
        Node,
        Page,
        Project,
        Replay,
        Rerun,
        Run,
        Span,
        Stats,
        StepDiff,
        Summary,
        Tag,
        ToolCall,
        Totals,
        Transfer,
        Turn,
        Verification,
        open,
    )
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'forkmind' has no attribute {name!r}")
        return getattr(import_module("forkmind.sdk.public"), name)


__all__ = [
    "AmbiguousRefError",
    "Attempt",
    "Branch",
    "CallDiff",
    "Change",
    "Comparison",
    "Edit",
    "Figures",
    "Fork",
    "ForkMindError",
    "Hit",
    "InputError",
    "MessageDiff",
    "Meta",
    "Miss",
    "ModelTotals",
    "Node",
    "NotFoundError",
    "Page",
    "Project",
    "Replay",
    "Rerun",
    "Run",
    "Span",
    "Stats",
    "StepDiff",
    "StoreError",
    "Summary",
    "Tag",
    "ToolCall",
    "Totals",
    "Transfer",
    "Turn",
    "Verification",
    "__version__",
    "open",
]
