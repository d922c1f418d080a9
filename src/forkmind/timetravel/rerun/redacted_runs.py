"""Matching requests against a run that was shared with its secrets masked."""

from collections.abc import Callable

from forkmind.history.files.redaction import Redactor
from forkmind.timetravel.rerun.plan import RerunPlan


def secret_masking(plan: RerunPlan) -> Callable[[str], str]:
    """What to do to each text before it is compared. The program may send a secret where the recording has a mask."""
    return Redactor((), plan.settings.secrets).text if plan.recorded.redacted else str
