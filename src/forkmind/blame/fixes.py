"""Measuring whether a hint, another prompt or other tools stop the behaviour, with the cause still there."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Literal

from forkmind.blame.behaviour import Behaviour, grade
from forkmind.blame.models import Rate, TriedFix
from forkmind.blame.options import BlameOptions
from forkmind.blame.probed_request import ProbedRequest
from forkmind.blame.probes import Prober
from forkmind.blame.rates import bad_rate, rate_of
from forkmind.blame.search import BudgetSpent, ProbeOutcome, Tally
from forkmind.blame.subject import Probe
from forkmind.timetravel.edit.edits import Edit, has_changes

SAMPLES_PER_FIX = 20
_WORKING_RATE = 0.1

_Kind = Literal["hint", "system", "tools"]


def fixes_in(options: BlameOptions) -> dict[_Kind, Edit]:
    """Return each fix that the options name, as an edit."""
    edits: dict[_Kind, Edit] = {
        "hint": Edit(hint=options.try_hint),
        "system": Edit(system=options.try_system, replace=options.try_replace, patch=options.try_patch),
        "tools": Edit(tools=options.try_tools),
    }
    return {kind: edit for kind, edit in edits.items() if has_changes(edit)}


async def try_fixes(
    prober: Prober, request: ProbedRequest, options: BlameOptions, behaviour: Behaviour, baseline: Rate
) -> list[TriedFix]:
    """Sample each fix as far as the budget goes, and compare it with the unchanged request."""

    async def sample_once(make_probe: Callable[[], Probe]) -> ProbeOutcome | None:
        try:
            [turn] = await prober.take(make_probe, 1)
            return await grade(behaviour, turn, request.subject.turn)
        except BudgetSpent:
            return None

    fixes = []
    for kind, fix in fixes_in(options).items():
        make_probe = partial(request.probe, fix=fix)
        outcomes = await asyncio.gather(*(sample_once(make_probe) for _ in range(SAMPLES_PER_FIX)))
        tally = Tally.of([outcome for outcome in outcomes if outcome is not None])
        wanted = rate_of(tally.wanted, tally.total) if behaviour.wanted and tally.total else None
        rate = bad_rate(tally)
        fixes.append(TriedFix(kind=kind, rate=rate, wanted=wanted, verdict=_verdict(rate, wanted, baseline)))
    return fixes


def _verdict(rate: Rate, wanted: Rate | None, baseline: Rate) -> Literal["works", "helps", "fails", "inconclusive"]:
    if rate.samples < SAMPLES_PER_FIX / 2 or not baseline.count:
        return "inconclusive"
    is_rare = rate.rate <= _WORKING_RATE
    is_clearly_rarer = rate.interval[1] < baseline.rate and rate.rate < baseline.interval[0]
    if not is_clearly_rarer:
        return "inconclusive" if is_rare else "fails"
    does_what_is_wanted = wanted is None or wanted.rate > 0.5
    return "works" if is_rare and does_what_is_wanted else "helps"
