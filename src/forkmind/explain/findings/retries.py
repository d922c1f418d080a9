"""`retries`: requests that failed and were sent again. One that succeeded may be repeated on purpose, for samples."""

from collections import Counter
from collections.abc import Iterator

from forkmind.explain.breakdown import known_sum
from forkmind.explain.findings.reporting import counted, evidence
from forkmind.explain.models import Finding
from forkmind.explain.steps import ExplainedStep, RunContext

_SHOWN_PROBLEMS = 3


def find_retries(run: RunContext) -> Iterator[Finding]:
    failed = []
    delay_us = 0
    for step in run.steps:
        earlier = step.same_request
        if earlier and earlier.state != "complete":
            failed.append(earlier)
            delay_us += step.meta.started_us - earlier.meta.started_us
    if not failed:
        return
    problems = Counter(map(_problem_of, failed)).most_common(_SHOWN_PROBLEMS)
    yield Finding(
        kind="retries",
        title=f"{counted(len(failed), 'call')} failed and had to be sent again",
        steps=sorted(step.number for step in failed),
        evidence=[
            *(evidence(counted(times, "time"), problem) for problem, times in problems),
            evidence("time lost", f"{delay_us / 1e6:,.1f} s"),
        ],
        tokens=sum(step.tokens + (step.reply.usage.output or 0) for step in failed if step.was_read),
        cost=known_sum(step.cost for step in failed),
        advice=_advice(failed),
    )


def _problem_of(step: ExplainedStep) -> str:
    return step.problem or "The reply did not arrive whole."


def _advice(failed: list[ExplainedStep]) -> str:
    status, _ = Counter(step.meta.status for step in failed).most_common(1)[0]
    if status == 429:
        return "Make fewer calls at once, wait as long as `retry-after` says, or ask for a higher rate limit."
    if status and 400 <= status < 500 and status not in (408, 409):
        return "Mend the request. The provider refused it, so sending it again is unlikely to help."
    if status and status >= 500:
        return "The provider or a gateway failed. Wait longer between tries, or fall back to another model."
    return "Check the connection and the client's timeout. A reply that breaks off may still be charged for."
