"""`truncated`: replies that stopped at the limit on output tokens."""

from collections.abc import Iterator

from forkmind.explain.breakdown import known_sum
from forkmind.explain.findings.reporting import counted, evidence
from forkmind.explain.models import Finding
from forkmind.explain.steps import ExplainedStep, RunContext
from forkmind.wire.limits import OUTPUT_LIMIT_REASONS
from forkmind.wire.neutral import describe

_SHOWN_END = 100


def find_truncated(run: RunContext) -> Iterator[Finding]:
    steps = [step for step in run.steps if _is_truncated(step)]
    if not steps:
        return
    first = steps[0].reply
    end = describe(first.parts[-1])[-_SHOWN_END:] if first.parts else ""
    yield Finding(
        kind="truncated",
        title=f"The limit on output tokens cut off the reply at {counted(len(steps), 'step')}",
        steps=[step.number for step in steps],
        evidence=[evidence("finish reason", first.finish_reason or ""), evidence("ends with", end or "(no text)")],
        tokens=sum(step.tokens + (step.reply.usage.output or 0) for step in steps),
        cost=known_sum(step.cost for step in steps),
        advice="Raise the request's limit on output tokens, which reasoning counts against, or ask for less at once.",
    )


def _is_truncated(step: ExplainedStep) -> bool:
    """A reply of one token was asked for: it is a label, or a check that the key works."""
    output = step.reply.usage.output
    return step.reply.finish_reason in OUTPUT_LIMIT_REASONS and (output is None or output > 1)
