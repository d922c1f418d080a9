"""The options, the estimate and the report of a check of offloading."""

from typing import Annotated, Literal

from msgspec import Meta

from forkmind.blame.limits import DEFAULT_MAX_CALLS
from forkmind.blame.models import Rate
from forkmind.history.models import Model, Strict

CALLS_PER_STEP = 3  # Two without offloading, and one with it.

OffloadVerdict = Literal["safe", "changes", "inconclusive"]
OffloadOutcome = Literal["same", "changed", "restores", "refused"]


class OffloadCheckOptions(Strict, frozen=True, kw_only=True):
    """The options of a check.

    With `offload_at` or `offload_keep`, that policy is checked, and not what the run was recorded with.
    `tolerance` is the share of steps in which offloading may change the action, beyond those that change anyway.
    """

    offload_at: Annotated[int, Meta(ge=1)] | None = None
    offload_keep: list[str] = []
    steps: Annotated[int, Meta(ge=1, le=10_000)] = 40
    tolerance: Annotated[float, Meta(gt=0, lt=1)] = 0.1
    max_calls: Annotated[int, Meta(ge=0, le=100_000)] = DEFAULT_MAX_CALLS
    max_cost: Annotated[float, Meta(ge=0, le=1_000_000)] | None = None
    jobs: Annotated[int, Meta(ge=1, le=256)] = 4
    retries: Annotated[int, Meta(ge=0, le=20)] = 2
    timeout_s: Annotated[float, Meta(gt=0, le=86400)] = 600.0
    fresh: bool = False


class OffloadCheckEstimate(Model, frozen=True, kw_only=True):
    """What a check would send. `eligible` counts the steps that offloading alters, and `steps` those to be sampled.

    `cost` assumes that nothing is cached, and is null if a price is unknown.
    """

    run: str
    eligible: int
    steps: int
    calls: int
    input_tokens: int
    cost: float | None
    notes: list[str]


class CheckedStep(Model, frozen=True, kw_only=True):
    """One step's three answers, each as a line. `outcome` is that of the offloaded request, against `plain`."""

    step: int
    ref: str
    outcome: OffloadOutcome
    changed_anyway: bool
    plain: str
    plain_again: str
    offloaded: str


class OffloadCheck(Model, frozen=True, kw_only=True):
    """The report of a check.

    `changed` and `changed_anyway` leave out the steps that `restores` counts. `excess_interval` is the 95% interval of
    the first rate less the second. `skipped` has the steps that the provider refused without offloading.
    """

    run: str
    verdict: OffloadVerdict
    reason: str
    eligible: int
    changed: Rate
    changed_anyway: Rate
    restores: Rate
    excess_interval: list[float]
    tolerance: float
    steps: list[CheckedStep]
    skipped: list[int]
    calls: int
    reused: int
    cost: float | None
    unpriced: int
    interrupted: bool
    notes: list[str]
