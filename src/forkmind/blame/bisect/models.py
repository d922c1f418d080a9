"""What a bisect is asked, and what it reports."""

from typing import Annotated, Literal

from msgspec import Meta

from forkmind.blame.models import BlameReport
from forkmind.history.models import Model, Strict
from forkmind.regression.assertions import NonEmpty
from forkmind.wire.neutral import ToolCall

BisectVerdict = Literal["found", "always", "not-reproduced", "inconclusive"]

DEFAULT_MAX_RERUNS = 100


class BisectOptions(Strict, frozen=True, kw_only=True):
    """The options of a bisect.

    `check` is a shell command and `judge` a rubric, and either says what a good run is. Without them the program's exit
    code does. `timeout_s` is for one rerun with its check. The limits on calls and cost cover the judge and the blame.
    """

    check: NonEmpty | None = None
    judge: NonEmpty | None = None
    judge_model: NonEmpty | None = None
    workspace: NonEmpty | None = None
    restore_all: bool = False
    provider: NonEmpty | None = None
    upstream: NonEmpty | None = None
    ignore: list[str] = []
    ignore_fields: list[str] = []
    max_reruns: Annotated[int, Meta(ge=1, le=1000)] = DEFAULT_MAX_RERUNS
    max_calls: Annotated[int, Meta(ge=0)] | None = None
    max_cost: Annotated[float, Meta(ge=0)] | None = None
    jobs: Annotated[int, Meta(ge=1, le=64)] = 1
    timeout_s: Annotated[float, Meta(gt=0, le=86400)] | None = None
    blame: bool = False


class BisectEstimate(Model, frozen=True, kw_only=True):
    """What a bisect takes if no luck is involved. `cost` is null if unknown, and `notes` say where reruns will run."""

    run: str
    command: list[str]
    steps: int
    reruns: int
    calls: int
    cost: float | None
    notes: list[str]


class BisectProbe(Model, frozen=True, kw_only=True):
    """One rerun, with fresh answers from `step` on. That is null for the run unchanged.

    `passed` is null if the rerun is no evidence. `reason` says why, or why it failed.
    """

    run: str
    step: int | None
    passed: bool | None
    reason: str | None = None


class BisectTally(Model, frozen=True, kw_only=True):
    """The reruns from one step that are evidence. `step` is null for the run unchanged."""

    step: int | None
    passed: int
    reruns: int


class BisectAnswer(Model, frozen=True, kw_only=True):
    """What the model answered at a step of the run `run`."""

    run: str
    ref: str
    text: str
    tool_calls: list[ToolCall]
    error: str | None


class Bisection(Model, frozen=True, kw_only=True):
    """What spoiled a run of `steps` steps. `reason` explains the verdict.

    `step` is the last step from which fresh answers save the run, and null unless it was found. `recorded` is the
    answer that it had, and `working` one from a rerun that passed. If the search is inconclusive, `suspects` may hold
    the first and the last step that it can still be. `output` is the end of what the last failed or useless rerun
    printed. `calls` and `cost` are those of the live calls, with the judge's and the blame's.
    """

    run: str
    verdict: BisectVerdict
    step: int | None
    reason: str
    steps: int
    suspects: list[int] | None
    recorded: BisectAnswer | None
    working: BisectAnswer | None
    tallies: list[BisectTally]
    probes: list[BisectProbe]
    calls: int
    cost: float | None
    interrupted: bool
    output: str | None
    notes: list[str]
    blame: BlameReport | None = None
