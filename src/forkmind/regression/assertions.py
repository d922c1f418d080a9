"""What a test demands. These are also the shapes in its file, where a mistyped field is an error."""

from typing import Annotated, Any, Literal

from msgspec import Meta

from forkmind.history.models import Strict
from forkmind.wire.jsontext import dumps

Share = Annotated[float, Meta(ge=0, le=1)]
NonEmpty = Annotated[str, Meta(min_length=1)]
Sequencing = Literal["exact", "subsequence", "none"]


class ExpectedCall(Strict, frozen=True):
    """A tool call that must be made. Its arguments must hold `args`, and may hold more."""

    name: NonEmpty
    args: dict[str, Any] | None = None


class ToolAssertions(Strict, frozen=True, kw_only=True):
    """What a case demands of an answer's tool calls. `exact` allows no call but those in `called`."""

    called: list[ExpectedCall] = []
    not_called: list[NonEmpty] = []
    exact: bool = False


class Judge(Strict, frozen=True):
    """A model that scores the answer. Its model and provider are the test's own unless named."""

    rubric: NonEmpty
    threshold: Share = 0.7
    model: NonEmpty | None = None
    provider: NonEmpty | None = None
    upstream: NonEmpty | None = None


class Pattern(Strict, frozen=True, kw_only=True):
    """What an answer does, if it does all of this."""

    called: list[ExpectedCall] = []
    contains: list[NonEmpty] = []
    regex: list[NonEmpty] = []

    def in_words(self) -> str:
        phrases = []
        for call in self.called:
            arguments = f" with {dumps(call.args).decode()}" if call.args else ""
            phrases.append(f"calls {call.name}{arguments}")
        phrases += [f"says {phrase!r}" for phrase in self.contains]
        phrases += [f"matches /{pattern}/" for pattern in self.regex]
        return " and ".join(phrases)


class Sampling(Strict, frozen=True, kw_only=True):
    """How many trials a case needs at least, and the share of them that must pass."""

    repeat: Annotated[int, Meta(ge=1, le=1000)] = 1
    min_pass_rate: Share = 1.0


class Assertions(Strict, frozen=True, kw_only=True):
    """What a case demands of one answer."""

    contains: list[NonEmpty] = []
    not_contains: list[NonEmpty] = []
    regex: list[NonEmpty] = []
    min_similarity: Share | None = 0.3
    json_schema: dict[str, Any] | None = None
    tools: ToolAssertions | None = None
    judge: Judge | None = None
    never: Pattern | None = None
    sampling: Sampling | None = None


class RouteAssertions(Strict, frozen=True, kw_only=True):
    """What a trajectory demands of a path. `before` holds pairs of tool names."""

    sequence: Sequencing = "exact"
    ignore_args: bool = False
    stub_missing: bool = False
    not_called: list[NonEmpty] = []
    before: list[Annotated[list[NonEmpty], Meta(min_length=2, max_length=2)]] = []
    judge: Judge | None = None
