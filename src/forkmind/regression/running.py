"""Running a folder's tests. Everything is read and checked before the first call is paid for."""

import asyncio
import dataclasses
import itertools
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import msgspec
from msgspec.structs import replace

from forkmind.capture.launch.embedded_proxy import new_run
from forkmind.capture.request_thread import RequestThread
from forkmind.errors import InputError
from forkmind.history.clock import now_us, to_iso
from forkmind.history.read.refs import Located, attempt_ref
from forkmind.history.records import AttemptMeta, decode_record
from forkmind.masking.names import SHORTEST_SECRET
from forkmind.masking.replies import mask_reply
from forkmind.regression.assertions import Assertions, Judge, RouteAssertions, Sampling
from forkmind.regression.baselines import locate_baseline
from forkmind.regression.case_files import COMMANDS, CaseFolder
from forkmind.regression.credentials import (
    VariableUse,
    credentials_in,
    fill_credentials,
    hide_credentials,
    require_known_upstream,
)
from forkmind.regression.judge import ask_judge, judge_destination
from forkmind.regression.model import BaselineAnswer, Pinned
from forkmind.regression.options import RunOptions, check_options
from forkmind.regression.recorded_results import stub_notes
from forkmind.regression.results import Check, FinishedTest, Kind, Report, Trial, Verdict, wilson_interval
from forkmind.regression.retry import RetryingSender
from forkmind.regression.trials import TrialOutcome, TrialRunner
from forkmind.timetravel.edit.destination import Destination, destination_for
from forkmind.timetravel.edit.dispatch import Branch, Dispatcher
from forkmind.timetravel.edit.edits import Edit
from forkmind.timetravel.resend.cursor import ReplayCursor
from forkmind.wire.jsontext import dumps, loads


@dataclass(kw_only=True)
class _PreparedTest:
    """A test that has been checked, with all that its trials need."""

    test: Pinned  # With its credentials filled in.
    version: str
    variables: list[VariableUse]
    assertions: Assertions | RouteAssertions  # The test's, as this run's options change them.
    sampling: Sampling
    edit: Edit
    baseline: list[Located]
    judge_destination: Destination | None  # None if it has no judge, or judges are turned off.
    notes: list[str]


@dataclass(kw_only=True)
class _FinishedTrial:
    """A trial's outcome, with every call that it sent."""

    outcome: TrialOutcome
    sent: list[Branch]
    duration_ms: float

    @property
    def ok(self) -> bool:
        return all(check.status != "fail" for check in self.outcome.checks)


async def run_tests(
    dispatcher: Dispatcher,
    kind: Kind,
    options: RunOptions,
    judge_key: str | None = None,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
    on_finished: Callable[[FinishedTest], None] = lambda finished: None,
) -> Report:
    """Run a project's cases or its trajectories, and record their calls as one run.

    `on_finished` hears of each test as soon as its trials are over, so a caller that cancels the run keeps those.
    """
    folder = CaseFolder(dispatcher.settings.store_dir, kind)
    thread = RequestThread("forkmind-trials")
    tests, problems = await thread.run(partial(_prepare_tests, dispatcher, folder, options, judge_key))
    run = new_run(COMMANDS[kind], [], str(folder.project))
    dispatcher.sender.recorder.save_run(replace(run))
    trial_count = sum(prepared.sampling.repeat for prepared in tests)
    run_in_slot = _trial_scheduler(dispatcher, thread, options, run.id, trial_count, on_progress)

    async def run_test(prepared: _PreparedTest) -> FinishedTest:
        trials = await asyncio.gather(*(run_in_slot(prepared) for _ in range(prepared.sampling.repeat)))
        verdict = await asyncio.to_thread(_conclude, dispatcher, folder, options, prepared, trials)
        sent = [branch for trial in trials for branch in trial.sent]
        finished = FinishedTest(
            verdict=verdict, version=prepared.version, run=run.id, cost=_cost(sent), unpriced=_count_unpriced(sent)
        )
        on_finished(finished)
        return finished

    tasks = [asyncio.create_task(run_test(prepared)) for prepared in tests]
    try:
        report = report_of(await asyncio.gather(*tasks), problems)
        run.exit_code = 0 if report.ok else 1
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        dispatcher.sender.recorder.save_run(replace(run, ended_us=now_us()))
    return report


