"""Errors that users see. Each message names its cause and its remedy.

The core raises these; each surface translates them once, into an exit code or an HTTP status. A message from the core
reads the same in Python, the dashboard and the terminal, so it gives its remedy in words and never names a flag.
"""

from collections.abc import Sequence


class ForkMindError(Exception):
    """An operation failed.

    `options` names the options that the remedy speaks of, such as `live_from`. The command line adds their flags.
    """

    exit_code = 1
    http_status = 500
    title = "operation failed"
    code = "INTERNAL"  # For the capsule routes and MCP.

    def __init__(self, *args: object, options: Sequence[str] = ()) -> None:
        super().__init__(*args)
        self.options = tuple(options)


class InputError(ForkMindError):
    """An argument, a file or a setting is not usable."""

    exit_code = 2
    http_status = 400
    title = "bad input"
    code = "INVALID_INPUT"


class NotFoundError(InputError):
    """A ref, tag or run names nothing."""

    http_status = 404
    code = "NOT_FOUND"

    def __init__(self, what: str, message: str) -> None:
        super().__init__(message)
        self.title = f"{what} not found"


class AmbiguousRefError(InputError):
    """A prefix names more than one thing."""

    title = "ambiguous ref"


class TooLargeError(InputError):
    """Input is past a stated limit."""

    http_status = 413
    title = "too large"


class ForbiddenError(InputError):
    """A shared server does not do this."""

    http_status = 403
    title = "forbidden"


class StoreError(ForkMindError):
    """The store cannot be read or written."""

    http_status = 503
    title = "store unavailable"


class UpstreamError(ForkMindError):
    """A provider could not be reached, or its connection broke."""

    http_status = 502
    title = "upstream unreachable"


class DatabaseAwayError(StoreError):
    """A database across the network cannot be reached."""
