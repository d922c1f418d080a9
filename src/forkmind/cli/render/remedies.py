"""Names the flags that can mend a failure.

The core gives a remedy in words, because Python, MCP and the dashboard show it too. The command line adds the flags.
They are chosen by the facts of a failure, and never by its text, which may quote what a model or a provider wrote.
"""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from forkmind.errors import ForkMindError

if TYPE_CHECKING:
    from forkmind.regression.results import Check, Verdict
    from forkmind.timetravel.edit.dispatch import Branch

_KEY_REFUSED_STATUSES = (401, 403)

# By the name of the check that failed. Most of these checks can fail for other reasons too, hence the "if".
_CHECK_REMEDIES = {
    "answers": "If the call needs a key or more time, see --key and --timeout.",
    "judge": "If the judge needs a key or more time, see --judge-key and --timeout.",
    "step budget": "If the route needs more steps, raise --max-steps.",
    "unverifiable": "For a missing result, give --tool-result. Or --stub-missing answers that call with an error.",
}


def with_flags(error: ForkMindError) -> str:
    """Return an error's message, followed by the flags of the options that it speaks of."""
    flags = ["--" + option.replace("_", "-") for option in error.options]
    if not flags:
        return str(error)
    return f"{error} See {', '.join(flags)}."


def branch_remedies(branches: "Iterable[Branch]") -> list[str]:
    """Return the lines that name flags for the failed calls of a fork or a replay."""
    remedies = []
    for branch in branches:
        if branch.status in _KEY_REFUSED_STATUSES:
            remedies.append("If the call needs a key, or another one, give --key.")
        elif name := branch.refused_parameter:
            remedies.append(f"The provider's error names `{name}`. To send the call without it, give --unset {name}.")
    return list(dict.fromkeys(remedies))


def verdict_remedies(verdict: "Verdict") -> list[str]:
    """Return the lines that name flags for the failed checks of a pinned test, each once."""
    return check_remedies(check for trial in verdict.trials for check in trial.checks)


def check_remedies(checks: "Iterable[Check]") -> list[str]:
    """Return the lines that name flags for those of the checks that failed, each once."""
    failed_checks = {check.name for check in checks if check.status == "fail"}
    return [remedy for name, remedy in _CHECK_REMEDIES.items() if name in failed_checks]
