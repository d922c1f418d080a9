"""How likely each explanation of a failed run is, given the reruns so far. No I/O.

A rerun "from step s" gets the recorded answers before s, and fresh ones from s on. One from the step after the last
is the run unchanged. Each explanation is weighed under several kinds of luck, by Bayes' rule, so a rerun that went
the unusual way costs more reruns and never rules the true step out.
"""

import math
from dataclasses import dataclass
from typing import Literal

Explanation = int | Literal["always", "not-reproduced"]  # A number is the step that spoiled the run.

_PRIOR_OF_ALWAYS = 0.3
_PRIOR_OF_NOT_REPRODUCED = 0.1
_PRIOR_OF_A_STEP = 0.6

# Each table gives a rate of passing, with its weight before any rerun.
_SAVING_RATES = {1.0: 0.5, 0.9: 0.15, 0.7: 0.13, 0.5: 0.12, 0.3: 0.07, 0.15: 0.03}  # From the bad step.
_RECOVERY_RATES = {0.0: 0.8, 0.07: 0.13, 0.25: 0.07}  # From a later step.
_STEPLESS_RATES = {1.0: 0.4, 0.8: 0.15, 0.6: 0.15, 0.4: 0.12, 0.25: 0.1, 0.1: 0.08}  # If no step matters.
# Fresh answers can slip too. This is the share of the saving rate that is left after a whole run of them.
_SURVIVAL_RATES = {1.0: 0.85, 0.2: 0.15}


@dataclass(kw_only=True, slots=True)
class _Hypothesis:
    """An explanation under one kind of luck."""

    explanation: Explanation
    weight: float
    last_saving_step: int = 0
    saving_rate: float = 0.0
    survival_per_step: float = 1.0
    later_rate: float

    def pass_rate(self, step: int) -> float:
        if step > self.last_saving_step:
            return self.later_rate
        return self.saving_rate * self.survival_per_step ** (self.last_saving_step - step)


def _hypotheses(steps: int) -> list[_Hypothesis]:
    hypotheses = [_Hypothesis(explanation="always", weight=_PRIOR_OF_ALWAYS, later_rate=0.0)]
    for rate, weight in _STEPLESS_RATES.items():
        hypotheses.append(
            _Hypothesis(explanation="not-reproduced", weight=_PRIOR_OF_NOT_REPRODUCED * weight, later_rate=rate)
        )
    hypotheses += [
        _Hypothesis(
            explanation=step,
            weight=_PRIOR_OF_A_STEP / steps * saving_weight * recovery_weight * survival_weight,
            last_saving_step=step,
            saving_rate=saving_rate,
            survival_per_step=survival_rate ** (1 / steps),
            later_rate=recovery_rate,
        )
        for step in range(1, steps + 1)
        for saving_rate, saving_weight in _SAVING_RATES.items()
        for recovery_rate, recovery_weight in _RECOVERY_RATES.items()
        for survival_rate, survival_weight in _SURVIVAL_RATES.items()
        if saving_rate > 2.5 * recovery_rate  # A step that makes less of a difference has not spoiled the run.
    ]
    return hypotheses


def _entropy(rate: float) -> float:
    return -sum(share * math.log2(share) for share in (rate, 1 - rate) if share > 0)


class Odds:
    """The probability of each explanation for a run of `steps` steps."""

    def __init__(self, steps: int) -> None:
        self._steps = steps
        self._hypotheses = _hypotheses(steps)
        self._probabilities: dict[Explanation, float] = {}
        self._normalize()

    def observe(self, step: int, *, passed: bool) -> None:
        """Take a rerun from `step` into account."""
        for hypothesis in self._hypotheses:
            rate = hypothesis.pass_rate(step)
            hypothesis.weight *= rate if passed else 1 - rate
        self._normalize()

    def leader(self) -> tuple[Explanation, float]:
        """The likeliest explanation, and its probability."""
        return max(self._probabilities.items(), key=lambda item: item[1])

    def probability_of_a_step(self) -> float:
        return sum(self._step_probabilities().values())

    def step_at(self, quantile: float) -> int:
        """The step that has this share of the steps' probability at it or before it."""
        remaining = quantile * self.probability_of_a_step()
        for step, probability in self._step_probabilities().items():
            remaining -= probability
            if remaining <= 0:
                return step
        return self._steps

    def most_telling_step(self) -> int:
        """The step from which one more rerun is expected to tell most about the explanation."""
        likely_steps = {self.step_at(quantile) for quantile in (0.1, 0.3, 0.5, 0.7, 0.9)}
        candidates = {1, self._steps + 1, *likely_steps, *(step + 1 for step in likely_steps)}
        return max(sorted(candidates, reverse=True), key=self._information)  # Of equals, the later costs less.

    def _information(self, step: int) -> float:
        """The mutual information, in bits, between the explanation and the outcome of a rerun from `step`."""
        passing = dict.fromkeys(self._probabilities, 0.0)
        for hypothesis in self._hypotheses:
            passing[hypothesis.explanation] += hypothesis.weight * hypothesis.pass_rate(step)
        left_to_luck = sum(
            probability * _entropy(passing[explanation] / probability)
            for explanation, probability in self._probabilities.items()
        )
        return _entropy(sum(passing.values())) - left_to_luck

    def _step_probabilities(self) -> dict[int, float]:
        return {step: probability for step, probability in self._probabilities.items() if isinstance(step, int)}

    def _normalize(self) -> None:
        self._hypotheses = [hypothesis for hypothesis in self._hypotheses if hypothesis.weight > 0]
        total = sum(hypothesis.weight for hypothesis in self._hypotheses)
        self._probabilities = {}
        for hypothesis in self._hypotheses:
            hypothesis.weight /= total
            so_far = self._probabilities.get(hypothesis.explanation, 0.0)
            self._probabilities[hypothesis.explanation] = so_far + hypothesis.weight
