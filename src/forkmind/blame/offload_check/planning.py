"""Chooses the steps that a check samples, and estimates what they take. Nothing is sent."""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass

from forkmind.blame.offload_check.models import CALLS_PER_STEP, OffloadCheckEstimate, OffloadCheckOptions
from forkmind.blame.offload_check.steps import AlteredStep, altered_steps, fits_without
from forkmind.blame.offload_check.verdict import steps_needed
from forkmind.errors import InputError
from forkmind.history.read.runs import find_run_by_ref, steps_of
from forkmind.history.records import AttemptMeta, OffloadOptions, RunRecord, decode_record
from forkmind.offload.items import NEWEST_RESULTS, digest
from forkmind.offload.policy import offload_options
from forkmind.offload.savings import cost_of_usage
from forkmind.regression.option_ranges import check_ranges
from forkmind.settings import Settings
from forkmind.store.database import Connection, Database
from forkmind.wire.neutral import Usage

_SPARE_STEPS = 100  # They take the place of steps that the provider refuses without offloading.


@dataclass(frozen=True, kw_only=True, repr=False)
class CheckPlan:
    """A check that is ready to run. Its steps are shuffled, alike each time, so a later check reuses its probes."""

    options: OffloadCheckOptions
    steps: list[AlteredStep]
    estimate: OffloadCheckEstimate
    dearest_call: float


def plan_check(settings: Settings, database: Database, run: str, options: OffloadCheckOptions) -> CheckPlan:
    """Plan a check of a run that was recorded with offloading or without, or refuse the options."""
    check_ranges(options)
    eligible: list[int] = []
    too_long: list[int] = []

    def sendable_steps(connection: Connection, record: RunRecord) -> Iterator[AlteredStep]:
        for step in altered_steps(settings, connection, record.id, _to_simulate(settings, connection, record, options)):
            eligible.append(step.number)
            if fits_without(settings, step):
                yield step
            else:
                too_long.append(step.number)

    with database.read() as connection:
        record = find_run_by_ref(connection, run)
        steps = heapq.nsmallest(
            options.steps + _SPARE_STEPS, sendable_steps(connection, record), key=lambda step: digest(step.number)
        )
    if not eligible:
        raise InputError(
            f"Offloading alters no step of run {record.id}, so there is nothing to check. It needs a request over the "
            f"threshold, with bulky tool results before the newest {NEWEST_RESULTS}. Try a lower threshold.",
            options=("offload_at",),
        )

    sampled = steps[: min(options.steps, options.max_calls // CALLS_PER_STEP)]
    costs = [_cost(settings, step, tokens) for step in sampled for tokens in _tokens_by_call(step)]
    known_costs = [cost for cost in costs if cost is not None]
    is_priced = len(known_costs) == len(costs)
    if options.max_cost is not None and not is_priced:
        raise InputError(
            f"What the calls of run {record.id} cost is unknown, so a limit on the cost cannot be kept. "
            "Limit the calls instead, or give the model a price as docs/costs.md says.",
            options=("max_calls",),
        )
    estimate = OffloadCheckEstimate(
        run=record.id,
        eligible=len(eligible),
        steps=len(sampled),
        calls=len(costs),
        input_tokens=sum(sum(_tokens_by_call(step)) for step in sampled),
        cost=sum(known_costs) if is_priced else None,
        notes=_notes(options, len(sampled), len(too_long), sum(known_costs)),
    )
    return CheckPlan(options=options, steps=steps, estimate=estimate, dearest_call=max(known_costs, default=0))


def _to_simulate(
    settings: Settings, connection: Connection, record: RunRecord, options: OffloadCheckOptions
) -> OffloadOptions | None:
    """The offloading to play the run through, or None to take it as it was recorded."""
    if options.offload_at is None and not options.offload_keep:
        metas = (decode_record(attempt.sending, AttemptMeta) for _, attempt in steps_of(connection, record.id))
        if any(meta.offloaded for meta in metas):
            return None
    recorded = record.offload or OffloadOptions()
    return offload_options(
        settings, True, options.offload_at or recorded.at_tokens, options.offload_keep or recorded.keep_tools
    )


def _tokens_by_call(step: AlteredStep) -> list[int]:
    return [step.tokens_without] * (CALLS_PER_STEP - 1) + [step.tokens_with]


def _cost(settings: Settings, step: AlteredStep, input_tokens: int) -> float | None:
    usage = Usage(input=input_tokens, output=step.attempt.output_tokens)
    return cost_of_usage(settings, step.meta, step.attempt.model, usage, terms={})


def _notes(options: OffloadCheckOptions, sampled: int, too_long: int, cost: float) -> list[str]:
    notes = []
    if too_long:
        notes.append(f"Steps that do not fit the model's window without offloading are left out: {too_long:,}.")
    if sampled < steps_needed(options.tolerance):
        notes.append(
            f"So few steps can show harm, but not safety: a tolerance of {options.tolerance:.0%} "
            f"takes at least {steps_needed(options.tolerance):,}."
        )
    if options.max_cost is not None and cost > options.max_cost:
        notes.append(f"The limit of ${options.max_cost:g} may end the check early.")
    return notes
