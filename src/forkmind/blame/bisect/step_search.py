"""The search over steps: which reruns to ask for, and when the evidence is enough. No I/O.

It starts with the unchanged run, and then asks for the reruns that tell most. A step is named only once further reruns
have confirmed it: one from that step passed, and two from the next failed.
"""

from collections import Counter

from forkmind.blame.bisect.odds import Explanation, Odds

_CERTAIN_OF_A_STEP = 0.998  # Naming an innocent step is the worst outcome.
_CERTAIN = 0.99
_LIKELY = 0.9
_CONFIRMING_PASSES = 1
_CONFIRMING_FAILURES = 2
_MOST_USELESS_IN_A_ROW = 5
_MOST_USELESS_AT_THE_START = 2


class StepSearch:
    """A search in a run of `steps` steps. Until it `is_over`, rerun from its `next_steps`, and have it `observe` each.

    A rerun from `steps + 1` is the run unchanged.
    """

    def __init__(self, steps: int) -> None:
        self._steps = steps
        self._odds = Odds(steps)
        self._has_evidence = False
        self._useless_in_a_row = 0
        self._candidate: int | None = None
        self._since_candidate: Counter[tuple[int, bool]] = Counter()  # Reruns, by their step and whether they passed.

    @property
    def conclusion(self) -> Explanation | None:
        """The explanation that the reruns have established, if any."""
        explanation, probability = self._odds.leader()
        needed = _CERTAIN_OF_A_STEP if isinstance(explanation, int) else _CERTAIN
        if probability < needed or self._unconfirmed_steps():
            return None
        return explanation

    @property
    def is_stuck(self) -> bool:
        """Whether so many reruns in a row gave no evidence that more are of no use."""
        limit = _MOST_USELESS_IN_A_ROW if self._has_evidence else _MOST_USELESS_AT_THE_START
        return self._useless_in_a_row >= limit

    @property
    def is_over(self) -> bool:
        return self.conclusion is not None or self.is_stuck

    @property
    def suspects(self) -> tuple[int, int] | None:
        """The first and the last step that may have spoiled the run. None until it is likely that one did."""
        if self._odds.probability_of_a_step() < _LIKELY:
            return None
        tail = (1 - _CERTAIN) / 2
        return self._odds.step_at(tail), self._odds.step_at(1 - tail)

    def next_steps(self, at_most: int = 1) -> list[int]:
        """The steps to rerun from next, all at once."""
        if not self._has_evidence:
            return [self._steps + 1]
        if unconfirmed := self._unconfirmed_steps():
            return unconfirmed[:at_most]
        steps = [self._odds.most_telling_step()]
        if steps[0] > self._steps:  # That rerun calls no model, and may make the others needless.
            return steps * min(at_most, 2)
        for number in range(1, at_most):
            likely_step = self._odds.step_at(number / at_most)
            steps.append(likely_step + number % 2)  # A boundary has two sides.
        return steps

    def observe(self, step: int, *, passed: bool | None) -> None:
        """Take in a rerun from `step`. `passed` is None if it gave no evidence."""
        if passed is None:
            self._useless_in_a_row += 1
            return
        self._has_evidence = True
        self._useless_in_a_row = 0
        self._odds.observe(step, passed=passed)
        self._since_candidate[step, passed] += 1
        explanation, probability = self._odds.leader()
        candidate = explanation if isinstance(explanation, int) and probability >= _LIKELY else None
        if candidate != self._candidate:
            self._candidate = candidate
            self._since_candidate.clear()

    def _unconfirmed_steps(self) -> list[int]:
        """The reruns that the candidate still needs. Those that made it the candidate do not count."""
        step = self._candidate
        if step is None:
            return []
        missing_passes = _CONFIRMING_PASSES - self._since_candidate[step, True]
        missing_failures = _CONFIRMING_FAILURES - self._since_candidate[step + 1, False]
        return [step + 1] * missing_failures + [step] * missing_passes
