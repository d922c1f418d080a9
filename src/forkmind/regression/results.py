"""What running pinned tests reports."""

import math
from typing import Literal

from forkmind.history.models import Model, Turn
from forkmind.wire.neutral import ToolCall

Kind = Literal["case", "trajectory"]
_UNDECIDED = "could not be checked: "
_Z = 1.959964  # 95% confidence


class Check(Model, frozen=True):
    """The outcome of one assertion. `detail` says why it failed or was skipped."""

    name: str
    status: Literal["pass", "fail", "skipped"]
    detail: str


class Trial(Model, frozen=True):
    """One run of a test. `baseline` and `candidate` are refs to the two sides of the step worth comparing.

    `route` has the tool names of each answered step, and `finished` is false if the trial was stopped early.
    `accept_ref` is the ref with which to accept the trial as the baseline, or None if it cannot be one.
    """

    ok: bool
    checks: list[Check]
    nodes: list[str]
    baseline: str | None
    candidate: str | None
    turn: Turn | None
    stubbed: list[ToolCall]
    cost: float | None
    duration_ms: float
    route: list[list[str]] = []
    finished: bool = True
    accept_ref: str | None = None
    fixed: list[ToolCall] = []  # The calls that were answered with a fixed result.


class Verdict(Model, frozen=True):
    """A test's trials. `interval` is the 95% Wilson interval of its pass rate."""

    name: str
    kind: Kind
    ok: bool
    pass_rate: float
    interval: list[float]
    updated: bool
    trials: list[Trial]
    notes: list[str]


class Report(Model, frozen=True):
    """The outcome of a test run.

    `cost` sums the calls with a known price, the judge's included, and `unpriced` counts the other answers.
    `problems` names each file that could not be read, and so was not run. With any, `ok` is false.
    `notes` has the warnings about the run's edit.
    """

    ok: bool
    run: str
    passed: int
    failed: int
    cost: float | None
    unpriced: int
    results: list[Verdict]
    problems: list[str] = []
    notes: list[str] = []


class FinishedTest(Model, frozen=True):
    """A verdict as it arrives during a run, with its share of the cost. `version` is the test's when it was run."""

    verdict: Verdict
    version: str
    run: str
    cost: float | None
    unpriced: int


def checked(name: str, holds: bool, problem: str) -> Check:
    """Make a check that passes if `holds`, and otherwise fails with `problem` as its detail."""
    if holds:
        return Check(name, "pass", "")
    return Check(name, "fail", problem)


def undecided(name: str, reason: str) -> Check:
    """Make the check that could not be carried out. It fails, so that it never passes unseen."""
    return Check(name, "fail", _UNDECIDED + reason)


def is_breakdown(check: Check) -> bool:
    """Return whether a failed check says nothing about the model, because a call or a check gave no answer."""
    if check.detail.startswith(_UNDECIDED):
        return True
    if check.name == "judge":
        return check.detail.startswith("the judge")
    if check.name == "unverifiable":
        return "the next request" in check.detail and check.detail.endswith("`forkmind rerun`")
    return check.name == "answers"


def wilson_interval(passed: int, trials: int) -> list[float]:
    """Return the lower and upper end of a pass rate's 95% confidence interval."""
    rate = passed / trials
    weight = _Z**2 / trials
    centre = rate + weight / 2
    spread = _Z * math.sqrt(rate * (1 - rate) / trials + weight / (4 * trials))
    low = (centre - spread) / (1 + weight)
    high = (centre + spread) / (1 + weight)
    return [round(max(0.0, low), 4), round(high, 4)]
