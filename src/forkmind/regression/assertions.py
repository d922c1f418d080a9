"""What a test demands. These are also the shapes in its file, where a mistyped field is an error."""

from typing import Annotated, Any, Literal

from msgspec import Meta

from forkmind.history.models import Strict

Share = Annotated[float, Meta(ge=0, le=1)]
Filled = Annotated[str, Meta(min_length=1)]
Sequencing = Literal["exact", "subsequence", "none"]


class ExpectedCall(Strict, frozen=True):
    """The call's arguments must hold `args`, and may hold more."""

    name: Filled
    args: dict[str, Any] | None = None


class ToolAssertions(Strict, frozen=True, kw_only=True):
    """`exact` allows no call but those in `called`."""

    called: list[ExpectedCall] = []
    not_called: list[Filled] = []
    exact: bool = False


class Judge(Strict, frozen=True):
    """A model that scores the answer. Its model and provider are the test's own unless named."""

    rubric: Filled
    threshold: Share = 0.7
    model: Filled | None = None
    provider: Filled | None = None
    upstream: Filled | None = None


class Assertions(Strict, frozen=True, kw_only=True):
    """What a case demands of one answer."""

    contains: list[Filled] = []
    not_contains: list[Filled] = []
    regex: list[Filled] = []
    min_similarity: Share | None = 0.3
    json_schema: dict[str, Any] | None = None
    tools: ToolAssertions | None = None
    judge: Judge | None = None


class RouteAssertions(Strict, frozen=True, kw_only=True):
    """What a trajectory demands of a path. `before` holds pairs of tool names."""

    sequence: Sequencing = "exact"
    ignore_args: bool = False
    stub_missing: bool = False
    not_called: list[Filled] = []
    before: list[Annotated[list[Filled], Meta(min_length=2, max_length=2)]] = []
    judge: Judge | None = None
