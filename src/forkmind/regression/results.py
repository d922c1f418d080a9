"""What running pinned tests reports."""

import math
from typing import Literal

from forkmind.history.models import Model, Turn
from forkmind.wire.neutral import ToolCall

Kind = Literal["case", "trajectory"]
_Z = 1.959964  # 95% confidence


class Check(Model, frozen=True):
    name: str
    status: Literal["pass", "fail", "skipped"]
    detail: str


class Trial(Model, frozen=True):
    """One run of a test. `baseline` and `candidate` are refs to the two sides of the step worth comparing."""

    ok: bool
    checks: list[Check]
    nodes: list[str]
    baseline: str | None
    candidate: str | None
    turn: Turn | None
    stubbed: list[ToolCall]
    cost: float | None
    duration_ms: float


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
    """`cost` sums the calls with a known price, the judge's included, and `unpriced` counts the other answers."""

    ok: bool
    run: str
    passed: int
    failed: int
    cost: float | None
    unpriced: int
    results: list[Verdict]


def checked(name: str, holds: bool, problem: str) -> Check:
    return Check(name, "pass", "") if holds else Check(name, "fail", problem)


def wilson_interval(passed: int, trials: int) -> list[float]:
    rate, weight = passed / trials, _Z**2 / trials
    centre, spread = rate + weight / 2, _Z * math.sqrt(rate * (1 - rate) / trials + weight / (4 * trials))
    return [round(max(0.0, (centre + side * spread) / (1 + weight)), 4) for side in (-1, 1)]
