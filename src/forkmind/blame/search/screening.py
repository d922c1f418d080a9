"""Quick questions about one probe, each sampled only until it is answered. They steer the search, and blame nothing."""

import math

from forkmind.blame.search.candidates import S
from forkmind.blame.search.experiment import UNCHANGED, Experiment, Probe
from forkmind.blame.search.rates import OutcomeRates
from forkmind.blame.search.results import SearchStage, Tally

_BATCH = 3
_MOST_SAMPLES = 30
_LEAST_GAP = 0.05
_DECISIVE = math.log(100)


async def sample_up_to(experiment: Experiment[S], stage: SearchStage, probe: Probe, total: int) -> Tally:
    """Return a probe's tally, once it has at least so many samples."""
    missing = total - experiment.tally(probe).total
    if missing > 0:
        await experiment.run(stage, [probe] * missing)
    return experiment.tally(probe)


async def is_searchable(experiment: Experiment[S]) -> bool:
    """Sample the unchanged request, and tell whether the behaviour is common enough for a drop to show."""
    for total, enough in ((8, 6), (16, 6), (24, 5), (32, 5)):
        baseline = await sample_up_to(experiment, "baseline", UNCHANGED, total)
        if baseline.bad >= enough:
            return True
        if total >= 16 and baseline.bad == 0:
            break
    return False


async def is_prerequisite(experiment: Experiment[S], suspect: int) -> bool:
    """Tell whether the model plainly does neither thing without the suspect. A doubtful case goes to confirmation."""
    experiment.suspects = frozenset({suspect})
    tally = await sample_up_to(experiment, "narrowing", frozenset({suspect}), 3)
    return tally.wanted == 0 and tally.neither > 2 * tally.bad


async def stops_behaviour(experiment: Experiment[S], probe: Probe) -> bool:
    """Tell whether a probe ends most of the behaviour, by a sequential probability ratio test."""
    usual = OutcomeRates.estimated(experiment.tally(UNCHANGED))
    lowered = usual.without_cause()
    while True:
        tally = experiment.tally(probe)
        evidence = tally.bad * math.log(lowered.bad / usual.bad)
        evidence += (tally.total - tally.bad) * math.log((1 - lowered.bad) / (1 - usual.bad))
        if abs(evidence) >= _DECISIVE or tally.total >= _MOST_SAMPLES:
            return evidence > 0
        await experiment.run("narrowing", [probe] * _BATCH)


async def plainly_stops_behaviour(experiment: Experiment[S], probe: Probe) -> bool:
    """Like `stops_behaviour`, but it doubts the baseline too: the two rates' intervals must come apart."""
    while await stops_behaviour(experiment, probe):
        if experiment.tally(probe).interval[1] < experiment.tally(UNCHANGED).interval[0] - _LEAST_GAP:
            return True
        if experiment.tally(probe).total >= _MOST_SAMPLES:
            break
        await experiment.run("narrowing", [probe, UNCHANGED] * _BATCH)
    return False
