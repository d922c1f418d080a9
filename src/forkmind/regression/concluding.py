"""Turning a test's trials into its verdict, and saving its new baseline if that was asked for."""

import dataclasses
from collections.abc import Mapping

import msgspec

from forkmind.history.clock import now_us, to_iso
from forkmind.history.read.refs import attempt_ref
from forkmind.masking.names import SHORTEST_SECRET
from forkmind.masking.replies import mask_reply
from forkmind.regression.case_files import CaseFolder
from forkmind.regression.credentials import (
    credentials_in,
    hide_credentials,
)
from forkmind.regression.fixed_results import fixed_notes
from forkmind.regression.options import RunOptions
from forkmind.regression.preparing import PreparedTest
from forkmind.regression.recorded_results import stub_notes
from forkmind.regression.results import FinishedTest, Trial, Verdict, wilson_interval
from forkmind.regression.trial_running import FinishedTrial
from forkmind.regression.trials import TrialOutcome
from forkmind.timetravel.edit.dispatch import Branch, Dispatcher
from forkmind.wire.jsontext import dumps, loads


def conclude(dispatcher: Dispatcher, prepared: PreparedTest, trials: list[FinishedTrial], run_id: str) -> FinishedTest:
    """Sum up a test. One that lacks some of its trials has not passed."""
    sent = [branch for trial in trials for branch in trial.sent]
    return FinishedTest(
        verdict=_verdict(dispatcher, prepared, trials),
        version=prepared.version,
        run=run_id,
        cost=_cost(sent),
        unpriced=_count_unpriced(sent),
    )


def _verdict(dispatcher: Dispatcher, prepared: PreparedTest, trials: list[FinishedTrial]) -> Verdict:
    test = prepared.test
    options = prepared.options
    passed = [trial for trial in trials if trial.ok]
    pass_rate = len(passed) / len(trials)
    has_all_trials = len(trials) == prepared.sampling.repeat
    ok = has_all_trials and bool(passed) and pass_rate >= prepared.sampling.min_pass_rate
    if options.update and ok:
        steps, notes = hide_credentials(dispatcher.settings, passed[0].outcome.new_baseline, prepared.variables)
        folder = CaseFolder(dispatcher.settings.store_dir, test.kind)
        folder.write(dataclasses.replace(test, steps=steps, created_at=to_iso(now_us())))
        prepared.notes += notes + stub_notes(steps)
        changes_prompt = options.edit.system is not None or options.edit.replace or options.edit.patch
        if changes_prompt and test.system_file:
            prepared.notes.append(f"Later runs read their prompt from {test.system_file} again.")
    else:
        prepared.notes += stub_notes(test.steps)
        if options.update:
            prepared.notes.append(_why_not_updated(trials))
    prepared.notes += fixed_notes(call for trial in trials for call in trial.outcome.fixed)
    verdict = Verdict(
        name=test.name,
        kind=test.kind,
        ok=ok,
        pass_rate=pass_rate,
        interval=wilson_interval(len(passed), len(trials)),
        updated=options.update and ok,
        trials=[_describe_trial(dispatcher, options, trial) for trial in trials],
        notes=list(dict.fromkeys(prepared.notes)),
    )
    return _without_credentials(verdict, prepared, dispatcher.settings.env)


def _why_not_updated(trials: list[FinishedTrial]) -> str:
    if any(trial.outcome.finished and not trial.ok for trial in trials):
        return "The baseline is unchanged, because the new answer fails the test's own assertions."
    return "The baseline is unchanged, because the run stopped before its last answer."


def _without_credentials(verdict: Verdict, prepared: PreparedTest, env: Mapping[str, str]) -> Verdict:
    """Mask the credentials that an error or an answer quotes, since reports are kept and shared."""
    secrets = {env[use.variable].strip() for use in prepared.variables}
    secrets |= credentials_in(prepared.test.steps)
    encoded = dumps(verdict)
    masked = mask_reply(encoded, [secret for secret in secrets if len(secret) >= SHORTEST_SECRET])
    return verdict if masked == encoded else msgspec.convert(loads(masked), Verdict)


def _describe_trial(dispatcher: Dispatcher, options: RunOptions, trial: FinishedTrial) -> Trial:
    outcome = trial.outcome
    baseline_ref = None
    candidate_ref = None
    if outcome.to_compare:
        recorded, branch = outcome.to_compare
        with dispatcher.database.read() as connection:
            baseline_ref = attempt_ref(connection, recorded.node.id, recorded.attempt.id)
            candidate_ref = attempt_ref(connection, branch.node_id, branch.attempt_id)
    return Trial(
        ok=trial.ok,
        checks=outcome.checks,
        nodes=[branch.node_id for branch in outcome.branches],
        baseline=baseline_ref,
        candidate=candidate_ref,
        turn=outcome.branches[-1].turn if outcome.branches else None,
        stubbed=outcome.stubbed,
        fixed=outcome.fixed,
        cost=None if _count_unpriced(trial.sent) else _cost(trial.sent),
        duration_ms=trial.duration_ms,
        route=[[call.name for call in branch.turn.tool_calls] for branch in outcome.branches],
        finished=outcome.finished,
        accept_ref=_accept_ref(dispatcher, options, outcome),
    )


def _accept_ref(dispatcher: Dispatcher, options: RunOptions, outcome: TrialOutcome) -> str | None:
    """Return the ref of a trial's last answer, unless the trial broke down, went on for ever or had a hint."""
    if options.edit.hint or not (outcome.finished or outcome.stopped_off_route):
        return None
    last = outcome.branches[-1]
    with dispatcher.database.read() as connection:
        return attempt_ref(connection, last.node_id, last.attempt_id)


def _count_unpriced(sent: list[Branch]) -> int:
    """Count the answers whose cost is unknown. An error costs nothing."""
    return sum(branch.cost is None and branch.turn.state != "error" for branch in sent)


def _cost(sent: list[Branch]) -> float | None:
    """Sum the costs that are known, or return None if none is."""
    known = [branch.cost for branch in sent if branch.cost is not None]
    return sum(known) if known else None
