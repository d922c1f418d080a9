"""Checking what a trial's answers took against a test's limits. What is unknown never passes."""

from collections.abc import Sequence
from dataclasses import dataclass

from forkmind.history.models import Turn
from forkmind.regression.assertions import Limits
from forkmind.regression.results import Check, is_breakdown, undecided
from forkmind.timetravel.edit.dispatch import Branch

_WHY_UNKNOWN = {
    "tokens": "the provider did not report its token counts; for a stream, ask it for the usage",
    "cost": "the model has no known price, or reported no token counts; see docs/costs.md",
    "seconds": "a call's time was not recorded",
}


@dataclass(frozen=True, kw_only=True)
class PaidAnswer:
    """An answer of a baseline, with what it took when it was recorded."""

    turn: Turn
    cost: float | None
    duration_ms: float | None


@dataclass(frozen=True, kw_only=True)
class Amount:
    """A sum over a trial's answers. Unless it is `whole`, some answers' parts are unknown, and left out."""

    known: float
    whole: bool

    @staticmethod
    def of(parts: Sequence[float | None]) -> "Amount":
        return Amount(known=round(sum(part or 0 for part in parts), 9), whole=None not in parts)


def amounts_of(answers: Sequence[Branch | PaidAnswer]) -> dict[str, Amount]:
    """Sum what a trial's answers took, for each field of `Limits`."""
    tokens = [count for answer in answers for count in (answer.turn.input_tokens, answer.turn.output_tokens)]
    seconds = [None if answer.duration_ms is None else answer.duration_ms / 1000 for answer in answers]
    return {
        "tokens": Amount.of(tokens),
        "cost": Amount.of([answer.cost for answer in answers]),
        "steps": Amount(known=len(answers), whole=True),
        "seconds": Amount.of(seconds),
    }


def check_limits(limits: Limits, answers: Sequence[Branch | PaidAnswer], finished: bool) -> list[Check]:
    """Check each limit. A trial that stopped early fails only those that it has passed already."""
    amounts = amounts_of(answers)
    checks = []
    for field, name in limits.in_words().items():
        amount = amounts[field]
        if amount.known > getattr(limits, field):
            at_least = "" if amount.whole and finished else "at least "
            checks.append(Check(name, "fail", f"it took {at_least}{_in_words(field, amount.known)}"))
        elif not finished:
            checks.append(Check(name, "skipped", "the run stopped"))
        elif not amount.whole:
            checks.append(undecided(name, _WHY_UNKNOWN[field]))
        else:
            checks.append(Check(name, "pass", f"it took {_in_words(field, amount.known)}"))
    return checks


def limit_notes(limits: Limits | None, baseline: Sequence[PaidAnswer]) -> list[str]:
    """Point out the limits that the baseline itself is known to be over."""
    checks = check_limits(limits, baseline, finished=True) if limits else []
    exceeded = [check for check in checks if check.status == "fail" and not is_breakdown(check)]
    return [f"The baseline itself fails `{check.name}`: {check.detail}." for check in exceeded]


def _in_words(field: str, amount: float) -> str:
    if field == "cost":
        return f"${amount:g}"
    if field == "seconds":
        return f"{amount:.3f} s"
    return str(amount)
