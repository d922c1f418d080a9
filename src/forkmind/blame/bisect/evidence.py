"""Whether a finished rerun says anything about the answers that it was given."""

from forkmind.blame.bisect.planning import BisectPlan
from forkmind.history.read.nodes import read_attempt, turn_of
from forkmind.history.read.other_calls import other_calls_of
from forkmind.history.read.runs import steps_of
from forkmind.timetravel.rerun.misses import describe_miss
from forkmind.timetravel.rerun.result import Rerun

# 125 is how a check declines to judge, as with `git bisect run`. The shell gives the others.
_CHECK_COULD_NOT_RUN = {125: "declined to judge", 126: "could not be executed", 127: "names a command that is missing"}


def why_no_evidence(plan: BisectPlan, step: int, rerun: Rerun) -> str | None:
    """Why a rerun with fresh answers from `step` on must not be counted. None if it counts."""
    if rerun.cut_short or rerun.refused:
        return rerun.failure
    if rerun.misses:
        difference = describe_miss(rerun.misses[0]).partition("\n")[0].rstrip(".")
        return f"It left the recording too early. {difference}. Ignore what may differ, or restore the files."
    if error := _provider_error(plan, rerun):
        return f"The provider failed: {error}"
    if _ended_early(plan, step, rerun):
        return (
            f"The program exited with {rerun.exit_code} after {rerun.served} of the recorded steps, "
            "which it did not do when it was recorded."
        )
    if rerun.check and rerun.check.exit_code in _CHECK_COULD_NOT_RUN:
        return f"The check {_CHECK_COULD_NOT_RUN[rerun.check.exit_code]}: it exited with {rerun.check.exit_code}."
    if rerun.check and rerun.check.passed and has_crashed(plan, rerun):
        return f"The check passed, but on the work of a program that exited with {rerun.exit_code}."
    return None


def has_crashed(plan: BisectPlan, rerun: Rerun) -> bool:
    """Whether the program failed, though the recorded one did not."""
    return rerun.exit_code != 0 and plan.recorded.exit_code == 0


def _ended_early(plan: BisectPlan, step: int, rerun: Rerun) -> bool:
    """Whether the program never came to what was being tried: a fresh answer, or the recorded run's end."""
    if step <= len(plan.steps):
        return not rerun.live
    ended_otherwise = rerun.exit_code not in (0, plan.recorded.exit_code)
    return not (rerun.served or rerun.live) or (rerun.unused > 0 and ended_otherwise)


def _provider_error(plan: BisectPlan, rerun: Rerun) -> str | None:
    """The error of a live call that no retry made good."""
    with plan.database.read() as connection:
        steps = steps_of(connection, rerun.run)
    errors: dict[object, str] = {}  # By the request.
    for node, attempt in steps:
        if attempt.state == "complete":
            errors.pop(node.key, None)
            continue
        meta, outcome = read_attempt(node, attempt)
        stopped_reading = meta.ending == "hangup" and meta.status == 200
        if not meta.served_from and not stopped_reading:
            errors[node.key] = turn_of(outcome).error or "its answer was cut short"
    for call in other_calls_of(plan.database, rerun.run, "provider"):
        status = call.meta.status
        if not call.meta.served_from and (status is None or status == 429 or status >= 500):
            errors[call.meta.method, call.meta.path] = f"{call.meta.path} gave {status or 'no answer'}"
        else:
            errors.pop((call.meta.method, call.meta.path), None)
    return next(iter(errors.values()), None)
