"""The plan of a search: the baseline, then spans that the behaviour needs, then spans that are each enough for it."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Generic

from forkmind.blame.search import verdicts
from forkmind.blame.search.candidates import Candidates, S
from forkmind.blame.search.confirming import SuspectTrial, confirm
from forkmind.blame.search.experiment import UNCHANGED, Experiment, Sampler
from forkmind.blame.search.narrowing import SearchQuestion, narrow
from forkmind.blame.search.rates import BAD_OR_WANTED, WITHOUT_PREREQUISITE, OutcomeRates
from forkmind.blame.search.results import CauseRole, ConfirmedCause, Findings, SearchProgress, SearchVerdict
from forkmind.blame.search.screening import (
    is_prerequisite,
    is_searchable,
    plainly_stops_behaviour,
    sample_up_to,
    stops_behaviour,
)
from forkmind.regression.budget import BudgetSpent

_SAMPLES_PER_TURN = 75  # To narrow down to one suspect, before the other kind of search gets its turn.
_TURNS = 4
_SAMPLES_FOR_VERDICT = 20  # To tell "now and then" from "always".
_TRIES_PER_SUSPECT = 2
_MOST_NEEDED = 4
_MOST_ALTERNATIVES = 12


def expected_calls(leaf_count: int) -> int:
    """Return about how many samples a search takes, with one cause and two prerequisites among so many leaves."""
    return round(35 + 6 * math.log2(max(leaf_count, 2)))


async def find_causes(
    roots: Sequence[S],
    sample: Sampler[S],
    *,
    task: Sequence[S] = (),
    wanted_is_named: bool = True,
    is_greedy: bool = False,
    on_progress: Callable[[SearchProgress[S]], None] | None = None,
) -> Findings[S]:
    """Find the leaves under `roots` that cause the bad behaviour.

    Without a named wanted behaviour, outcomes cannot tell the question from a cause. So the caller names the `task`,
    which is never left out. If no sample then counts as wanted, any other span that the behaviour needs is a cause.
    `is_greedy` says that the model is at temperature 0, so that its answers to one request count as one.
    """
    candidates = Candidates(roots)
    experiment = Experiment(candidates, sample, on_progress, is_greedy=is_greedy)
    investigation = _Investigation(experiment, task=candidates.within(task), wanted_is_named=wanted_is_named)
    return await investigation.run()


class _Investigation(Generic[S]):
    """One search. A candidate leaves `_open` once it is a suspect or a prerequisite, and later windows spare it."""

    def __init__(self, experiment: Experiment[S], *, task: set[int], wanted_is_named: bool) -> None:
        self._experiment = experiment
        self._wanted_is_named = wanted_is_named
        self._open = frozenset(range(len(experiment.candidates))) - task
        self._suspects: list[int] = []
        self._prerequisites: list[int] = []
        self._causes: dict[int, SuspectTrial] = {}
        self._tries: Counter[int] = Counter()
        self._each_is_enough = False
        self._is_settled = False

    async def run(self) -> Findings[S]:
        try:
            verdict, reason = await self._investigate()
        except BudgetSpent:
            self._is_settled = False
            if self._causes:
                verdict, reason = verdicts.found(len(self._causes), self._role(), is_complete=False)
            else:
                verdict, reason = verdicts.out_of_budget(
                    samples=self._experiment.samples,
                    remaining=len(self._standing_suspects()),
                    spans=len(self._experiment.candidates),
                )
        return self._findings(verdict, reason)

    async def _investigate(self) -> tuple[SearchVerdict, str]:
        if not await is_searchable(self._experiment):
            self._is_settled = True
            return verdicts.too_rare(self._experiment.tally(UNCHANGED))
        for turn in range(_TURNS):
            # A baseline that came out too high makes every probe look like a drop, so each turn measures it better.
            await sample_up_to(self._experiment, "baseline", UNCHANGED, turn * _SAMPLES_FOR_VERDICT)
            await self._take_turn()
            if self._causes or self._is_settled:
                break
        if not self._causes and not self._wanted_is_known():
            self._suspects, self._prerequisites = self._prerequisites, []
            await self._confirm_suspects()
        if self._causes:
            return verdicts.found(len(self._causes), self._role(), is_complete=self._is_settled)
        baseline = await sample_up_to(self._experiment, "baseline", UNCHANGED, _SAMPLES_FOR_VERDICT)
        bare = await sample_up_to(self._experiment, "baseline", self._open, _SAMPLES_FOR_VERDICT)
        return verdicts.nothing_found(baseline, bare, has_prerequisites=bool(self._prerequisites))

    async def _take_turn(self) -> None:
        """Look for suspects of either kind, and test them. Samples carry over, so a turn goes on from the last."""
        await self._gather_needed()
        if not self._suspects:
            await self._gather_alternatives()
            self._each_is_enough = len(self._suspects) > 1
            if len(self._suspects) == 1:
                await self._gather_needed()
        await self._confirm_suspects()

    async def _gather_needed(self) -> None:
        """Find the spans without any one of which the behaviour stops.

        All are found before any is confirmed, so that no control leaves one of them out.
        """
        experiment = self._experiment
        limit = experiment.samples + _SAMPLES_PER_TURN
        while len(self._suspects) < _MOST_NEEDED:
            usual = self._usual()
            effects = [usual.without_cause(), WITHOUT_PREREQUISITE]
            question = SearchQuestion(candidates=self._open, usual=usual, effects=effects)
            most_samples = limit - experiment.samples
            narrowed = await narrow(experiment, question, most_samples=most_samples, gives_up=not self._suspects)
            self._is_settled = narrowed.is_settled
            if narrowed.suspect is None:
                return
            self._open -= {narrowed.suspect}
            if await is_prerequisite(experiment, narrowed.suspect):
                self._prerequisites.append(narrowed.suspect)
                if self._suspects:
                    continue  # With no new allowance: many prerequisites must not use up the budget for confirming.
            else:
                self._suspects.append(narrowed.suspect)
            limit = experiment.samples + _SAMPLES_PER_TURN
        self._is_settled = False

    async def _gather_alternatives(self) -> None:
        """Find spans that are each enough alone. They hide each other, so these probes keep a window and no more."""
        experiment = self._experiment
        for _ in range(_MOST_ALTERNATIVES):
            background = frozenset(self._suspects)
            everything = background | self._open
            if not self._open or not await plainly_stops_behaviour(experiment, everything):
                break
            bare = OutcomeRates.estimated(experiment.tally(everything))
            # A prerequisite that is stated twice was not found as needed. One statement of it has to be kept.
            lacks_prerequisite = bare.neither > 2 * bare.wanted and self._wanted_is_known()
            question = SearchQuestion(
                candidates=self._open,
                usual=bare,
                effects=[BAD_OR_WANTED if lacks_prerequisite else self._usual()],
                keeps_window=True,
                background=background,
            )
            narrowed = await narrow(experiment, question, most_samples=_SAMPLES_PER_TURN, gives_up=not self._suspects)
            if narrowed.suspect is None:
                self._is_settled = self._is_settled and narrowed.is_settled
                break
            self._open -= {narrowed.suspect}
            if lacks_prerequisite:
                self._prerequisites.append(narrowed.suspect)
                continue
            self._suspects.append(narrowed.suspect)
            if await stops_behaviour(experiment, frozenset(self._suspects)):
                self._is_settled = True
                return
        self._open |= frozenset(self._suspects)
        self._suspects = []

    async def _confirm_suspects(self) -> None:
        """Sort the suspects into causes, prerequisites and acquitted ones, which may be suspected once more."""
        experiment = self._experiment
        acquitted = set()
        for suspect in self._suspects:
            self._tries[suspect] += 1
            background = frozenset(self._suspects) - {suspect} if self._each_is_enough else UNCHANGED
            number = self._tries.total()
            confirmation = await confirm(experiment, suspect, number=number, spare=self._open, background=background)
            if not confirmation.is_needed:
                acquitted.add(suspect)
            elif confirmation.gives_wanted or not self._wanted_is_known():
                self._causes[suspect] = confirmation
                experiment.confirmed.append(experiment.candidates.leaves[suspect])
            else:
                self._prerequisites.append(suspect)
        self._open |= {suspect for suspect in acquitted if self._tries[suspect] < _TRIES_PER_SUSPECT}
        if self._suspects and not self._causes:
            self._is_settled = False
            self._each_is_enough = False
        elif acquitted and self._each_is_enough:
            self._is_settled = False  # The causes were shown with the acquitted ones left out.
        self._suspects = []

    def _usual(self) -> OutcomeRates:
        return OutcomeRates.estimated(self._experiment.tally(UNCHANGED))

    def _wanted_is_known(self) -> bool:
        """Whether there is a wanted behaviour by which to tell a cause from a prerequisite."""
        return self._wanted_is_named or any(tally.wanted for tally in self._experiment.seen.values())

    def _role(self) -> CauseRole:
        if self._each_is_enough:
            return "either"
        return "together" if len(self._causes) > 1 else "alone"

    def _standing_suspects(self) -> frozenset[int]:
        return frozenset(self._suspects) or self._experiment.suspects

    def _findings(self, verdict: SearchVerdict, reason: str) -> Findings[S]:
        candidates = self._experiment.candidates
        causes = [
            ConfirmedCause(
                span=candidates.leaves[number],
                role=self._role(),
                present=confirmation.present,
                absent=confirmation.absent,
                control=confirmation.control,
            )
            for number, confirmation in sorted(self._causes.items())
        ]
        return Findings(
            verdict=verdict,
            reason=reason,
            baseline=self._experiment.tally(UNCHANGED),
            causes=causes,
            prerequisites=[candidates.leaves[number] for number in sorted(self._prerequisites)],
            suspects=candidates.covering(self._standing_suspects()) if verdict == "inconclusive" else [],
            complete=self._is_settled,
            samples=self._experiment.samples,
        )
