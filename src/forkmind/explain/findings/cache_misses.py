"""`cache-break`: a prefix that did not change and still missed the cache, after a pause or all along."""

from collections import defaultdict
from collections.abc import Iterator

from forkmind.explain.context import first_difference
from forkmind.explain.findings.caching import (
    SHORTEST_LIFETIME_S,
    CacheMiss,
    cache_break,
    cached_size,
    minimum_size,
    steps_with_precedent,
)
from forkmind.explain.findings.reporting import counted, evidence
from forkmind.explain.models import Finding
from forkmind.explain.steps import ExplainedStep, RunContext

_FEWEST_MISSES = 2  # An automatic cache misses now and then, and one reuse barely pays for a write.


def find_cache_misses(run: RunContext) -> Iterator[Finding]:
    """A finding for the pauses, and one for each model whose cache served under half of what it could have."""
    models_with_cache = {step.model for step in run.steps if step.reply.usage.cached or step.reply.usage.cache_write}
    pauses: list[tuple[CacheMiss, float]] = []
    misses: dict[str | None, list[CacheMiss]] = defaultdict(list)
    stable_sizes: dict[str | None, int] = defaultdict(int)
    for before, step in steps_with_precedent(run):
        if step.reply.usage.cached is None and not _forgot_to_ask(step):
            continue
        if _overlap(before, step):
            continue
        stable = first_difference(before.context, step.context).shared_size
        miss = CacheMiss(step, stable - cached_size(step))
        pause_s = (step.meta.started_us - before.meta.started_us) / 1e6
        if pause_s <= SHORTEST_LIFETIME_S:
            stable_sizes[step.model] += stable
            if miss.size >= minimum_size(step):
                misses[step.model].append(miss)
        elif step.model in models_with_cache and miss.size >= max(minimum_size(step), stable / 2):
            pauses.append((miss, pause_s))

    if pauses:
        yield _after_pauses(pauses)
    for model, found in misses.items():
        if len(found) >= _FEWEST_MISSES and sum(miss.size for miss in found) > stable_sizes[model] / 2:
            yield _never_cached(found)


def _forgot_to_ask(step: ExplainedStep) -> bool:
    """Whether the step's dialect caches only on request, and the step made none."""
    return step.dialect.name == "messages" and not step.context.asks_for_cache


def _overlap(before: ExplainedStep, step: ExplainedStep) -> bool:
    """Whether two conversations started side by side, so that the first had not filled the cache yet."""
    ended_us = before.meta.started_us + (before.meta.duration_ms or 0) * 1000
    return before is not step.previous and step.meta.started_us < ended_us


def _after_pauses(pauses: list[tuple[CacheMiss, float]]) -> Finding:
    miss, pause_s = max(pauses, key=lambda pause: pause[0].size)
    return cache_break(
        [miss for miss, _ in pauses],
        title=f"The cache had expired after {counted(len(pauses), 'pause')}",
        evidence=[
            evidence("pause", f"Step {miss.step.number} started {pause_s / 60:,.0f} minutes after the call before it"),
            evidence("cached", _cached_share(miss.step)),
        ],
        advice="Shorten the wait, or ask for a longer lifetime. Anthropic's `cache_control` takes a `ttl` of `1h`.",
    )


def _never_cached(misses: list[CacheMiss]) -> Finding:
    largest = max(misses, key=lambda miss: miss.size)
    step = largest.step
    if _forgot_to_ask(step):
        advice = "Add `cache_control` to the request. Anthropic caches nothing without it."
    elif step.context.asks_for_cache:
        advice = "Put `cache_control` on the last block that stays the same, and check that no gateway removes it."
    else:
        advice = "Check that this model and any gateway before it cache prompts. At OpenAI, set a `prompt_cache_key`."
    repeated = f"Step {step.number} sent about {largest.size * step.scale:,.0f} unchanged tokens at the full price"
    return cache_break(
        misses,
        title=f"A stable prefix was not cached at {counted(len(misses), 'step')}",
        evidence=[evidence("prefix", repeated), evidence("cached", _cached_share(step))],
        advice=advice,
    )


def _cached_share(step: ExplainedStep) -> str:
    return f"{step.reply.usage.cached or 0:,} of its {step.tokens:,} tokens"
