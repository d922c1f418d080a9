"""The ways in which a search ends: each gives the verdict, and the sentence that explains it."""

from forkmind.blame.search.results import CauseRole, SearchVerdict, Tally

_NEARLY_ALWAYS = 0.9


def found(count: int, role: CauseRole, *, is_complete: bool) -> tuple[SearchVerdict, str]:
    if count == 1:
        reason = "One span causes the behaviour."
    elif role == "together":
        reason = f"{count} spans cause the behaviour together."
    else:
        reason = f"Each of {count} spans is enough to cause the behaviour."
    if not is_complete:
        reason += " The search stopped before it could rule out further causes."
    return "found", reason


def too_rare(baseline: Tally) -> tuple[SearchVerdict, str]:
    return "chance", f"{_recurrence(baseline)}, which is too seldom to search for a cause."


def nothing_found(baseline: Tally, bare: Tally, *, has_prerequisites: bool) -> tuple[SearchVerdict, str]:
    """`bare` is the tally with everything left out but the task and the prerequisites."""
    recurrence = _recurrence(baseline)
    if bare.interval[1] < baseline.interval[0]:
        return "no-cause", f"{recurrence}. It depends on the context, but no span could be confirmed as its cause."
    reason = f"{recurrence}, and leaving text out did not stop it."
    if has_prerequisites:
        reason = f"{recurrence}, and it stopped only where the model could not act at all."
    return ("no-cause" if baseline.rate >= _NEARLY_ALWAYS else "chance"), reason


def out_of_budget(*, samples: int, remaining: int, spans: int) -> tuple[SearchVerdict, str]:
    standing = f"{remaining:,} of {spans:,} spans under suspicion and none confirmed"
    return "inconclusive", f"The search stopped after {samples} samples, with {standing}."


def _recurrence(baseline: Tally) -> str:
    return f"The behaviour came back in {baseline.bad} of {baseline.total} samples of the unchanged request"
