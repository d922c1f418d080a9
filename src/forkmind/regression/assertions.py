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
    """How many trials a test needs at least, and the share of them that must pass."""

    repeat: Annotated[int, Meta(ge=1, le=1000)] = 1
    min_pass_rate: Share = 1.0


class Limits(Strict, frozen=True, kw_only=True, omit_defaults=True):
    """The most that one trial's answers may take together. Failed attempts, waits and the judge do not count."""

    tokens: Annotated[int, Meta(ge=1)] | None = None
    cost: Annotated[float, Meta(gt=0, le=1e6)] | None = None
    steps: Annotated[int, Meta(ge=1)] | None = None
    seconds: Annotated[float, Meta(gt=0, le=1e6)] | None = None

    def in_words(self) -> dict[str, str]:
        """Return the name of each limit's check, by field."""
        words = {}
        if self.tokens:
            words["tokens"] = f"at most {self.tokens} tokens"
        if self.cost:
            words["cost"] = f"at most ${self.cost:g}"
        if self.steps:
            words["steps"] = f"at most {self.steps} steps"
        if self.seconds:
            words["seconds"] = f"at most {self.seconds:g} s"
        return words


class CodeCheck(Strict, frozen=True, kw_only=True, omit_defaults=True):
    """A check that the user wrote: either a Python `function`, as `FILE:NAME`, or a shell `command`."""

    function: NonEmpty | None = None
    command: NonEmpty | None = None
    timeout_s: Annotated[float, Meta(gt=0, le=3600)] = 30.0

    def in_words(self) -> str:
        return f"function {self.function}" if self.function else f"command {self.command}"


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
    limits: Limits | None = None
    code: list[CodeCheck] = []


class RouteAssertions(Strict, frozen=True, kw_only=True):
    """What a trajectory demands of a path. `before` holds pairs of tool names.

    `results` has a fixed result, by tool name, for calls that the baseline has no result for.
    """

    sequence: Sequencing = "exact"
    ignore_args: bool = False
    stub_missing: bool = False
    not_called: list[NonEmpty] = []
    before: list[Annotated[list[NonEmpty], Meta(min_length=2, max_length=2)]] = []
    judge: Judge | None = None
    results: dict[NonEmpty, str] = {}
    sampling: Sampling | None = None
    limits: Limits | None = None
    code: list[CodeCheck] = []
