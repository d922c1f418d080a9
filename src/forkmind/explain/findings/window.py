"""`window`: a conversation that nears or hits the model's limit, with what offloading would have saved."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from forkmind.explain.breakdown import known_sum
from forkmind.explain.findings.reporting import evidence
from forkmind.explain.models import Evidence, Finding
from forkmind.explain.steps import ExplainedStep, RunContext
from forkmind.offload.batches import WINDOW_SHARE, Policy, Simulation
from forkmind.wire.limits import WINDOW_FULL_REASON, says_window_is_full

_NEARLY_FULL = 0.8
_SAMPLES = 24  # The planner reads whole requests, so showing it every step would take quadratic time.
_SHORTEN = "Make tool results smaller, summarize the history, or give parts of the task to subagents."


class _OffloadEstimate(NamedTuple):
    """What offloading would have done for one conversation."""

    last_tokens: int  # Of its last request.
    saved_tokens: int
    saved_cost: float | None


def find_full_window(run: RunContext) -> Iterator[Finding]:
    """One finding, whose tokens and cost are what offloading would have saved in the fullest conversation."""
    steps = [step for step in run.steps if _overflowed(step) or _fullness(step) >= _NEARLY_FULL]
    if not steps:
        return
    overflowed = [step for step in steps if _overflowed(step)]
    if overflowed:
        fullest = overflowed[0]
        title = f"The model's window was full at step {fullest.number}"
        lines = [evidence("provider", fullest.problem or WINDOW_FULL_REASON)]
    else:
        fullest = max(steps, key=_fullness)
        title = f"The context reached {_fullness(fullest):.0%} of the model's window"
        lines = []
    if fullest.window:
        lines.append(evidence("size", f"About {fullest.tokens:,} of {fullest.window:,} tokens"))

    limit = fullest.window or fullest.context.size
    if overflowed:  # A host may allow less than the model's listed window.
        limit = min(limit, fullest.context.size)
    policy = Policy(at_tokens=int(limit * WINDOW_SHARE), window=limit)
    estimate = _estimate_offloading(run, fullest, policy)
    advice = _SHORTEN
    if estimate:
        advice = f"{_SHORTEN} `forkmind run --offload-at {policy.at_tokens}` needs no change to the agent."
    yield Finding(
        kind="window",
        title=title,
        steps=[step.number for step in steps],
        evidence=[*lines, _offloading_evidence(fullest, estimate)],
        tokens=estimate.saved_tokens if estimate else None,
        cost=max(0, estimate.saved_cost) if estimate and estimate.saved_cost is not None else None,
        advice=advice,
    )


def _fullness(step: ExplainedStep) -> float:
    return step.tokens / step.window if step.window else 0


def _overflowed(step: ExplainedStep) -> bool:
    if step.reply.finish_reason == WINDOW_FULL_REASON:
        return True
    return step.state == "error" and says_window_is_full(f"{step.error_code} {step.problem}")


def _estimate_offloading(run: RunContext, last: ExplainedStep, policy: Policy) -> _OffloadEstimate | None:
    """Run the proxy's planner on some of the steps that lead to `last`. None if it would move nothing."""
    if last.meta.offloaded:
        return None
    path = [last]
    while path[-1].previous:
        path.append(path[-1].previous)
    sampled = set(path[:: math.ceil(len(path) / _SAMPLES)])

    simulation = Simulation(policy)
    removed = 0.0  # It stays the same from one batch to the next.
    saved_tokens = 0.0
    savings = []
    for step in reversed(path):
        mark = simulation.send(step.dialect, run.read_request(step)).mark if step in sampled else None
        if mark:
            removed = step.tokens * mark.tokens / mark.tokens_before
        if step.was_read:
            saved_tokens += removed
            savings.append(_saving(step, removed, is_batch=bool(mark and mark.new_items)))
    if not removed:
        return None
    return _OffloadEstimate(
        last_tokens=round(last.tokens - removed), saved_tokens=round(saved_tokens), saved_cost=known_sum(savings)
    )


def _saving(step: ExplainedStep, removed: float, *, is_batch: bool) -> float | None:
    """Old results are what a cache serves cheaply, and a batch has to write the cache anew."""
    if step.rates is None:
        return None
    cached = step.reply.usage.cached or 0
    from_cache = min(removed, cached)
    saving = from_cache * step.rates.cache_read + (removed - from_cache) * step.rates.input
    if is_batch:
        saving -= (cached - from_cache) * (step.rates.cache_write - step.rates.cache_read)
    return saving


def _offloading_evidence(step: ExplainedStep, estimate: _OffloadEstimate | None) -> Evidence:
    if step.meta.offloaded:
        return evidence("offloading", "It was on, and what is left is too new or too small to move")
    if estimate is None:
        return evidence("offloading", "It would not have helped: there is little in old tool results that it can move")
    text = f"It would have left about {estimate.last_tokens:,} tokens at step {step.number}"
    text += f", and saved {estimate.saved_tokens:,} in all"
    if estimate.saved_cost is not None and estimate.saved_cost < 0:
        text += ", but cost more in cache misses"
    return evidence("offloading", text)
