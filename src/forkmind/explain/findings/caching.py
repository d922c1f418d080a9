"""What providers' prompt caches do, and what a step paid for a miss.

A cache serves the start of a request, up to the first byte that differs from an earlier request to the same model.
Anthropic caches only when the request asks for it, and OpenAI does so by itself. Lifetimes differ by model and account,
so a pause is judged by the provider's own count of cached tokens.

https://platform.claude.com/docs/en/build-with-claude/prompt-caching
https://developers.openai.com/api/docs/guides/prompt-caching
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from forkmind.explain.breakdown import known_sum
from forkmind.explain.models import Evidence, Finding
from forkmind.explain.steps import ExplainedStep, RunContext

SHORTEST_LIFETIME_S = 300

_USUAL_MINIMUM = 1024
_HIGH_MINIMUM = 4096
_HAS_HIGH_MINIMUM = re.compile(r"haiku|opus-4[-.][567]|mythos|gemini", re.IGNORECASE)


class CacheMiss(NamedTuple):
    """A part of a step's request that was sent before, and that the cache did not serve."""

    step: ExplainedStep
    size: float


def minimum_size(step: ExplainedStep) -> int:
    """The shortest prefix that the step's model is sure to cache."""
    return _HIGH_MINIMUM if _HAS_HIGH_MINIMUM.search(step.model or "") else _USUAL_MINIMUM


def cached_size(step: ExplainedStep) -> float:
    """What the cache served, in the unit of a piece's size."""
    return (step.reply.usage.cached or 0) / step.scale if step.scale else 0


def steps_with_precedent(run: RunContext) -> Iterator[tuple[ExplainedStep, ExplainedStep]]:
    """Each step that could gain from a cache, after the step whose request the cache would hold.

    That is the step that it continues. For the start of a conversation, it is the start of the one before.
    """
    latest_start: dict[str | None, ExplainedStep] = {}
    for step in run.steps:
        if not step.was_read or (step.same_request and step.same_request.was_read):
            continue
        before = step.previous
        if before is None:
            before = latest_start.get(step.model)
            latest_start[step.model] = step
        if before and before.model == step.model and _may_be_discounted(step):
            yield before, step


def _may_be_discounted(step: ExplainedStep) -> bool:
    """False if the model is known to charge as much for cached tokens as for others."""
    return step.rates is None or not step.rates.input or step.rates.cache_read < step.rates.input


def cache_break(misses: Sequence[CacheMiss], *, title: str, evidence: list[Evidence], advice: str) -> Finding:
    """A finding whose cost is what these misses cost more than hits."""
    return Finding(
        kind="cache-break",
        title=title,
        steps=[miss.step.number for miss in misses],
        evidence=evidence,
        tokens=round(sum(miss.size * miss.step.scale for miss in misses)),
        cost=known_sum(map(_surcharge, misses)),
        advice=advice,
    )


def _surcharge(miss: CacheMiss) -> float | None:
    step = miss.step
    if step.rates is None:
        return None
    tokens = miss.size * step.scale
    written = min(tokens, step.reply.usage.cache_write or 0)
    paid = written * step.rates.cache_write + (tokens - written) * step.rates.input
    return paid - tokens * step.rates.cache_read