def report_of(finished: Sequence[FinishedTest], problems: Sequence[str] = ()) -> Report:
    """Sum up one or more tests of a run."""
    failed = sum(not test.verdict.ok for test in finished)
    known_costs = [test.cost for test in finished if test.cost is not None]
    return Report(
        ok=not failed and not problems,
        run=finished[0].run,
        passed=len(finished) - failed,
        failed=failed,
        cost=sum(known_costs) if known_costs else None,
        unpriced=sum(test.unpriced for test in finished),
        results=[test.verdict for test in finished],
        problems=list(problems),
    )


def _prepare_tests(
    dispatcher: Dispatcher, folder: CaseFolder, options: RunOptions, judge_key: str | None
) -> tuple[list[_PreparedTest], list[str]]:
    """Return the tests to run, and what is wrong with the files that should have been among them."""
    check_options(options)
    tests, problems = folder.select(options.only)
    if problems and not tests:
        raise InputError("\n".join(problems))
    if not tests:
        raise InputError(
            f"No {folder.kind} is pinned. Pin one with `forkmind {COMMANDS[folder.kind]} pin REF --name NAME`."
        )
    return [_prepare(dispatcher, folder, test, options, judge_key) for test in tests], problems


def _prepare(
    dispatcher: Dispatcher, folder: CaseFolder, test: Pinned, options: RunOptions, judge_key: str | None
) -> _PreparedTest:
    version = folder.version_of(test)
    edit = options.edit
    if edit.system is None:
        edit = replace(edit, system=folder.prompt_of(test))
    judge = None if options.no_judge else test.assertions.judge
    try:
        destination = judge_destination(dispatcher, test, judge, options, judge_key) if judge else None
        steps, variables = fill_credentials(dispatcher.settings, dispatcher.database, test.steps)
        test = dataclasses.replace(test, steps=steps)
        baseline = locate_baseline(dispatcher.database, test)
        user_named_upstream = edit.upstream is not None and dispatcher.keys.names_upstream
        if variables and not user_named_upstream:
            for step, located in zip(steps, baseline, strict=True):
                meta = decode_record(located.attempt.sending, AttemptMeta)
                provider = destination_for(dispatcher.settings, dispatcher.keys, meta, step.dialect, edit).provider
                require_known_upstream(dispatcher.settings, provider.url, variables)
        ReplayCursor(dispatcher, baseline, edit)  # Raises if the edit cannot be applied.
    except InputError as error:
        raise InputError(f"{test.path} cannot be run. {error}", options=error.options) from error
    return _PreparedTest(
        test=test,
        version=version,
        variables=variables,
        assertions=_assertions_for_run(test, options),
        sampling=_sampling_for_run(test, options),
        edit=edit,
        baseline=baseline,
        judge_destination=destination,
        notes=["The system prompt is empty, so none was sent."] if edit.system == "" else [],
    )


def _sampling_for_run(test: Pinned, options: RunOptions) -> Sampling:
    """A case may ask for more trials than the run does. Its own pass rate holds unless the run lowers it from 1."""
    own = test.assertions.sampling if isinstance(test.assertions, Assertions) else None
    if own is None:
        return Sampling(repeat=options.repeat, min_pass_rate=options.min_pass_rate)
    min_pass_rate = options.min_pass_rate if options.min_pass_rate < 1 else own.min_pass_rate
    return Sampling(repeat=max(options.repeat, own.repeat), min_pass_rate=min_pass_rate)


def _assertions_for_run(test: Pinned, options: RunOptions) -> Assertions | RouteAssertions:
    """Apply the options to a test's assertions.

    When updating, the answer need not be like the old baseline.
    """
    assertions = test.assertions
    if isinstance(assertions, Assertions):
        return replace(assertions, min_similarity=None) if options.update else assertions
    assertions = replace(
        assertions,
        ignore_args=assertions.ignore_args or options.ignore_args,
        stub_missing=assertions.stub_missing or options.stub_missing,
    )
    if options.update:
        return replace(assertions, sequence="none")
    return assertions


