"""Tests a suspect on fresh samples: with it, without it, and with as much other text left out instead.

Nothing is blamed unless it passes here. The test is a bet that the behaviour is rarer without the suspect. If it is
not, the bet is fair at best, so the stake grows to 1/p times its size with a chance of at most p, however long the
test goes on (Ville's inequality). The n-th suspect of a search gets p = FALSE_BLAME_RATE / (n * (n + 1)), and these
add up to no more than FALSE_BLAME_RATE however many suspects are tried.
"""

import itertools
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass

from forkmind.blame.search.candidates import S
from forkmind.blame.search.experiment import UNCHANGED, Experiment, Probe
from forkmind.blame.search.rates import OutcomeRates
from forkmind.blame.search.results import Tally

FALSE_BLAME_RATE = 0.01

_SAMPLES_PER_BATCH = 2  # Of each of the three kinds.
_LEAST_SAMPLES = 6
_MOST_SAMPLES = 60
_GUESS_WEIGHT = 8  # For how many samples a guess counts in choosing the bet.
_MOST_LEFT = 0.6  # Without a cause, at most this share of the behaviour is left.
_HOPELESS = 0.8  # With this share left, the test is given up.


@dataclass(frozen=True, kw_only=True)
class SuspectTrial:
    """The fresh samples of one suspect, and whether the behaviour is proven to need it."""

    present: Tally
    absent: Tally
    control: Tally
    is_needed: bool

    @property
    def gives_wanted(self) -> bool:
        """Whether a third or more of the behaviour that went with the suspect became the wanted one."""
        lost = self.present.rate - self.absent.rate
        gained = self.absent.wanted / self.absent.total - self.present.wanted / self.present.total
        return gained >= lost / 3


class _RateBet:
    """A stake on the behaviour being commoner in `probes`, which keep the suspect, than with it left out."""

    def __init__(self, usual: OutcomeRates, probes: Iterator[Probe]) -> None:
        self.probes = probes
        self.kept = Tally()
        self.absent = Tally()
        self.stake = 1.0
        self._usual = usual

    def settle(self, kept: Tally, absent: Tally) -> None:
        """Settle the bet on equally many new samples of each kind. Only earlier samples set its terms."""
        high = _blend(self._usual.bad, self.kept)
        low = _blend(self._usual.without_cause().bad, self.absent)
        if high > low:
            middle = (high + low) / 2
            self.stake *= _likelihood(high, kept) * _likelihood(low, absent) / _likelihood(middle, kept + absent)
        self.kept += kept
        self.absent += absent

    def is_won(self, target: float) -> bool:
        return self.stake >= target and self.absent.bad <= _MOST_LEFT * self.kept.bad

    def is_hopeless(self) -> bool:
        has_seen_enough = self.absent.bad >= 5 or self.absent.total >= 14
        return has_seen_enough and self.stake < 1 and self.absent.bad >= _HOPELESS * self.kept.bad


async def confirm(
    experiment: Experiment[S], suspect: int, *, number: int, spare: Set[int], background: Probe = UNCHANGED
) -> SuspectTrial:
    """Test the search's `number`-th suspect. Controls come from `spare`, and every probe leaves out `background`."""
    experiment.suspects = frozenset({suspect})
    target = number * (number + 1) / FALSE_BLAME_RATE
    usual = OutcomeRates.estimated(experiment.tally(UNCHANGED))
    against_present = _RateBet(usual, itertools.repeat(background))
    controls = _controls(suspect, spare, experiment.candidates.sizes)
    against_control = _RateBet(usual, (background | control for control in controls))
    open_bets = [against_present, against_control] if spare else [against_present]
    without = background | {suspect}

    absent = Tally()
    while open_bets and absent.total < _MOST_SAMPLES:
        kept_probes = [list(itertools.islice(bet.probes, _SAMPLES_PER_BATCH)) for bet in open_bets]
        tallies = await experiment.run("confirming", [*itertools.chain(*kept_probes), *[without] * _SAMPLES_PER_BATCH])
        absent += tallies[without]
        for bet, probes in zip(open_bets, kept_probes, strict=True):
            kept = sum((tallies[probe] for probe in set(probes)), Tally())
            bet.settle(kept, tallies[without])
        if absent.total < _LEAST_SAMPLES:
            continue
        if any(bet.is_hopeless() for bet in open_bets):
            break
        open_bets = [bet for bet in open_bets if not bet.is_won(target)]

    is_needed = not open_bets
    if is_needed and (experiment.is_greedy or _is_fickle_but_repeats(experiment, background | spare)):
        is_needed = await _holds_in_varied_requests(experiment, suspect, target, spare, background)
    return SuspectTrial(present=against_present.kept, absent=absent, control=against_control.kept, is_needed=is_needed)


def _is_fickle_but_repeats(experiment: Experiment[S], unsuspected: Set[int]) -> bool:
    """Whether each request always got one outcome, and yet leaving out only unsuspected text stopped the behaviour."""
    seen = experiment.seen
    repeats = all(tally.bad in (0, tally.total) for tally in seen.values())
    return repeats and any(probe <= unsuspected and not tally.bad for probe, tally in seen.items())


async def _holds_in_varied_requests(
    experiment: Experiment[S], suspect: int, target: float, spare: Set[int], background: Probe
) -> bool:
    """Bet once more, on pairs of requests with the suspect and without. Each pair lacks some other text too.

    A model that repeats itself may have been upset by chance, and the same request again only repeats that chance.
    """
    variants = (background | frozenset(other) for other in _small_groups(spare))
    bet = _RateBet(OutcomeRates.estimated(experiment.tally(UNCHANGED)), itertools.islice(variants, _MOST_SAMPLES))
    while kept_probes := list(itertools.islice(bet.probes, _SAMPLES_PER_BATCH)):
        absent_probes = [probe | {suspect} for probe in kept_probes]
        tallies = await experiment.run("confirming", kept_probes + absent_probes)
        kept = sum((tallies[probe] for probe in kept_probes), Tally())
        absent = sum((tallies[probe] for probe in absent_probes), Tally())
        bet.settle(kept, absent)
        if bet.is_won(target):
            return True
        if bet.is_hopeless():
            return False
    return bet.kept.bad == bet.kept.total and not bet.absent.bad  # A short request has too few variants for a bet.


def _small_groups(spare: Set[int]) -> Iterator[tuple[int, ...]]:
    """Yield each candidate, then each two, and then each three. The latest come first, which spares a prompt cache."""
    for size in (1, 2, 3):
        yield from itertools.combinations(sorted(spare, reverse=True), size)


def _controls(suspect: int, spare: Set[int], sizes: Sequence[int]) -> Iterator[Probe]:
    """Yield stretches of other text of about the suspect's size, nearest first and without end.

    Each sample gets another stretch, so that a model which any small change upsets does not make the suspect stand out.
    """
    control: set[int] = set()
    size = 0
    for candidate in itertools.cycle(sorted(spare, key=lambda other: (abs(other - suspect), -other))):
        control.add(candidate)
        size += sizes[candidate]
        if size >= 0.8 * sizes[suspect] or len(control) == len(spare):
            yield frozenset(control)
            control = set()
            size = 0


def _blend(guess: float, tally: Tally) -> float:
    return (guess * _GUESS_WEIGHT + tally.bad) / (_GUESS_WEIGHT + tally.total)


def _likelihood(rate: float, tally: Tally) -> float:
    return rate**tally.bad * (1 - rate) ** (tally.total - tally.bad)
