"""Making a regression case from a blame: it fails while the behaviour lasts."""

from math import comb

from msgspec.structs import replace

from forkmind.blame.behaviour import pattern_of
from forkmind.blame.judging import judge_of
from forkmind.blame.models import BlameReport
from forkmind.regression.assertions import Assertions, Pattern, Sampling, ToolAssertions
from forkmind.regression.model import Pin
from forkmind.regression.pin import pin_case
from forkmind.settings import Settings
from forkmind.store.database import Database

_MAX_TRIALS = 40
_MISSED_FAULT = 0.002  # How often the case may pass while the behaviour lasts.
_FALSE_ALARM = 0.02  # How often it may fail once the behaviour is as rare as without the cause.
_LEAST_STRAY_RATE = 0.05  # A few samples without the behaviour do not show that it never happens.
_RUBRIC = "The candidate does NOT fit the description below. The baseline fits it, and is a bad answer.\n\n{}"


def pin_blame(settings: Settings, database: Database, report: BlameReport, name: str) -> Pin:
    """Pin the blamed request as a case that forbids the behaviour, and demands what should happen instead."""
    options = report.options
    pin = pin_case(
        settings,
        database,
        report.ref,
        name,
        _assertions(report),
        system=options.system,
        tools=options.tools,
        model=options.model,
    )
    # That the recorded answer fails is the point here.
    return replace(pin, notes=[note for note in pin.notes if not note.startswith("The baseline itself fails")])


def _assertions(report: BlameReport) -> Assertions:
    options = report.options
    bad = pattern_of(options.tool, options.contains, options.regex)
    wanted = pattern_of(options.instead_tool, options.instead_contains)
    tools = ToolAssertions(called=wanted.called)
    assertions = Assertions(contains=wanted.contains, min_similarity=None, sampling=_sampling(report))

    if options.judge:  # It has the last word, so the other parts alone may be harmless.
        description = options.judge if bad == Pattern() else f"It {bad.in_words()}, and: {options.judge}"
        assertions = replace(assertions, judge=judge_of(options, _RUBRIC.format(description)))
    elif len(bad.called) + len(bad.contains) + len(bad.regex) > 1 or bad.regex:
        assertions = replace(assertions, never=bad)
    elif bad.contains:
        assertions = replace(assertions, not_contains=bad.contains)
    elif bad.called[0].args:
        assertions = replace(assertions, never=bad)
    else:
        tools = replace(tools, not_called=[bad.called[0].name])
    return assertions if tools == ToolAssertions() else replace(assertions, tools=tools)


def _sampling(report: BlameReport) -> Sampling:
    """Choose the fewest trials that tell the behaviour's rate from its rate without the cause."""
    baseline = report.baseline
    count, samples = (baseline.count, baseline.samples) if baseline else (0, 0)
    lasting_rate = (count + 1) / (samples + 2)
    nearest = [cause.via[-1] if cause.via else cause for cause in report.causes]
    stray_rate = max([_LEAST_STRAY_RATE, *(quote.rate_without.rate for quote in nearest)])

    for trials in range(1, _MAX_TRIALS + 1):
        for allowed in range(trials):
            catches_fault = _at_most(allowed, trials, lasting_rate) <= _MISSED_FAULT
            if catches_fault and 1 - _at_most(allowed, trials, stray_rate) <= _FALSE_ALARM:
                # Rounded down, so that exactly `allowed` failures pass.
                return Sampling(repeat=trials, min_pass_rate=(trials - allowed) * 100 // trials / 100)
    return Sampling(repeat=_MAX_TRIALS)  # The behaviour is rare, so once is too often.


def _at_most(count: int, trials: int, rate: float) -> float:
    """The chance that something of this rate happens at most `count` times."""
    return sum(comb(trials, hits) * rate**hits * (1 - rate) ** (trials - hits) for hits in range(count + 1))
