"""What running a matrix takes and reports. Costs are in US dollars, and what is unknown is None."""

from typing import Annotated, Literal

from msgspec import Meta

from forkmind.history.models import Model
from forkmind.regression.options import RunOptions
from forkmind.regression.results import Check, FinishedTest, Kind
from forkmind.timetravel.edit.edits import Edit

MAX_VARIANTS = 20

# `fail` is the model's doing. With `error`, only calls that gave no answer kept the test from passing.
# With `not_run`, the run stopped before the test was decided.
Status = Literal["pass", "fail", "error", "not_run"]


class MatrixOptions(RunOptions, frozen=True, kw_only=True):
    """The options of a test run, with those for several variants.

    `only` holds names, ids, suites and globs. Without `variants`, `edit` is the one variant. `failed` keeps only the
    tests that did not pass in their latest run.
    """

    kind: Kind | None = None
    failed: bool = False
    variants: Annotated[list[Edit], Meta(max_length=MAX_VARIANTS)] = []
    max_calls: Annotated[int, Meta(ge=1)] | None = None
    max_cost: Annotated[float, Meta(ge=0)] | None = None


class MatrixEstimate(Model, frozen=True, kw_only=True):
    """What a run takes if every trial goes as its baseline did. `cost` is None if any call has no known price."""

    scenarios: int
    variants: list[str]
    trials: int
    calls: int
    cost: float | None
    notes: list[str]
    problems: list[str]


class Divergence(Model, frozen=True, kw_only=True):
    """Where a trial first went wrong. `summary` says it in words, and is the same for failures of one kind.

    `step` counts from 1. For a changed route, `expected` and `got` have the step's tool names.
    """

    kind: Literal["route", "arguments", "check", "error"]
    summary: str
    step: int | None = None
    expected: list[str] = []
    got: list[str] = []


class Cell(Model, frozen=True, kw_only=True):
    """One scenario on one variant.

    Of its finished `trials`, `passed` passed, and `errored` gave no answer to judge. `pass_rate` and its 95% `interval`
    leave the errored ones out. So do `steps`, `tokens`, `cost` and `duration_ms`, which are means per trial.

    The fields from `failures` on describe one trial: one that failed in the commonest way, or else the first.
    `baseline` and `candidate` are refs to the two sides of the step worth comparing, and `blame_ref` is the answer to
    blame for a failure. `unchanged` says that the variant's edit left this scenario as it was pinned.
    """

    variant: str
    status: Status
    trials: int = 0
    passed: int = 0
    errored: int = 0
    pass_rate: float | None = None
    interval: list[float] | None = None
    steps: float | None = None
    tokens: float | None = None
    cost: float | None = None
    duration_ms: float | None = None
    unchanged: bool = False
    updated: bool = False
    notes: list[str] = []
    failures: list[Check] = []
    skipped: list[Check] = []
    divergence: Divergence | None = None
    route: list[list[str]] = []
    baseline: str | None = None
    candidate: str | None = None
    blame_ref: str | None = None
    accept_ref: str | None = None


class Scenario(Model, frozen=True, kw_only=True):
    """A row of the table, with a cell for each variant. `name` is the test's whole name, and `suite` may be empty."""

    name: str
    kind: Kind
    suite: str
    cells: list[Cell]


class VariantSummary(Model, frozen=True, kw_only=True):
    """A column of the table. `passed`, `failed`, `errored` and `not_run` count its scenarios, and add up to all.

    `pass_rate` is the share of the answered trials that passed. `steps`, `tokens`, `cost` and `duration_ms` are means
    per answered trial. `total_cost` is what all its finished trials cost, without the `unpriced` answers.
    """

    name: str
    passed: int
    failed: int
    errored: int
    not_run: int
    unchanged: int
    trials: int
    pass_rate: float | None
    steps: float | None
    tokens: float | None
    cost: float | None
    duration_ms: float | None
    total_cost: float | None
    unpriced: int


class FailedCell(Model, frozen=True, kw_only=True):
    """Names a cell of the table."""

    name: str
    kind: Kind
    variant: str


class FailureGroup(Model, frozen=True, kw_only=True):
    """The cells that first went wrong in the same way."""

    divergence: Divergence
    cells: list[FailedCell]


class VariantComparison(Model, frozen=True, kw_only=True):
    """Whether two variants' pass rates differ by more than chance, on the `scenarios` that both answered.

    `difference` is the mean of the second's pass rate minus the first's. The second did `better` on some scenarios and
    `worse` on others. `p_value` is adjusted for the number of comparisons. `summary` says it all in a sentence.
    """

    first: str
    second: str
    scenarios: int
    better: int
    worse: int
    difference: float
    p_value: float
    beyond_chance: bool
    summary: str


class MatrixReport(Model, frozen=True, kw_only=True):
    """The outcome of running scenarios on variants. It is `ok` if every cell passed and every file could be read.

    `run` is None if there was nothing to run. `stopped` says why the run ended early. `calls` and `cost` count all that
    was sent, and `unpriced` the answers whose cost is unknown. `failures` has the largest group first, and errors last.
    `comparisons` has each pair of variants, if tests were repeated. `problems` names each file that could not be run.
    """

    ok: bool
    run: str | None
    stopped: str | None
    calls: int
    cost: float | None
    unpriced: int
    duration_ms: float
    variants: list[VariantSummary]
    scenarios: list[Scenario]
    failures: list[FailureGroup]
    comparisons: list[VariantComparison]
    notes: list[str]
    problems: list[str]


class FinishedCell(Model, frozen=True, kw_only=True):
    """A cell as it arrives during a run. `test` has its name and all its trials, which the report does not keep."""

    cell: Cell
    test: FinishedTest


class PastResult(Model, frozen=True, kw_only=True):
    """How one suite did in one run. It is `partial` if some of the suite's tests were left out or not reached."""

    suite: str
    run: str
    started_at: str
    scenarios: int
    partial: bool
    variants: list[VariantSummary]
