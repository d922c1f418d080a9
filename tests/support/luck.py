"""Simulated failed runs for bisect's search: each kind of luck gives the chance that a rerun from a step passes."""

from forkmind.blame.bisect.step_search import StepSearch

STEPS = 24


def spoiled(saving=1.0, recovery=0.0, slip=0.0):
    """A run with a bad step. A later fresh answer may undo its harm, and each fresh answer may slip in turn."""

    def pass_rate(step, bad_step, steps):
        if step <= bad_step:
            return saving * (1 - slip) ** (steps + 1 - step)
        return recovery if step <= steps else 0.0

    return pass_rate


def stepless(rate):
    """A run whose outcome depends on no answer."""
    return lambda step, bad_step, steps: rate


def simulate(pass_rate, bad_step, rng, *, steps=STEPS, jobs=1, max_reruns=60):
    """Returns the search when it is over or out of reruns, and the steps that it reran from."""
    search = StepSearch(steps)
    asked = []
    while not search.is_over and len(asked) < max_reruns:
        for step in search.next_steps(min(jobs, max_reruns - len(asked))):
            asked.append(step)
            search.observe(step, passed=rng.random() < pass_rate(step, bad_step, steps))
    return search, asked
