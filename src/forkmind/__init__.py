"""ForkMind: version control for what a model sees.

The names in `__all__` are the public Python API, described in docs/api.md. Every module is private.
They are imported on first use, so that importing this package costs nearly nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from forkmind._version import __version__
from forkmind.errors import AmbiguousRefError, ForkMindError, InputError, NotFoundError, StoreError

if TYPE_CHECKING:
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
    from forkmind.wire.neutral import ToolCall
else:

    def __getattr__(name: str) -> object:
        if name in __all__:
            for module in ("history.models", "sdk.project"):
                if name in vars(found := import_module(f"forkmind.{module}")):
                    return getattr(found, name)
        raise AttributeError(f"module 'forkmind' has no attribute {name!r}")


__all__ = [
    "AmbiguousRefError",
    "Attempt",
    "ForkMindError",
    "Hit",
    "InputError",
    "Meta",
    "ModelTotals",
    "Node",
    "NotFoundError",
    "Page",
    "Project",
    "Run",
    "Stats",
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
