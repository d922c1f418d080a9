"""What to blame, and how much may be spent on it."""

from typing import Annotated, Any

from msgspec import Meta

from forkmind.blame.limits import DEFAULT_MAX_CALLS
from forkmind.history.models import Strict
from forkmind.regression.assertions import NonEmpty, Share
from forkmind.regression.option_ranges import check_ranges


class BlameOptions(Strict, frozen=True, kw_only=True):
    """The options of a blame.

    The behaviour is all of `tool`, `contains`, `regex` and `judge` together, or without them the node's own tool calls.
    A tool is `NAME` or `NAME:{json}`, and `judge` is a rubric that describes the behaviour. `instead_tool` and
    `instead_contains` say what should have happened. With `fresh`, no probe of an earlier blame is reused.
    Each `try_` option is a fix to measure, but `try_system`, `try_replace` and `try_patch` make one prompt together.
    `system` and `tools` fill the gaps of a reconstructed call.
    """

    tool: list[NonEmpty] = []
    contains: list[NonEmpty] = []
    regex: list[NonEmpty] = []
    judge: NonEmpty | None = None
    judge_threshold: Share = 0.7
    judge_model: NonEmpty | None = None
    judge_provider: NonEmpty | None = None
    judge_upstream: NonEmpty | None = None
    instead_tool: list[NonEmpty] = []
    instead_contains: list[NonEmpty] = []
    model: NonEmpty | None = None
    provider: NonEmpty | None = None
    upstream: NonEmpty | None = None
    max_calls: Annotated[int, Meta(ge=0, le=100_000)] = DEFAULT_MAX_CALLS
    max_cost: Annotated[float, Meta(ge=0, le=1_000_000)] | None = None
    jobs: Annotated[int, Meta(ge=1, le=256)] = 4
    retries: Annotated[int, Meta(ge=0, le=20)] = 2
    timeout_s: Annotated[float, Meta(gt=0, le=86400)] = 600.0
    fresh: bool = False
    try_hint: NonEmpty | None = None
    try_system: str | None = None
    try_replace: dict[str, str] = {}
    try_patch: dict[str, str] = {}
    try_tools: list[dict[str, Any]] | None = None
    system: NonEmpty | None = None
    tools: list[dict[str, Any]] | None = None


def check_options(options: BlameOptions) -> None:
    """Refuse options that are out of range. Making a `BlameOptions` checks nothing."""
    check_ranges(options)