def _trial_scheduler(
    dispatcher: Dispatcher,
    thread: RequestThread,
    options: RunOptions,
    run_id: str,
    total: int,
    on_progress: Callable[[int, int], None],
) -> Callable[[_PreparedTest], Awaitable[_FinishedTrial]]:
    """Make the function that runs one of a run's `total` trials. `options.jobs` of them go on at a time."""
    job_slots = asyncio.Semaphore(options.jobs)
    step_numbers = itertools.count(1)
    finished_count = itertools.count(1)

    async def run_in_slot(prepared: _PreparedTest) -> _FinishedTrial:
        sender = RetryingSender(
            dispatcher=dispatcher,
            options=options,
            test_name=prepared.test.name,
            run_id=run_id,
            step_numbers=step_numbers,
            notes=prepared.notes,
        )
        async with job_slots:
            trial = await _run_trial(sender, thread, prepared)
        on_progress(next(finished_count), total)
        return trial

    on_progress(0, total)
    return run_in_slot


async def _run_trial(sender: RetryingSender, thread: RequestThread, prepared: _PreparedTest) -> _FinishedTrial:
    started = time.perf_counter()
    cursor = await thread.run(partial(ReplayCursor, sender.dispatcher, prepared.baseline, prepared.edit))
    outcome = await TrialRunner(sender, prepared.test, prepared.baseline, cursor, thread).run(prepared.assertions)
    if judge := prepared.assertions.judge:
        outcome.checks.append(await _judge_check(sender, prepared, judge, outcome))
    duration_ms = round((time.perf_counter() - started) * 1000, 1)
    return _FinishedTrial(outcome=outcome, sent=sender.sent, duration_ms=duration_ms)


async def _judge_check(sender: RetryingSender, prepared: _PreparedTest, judge: Judge, outcome: TrialOutcome) -> Check:
    if prepared.judge_destination is None:
        return Check("judge", "skipped", "judges are turned off")
    if not outcome.finished:
        return Check("judge", "skipped", "there is no final answer")
    answer = BaselineAnswer.of(outcome.branches[-1].turn)
    return await ask_judge(sender, prepared.judge_destination, prepared.test, judge, answer)


def _conclude(
    dispatcher: Dispatcher,
    folder: CaseFolder,
    options: RunOptions,
    prepared: _PreparedTest,
    trials: list[_FinishedTrial],
) -> Verdict:
    """Decide whether a test has passed, and save its new baseline if that was asked for."""
    test = prepared.test
    passed = [trial for trial in trials if trial.ok]
    pass_rate = len(passed) / len(trials)
    ok = bool(passed) and pass_rate >= prepared.sampling.min_pass_rate
    if options.update and ok:
        steps, notes = hide_credentials(dispatcher.settings, passed[0].outcome.new_baseline, prepared.variables)
        folder.write(dataclasses.replace(test, steps=steps, created_at=to_iso(now_us())))
        prepared.notes += notes + stub_notes(steps)
        if options.edit.system is not None and test.system_file:
            prepared.notes.append(f"Later runs read their prompt from {test.system_file} again.")
    else:
        prepared.notes += stub_notes(test.steps)
        if options.update:
            prepared.notes.append(_why_not_updated(trials))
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


def _why_not_updated(trials: list[_FinishedTrial]) -> str:
    if any(trial.outcome.finished and not trial.ok for trial in trials):
        return "The baseline is unchanged, because the new answer fails the test's own assertions."
    return "The baseline is unchanged, because the run stopped before its last answer."


def _without_credentials(verdict: Verdict, prepared: _PreparedTest, env: Mapping[str, str]) -> Verdict:
    """Mask the credentials that an error or an answer quotes, since reports are kept and shared."""
    secrets = {env[use.variable].strip() for use in prepared.variables}
    secrets |= credentials_in(prepared.test.steps)
    encoded = dumps(verdict)
    masked = mask_reply(encoded, [secret for secret in secrets if len(secret) >= SHORTEST_SECRET])
    return verdict if masked == encoded else msgspec.convert(loads(masked), Verdict)


def _describe_trial(dispatcher: Dispatcher, options: RunOptions, trial: _FinishedTrial) -> Trial:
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
