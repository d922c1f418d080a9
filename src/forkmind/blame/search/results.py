"""What a search counts, what it tells while it runs, and what it returns."""

import enum
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, Literal, TypeVar

from forkmind.regression.results import wilson_interval

S = TypeVar("S")

SearchVerdict = Literal["found", "chance", "no-cause", "inconclusive"]
SearchStage = Literal["baseline", "narrowing", "confirming"]
CauseRole = Literal["alone", "together", "either"]


class ProbeOutcome(enum.StrEnum):
    """What the model did in one sample: the behaviour to explain, what it should have done, or neither."""

    BAD = "bad"
    WANTED = "wanted"
    NEITHER = "neither"


@dataclass(frozen=True, kw_only=True)
class Tally:
    """How often each outcome came up."""

    bad: int = 0
    wanted: int = 0
    neither: int = 0

    @classmethod
    def of(cls, outcomes: Sequence[ProbeOutcome]) -> "Tally":
        return cls(
            bad=outcomes.count(ProbeOutcome.BAD),
            wanted=outcomes.count(ProbeOutcome.WANTED),
            neither=outcomes.count(ProbeOutcome.NEITHER),
        )

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(bad=self.bad + other.bad, wanted=self.wanted + other.wanted, neither=self.neither + other.neither)

    @property
    def total(self) -> int:
        return self.bad + self.wanted + self.neither

    @property
    def rate(self) -> float:
        """The share of samples with the bad behaviour, or 0 if there are none."""
        return self.bad / self.total if self.total else 0.0

    @property
    def interval(self) -> list[float]:
        """The lower and upper end of the rate's 95% Wilson interval."""
        return wilson_interval(self.bad, self.total) if self.total else [0.0, 1.0]


@dataclass(frozen=True, kw_only=True)
class ConfirmedCause(Generic[S]):
    """A span that passed confirmation, with the fresh samples that show it.

    With the role "together" the behaviour needs the other causes too. With "either" each cause is enough alone,
    and all three tallies were taken with the other causes left out.
    `control` left out as much other text. It is empty if the request has none to spare.
    """

    span: S
    role: CauseRole
    present: Tally
    absent: Tally
    control: Tally


@dataclass(frozen=True, kw_only=True)
class Findings(Generic[S]):
    """The result of a search.

    `prerequisites` are spans without which the model does neither thing. `suspects` say where an inconclusive search
    stood. Neither is blamed. `complete` is False if the search stopped early, so that there may be further causes.
    """

    verdict: SearchVerdict
    reason: str
    baseline: Tally
    causes: list[ConfirmedCause[S]]
    prerequisites: list[S]
    suspects: list[S]
    complete: bool
    samples: int


@dataclass(frozen=True, kw_only=True)
class SearchProgress(Generic[S]):
    """Where a search stands: `remaining` of its `spans` leaves are under suspicion, and `suspects` cover them."""

    stage: SearchStage
    samples: int
    spans: int
    remaining: int
    suspects: list[S]
    causes: list[S]
