"""The experiment behind blame: leave parts of a request out, count what the model does, and name the cause.

It does no I/O and knows nothing of requests. It is given a tree of spans, and a function that samples the model.
Which probes it asks for depends only on the tree and the outcomes so far, so a second search repeats the first.

`investigation.py` is the plan. `narrowing.py` finds a suspect, and `confirming.py` tests it on fresh samples.
docs/blame-method.md explains the statistics.
"""

from forkmind.blame.search.investigation import expected_calls, find_causes
from forkmind.blame.search.results import ConfirmedCause, Findings, ProbeOutcome, SearchProgress, Tally
from forkmind.regression.budget import BudgetSpent

__all__ = [
    "BudgetSpent",
    "ConfirmedCause",
    "Findings",
    "ProbeOutcome",
    "SearchProgress",
    "Tally",
    "expected_calls",
    "find_causes",
]
