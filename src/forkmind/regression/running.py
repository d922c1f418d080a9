"""Running a folder's tests. Everything is read and checked before the first call is paid for."""

import asyncio
import dataclasses
import itertools
import time
from collections.abc import Callable
from dataclasses import dataclass

from msgspec.structs import replace

from forkmind.capture.launch.embedded_proxy import new_run
from forkmind.errors import InputError
from forkmind.history.clock import now_us, to_iso
from forkmind.history.read.refs import Located, attempt_ref
from forkmind.regression.assertions import Assertions, RouteAssertions
from forkmind.regression.baselines import anchor
from forkmind.regression.case_files import COMMANDS, CaseFolder
from forkmind.regression.judge import ask_judge, judge_destination
from forkmind.regression.model import BaselineAnswer, Pinned
from forkmind.regression.options import RunOptions, check_options
from forkmind.regression.results import Check, Kind, Report, Trial, Verdict, wilson_interval
from forkmind.regression.retry import RetryingSender
from forkmind.regression.trials import TrialOutcome, TrialRunner
from forkmind.timetravel.edit.destination import Destination
from forkmind.timetravel.edit.dispatch import Branch, Dispatcher
from forkmind.timetravel.edit.edits import Edit
from forkmind.timetravel.resend.cursor import ReplayCursor


@dataclass
class _Done:
    walked: TrialOutcome
    sent: list[Branch]
    duration_ms: float

    @property
    def ok(self) -> bool:
        return all(check.status != "fail" for check in self.walked.checks)


@dataclass
class _Plan:
    test: Pinned
    wanted: Assertions | RouteAssertions
    edit: Edit
    path: list[Located]
    judge: Destination | None
    notes: list[str]


def _demands(test: Pinned, options: RunOptions) -> Assertions | RouteAssertions:
    """When updating, the answer need not be like the old baseline. All else is still demanded."""
    wanted = test.assertions
    if isinstance(wanted, Assertions):
        return replace(wanted, min_similarity=None) if options.update else wanted
    return replace(
        wanted,
        sequence="none" if options.update else wanted.sequence,
        ignore_args=wanted.ignore_args or options.ignore_args,
        stub_missing=(wanted.stub_missing or options.stub_missing) and not options.update,
    )


def _plans(context: Dispatcher, shelf: CaseFolder, options: RunOptions, judge_key: str | None) -> list[_Plan]:
    check_options(options)
    tests, problems = shelf.read()
    if problems:
        raise InputError("\n".join(problems))
    if not tests:
        raise InputError(
            f"No {shelf.kind} is pinned. Pin one with `forkmind {COMMANDS[shelf.kind]} pin REF --name NAME`."
        )
    chosen = {test.name: test for test in [shelf.named(tests, name) for name in options.only] or tests}
    plans = []
    for test in chosen.values():
        edit = options.edit if options.edit.system is not None else replace(options.edit, system=shelf.prompt_of(test))
        judge = None if options.no_judge else test.assertions.judge
        try:
            to = judge_destination(context, test, judge, options, judge_key) if judge else None
            ReplayCursor(context, path := anchor(context.database, test), edit)
        except InputError as error:
            raise InputError(f"{test.path} cannot be run. {error}") from error
        notes = ["The system prompt is empty, so none was sent."] if edit.system == "" else []
        plans.append(_Plan(test, _demands(test, options), edit, path, to, notes))
    return plans


async def _trial(asker: RetryingSender, plan: _Plan) -> _Done:
    started = time.perf_counter()
    walk = await asyncio.to_thread(ReplayCursor, asker.context, plan.path, plan.edit)
    walked = await TrialRunner(asker, plan.test, plan.path, walk).run(plan.wanted)
    if judge := plan.wanted.judge:
        if plan.judge and walked.finished:
            answer = BaselineAnswer.of(walked.branches[-1].turn)
            walked.checks.append(await ask_judge(asker, plan.judge, plan.test, judge, answer))
        else:
            walked.checks.append(Check("judge", "skipped", "there is no final answer" if plan.judge else "--no-judge"))
    return _Done(walked, asker.sent, round((time.perf_counter() - started) * 1000, 1))


def _cost(sent: list[Branch]) -> float | None:
    known = [branch.cost for branch in sent if branch.cost is not None]
    return sum(known) if known else None


def _shown(context: Dispatcher, done: _Done) -> Trial:
    walked, baseline, candidate = done.walked, None, None
    if walked.parting:
        recorded, branch = walked.parting
        with context.database.read() as connection:
            baseline = attempt_ref(connection, recorded.node.id, recorded.attempt.id)
            candidate = attempt_ref(connection, branch.node_id, branch.attempt_id)
    turn = walked.branches[-1].turn if walked.branches else None
    nodes = [branch.node_id for branch in walked.branches]
    return Trial(
        done.ok, walked.checks, nodes, baseline, candidate, turn, walked.stubbed, _cost(done.sent), done.duration_ms
    )


def _verdict(context: Dispatcher, shelf: CaseFolder, options: RunOptions, plan: _Plan, trials: list[_Done]) -> Verdict:
    passed = [done for done in trials if done.ok]
    rate = len(passed) / len(trials)
    ok = bool(passed) and rate >= options.min_pass_rate
    if options.update and ok:
        steps = passed[0].walked.new_baseline
        shelf.write(dataclasses.replace(plan.test, steps=steps, created_at=to_iso(now_us())))
        if options.edit.system is not None and plan.test.system_file:
            plan.notes.append(f"Later runs read their prompt from {plan.test.system_file} again.")
    elif options.update:
        plan.notes.append("The baseline is unchanged, because the new answer fails the test's own assertions.")
    shown, interval = [_shown(context, done) for done in trials], wilson_interval(len(passed), len(trials))
    notes = list(dict.fromkeys(plan.notes))
    return Verdict(plan.test.name, plan.test.kind, ok, rate, interval, options.update and ok, shown, notes)


async def run_tests(
    context: Dispatcher,
    kind: Kind,
    options: RunOptions,
    judge_key: str | None = None,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
) -> Report:
    shelf = CaseFolder(context.settings.store_dir, kind)
    plans = await asyncio.to_thread(_plans, context, shelf, options, judge_key)
    run, room = new_run(COMMANDS[kind], [], str(shelf.project)), asyncio.Semaphore(options.jobs)
    steps, finished, total = itertools.count(1), itertools.count(1), len(plans) * options.repeat

    async def one(plan: _Plan) -> _Done:
        async with room:
            done = await _trial(RetryingSender(context, options, plan.test.name, run.id, steps, plan.notes), plan)
        on_progress(next(finished), total)
        return done

    context.sender.recorder.save_run(replace(run))
    on_progress(0, total)
    try:
        trials = await asyncio.gather(*(asyncio.gather(*map(one, [plan] * options.repeat)) for plan in plans))
        pairs = list(zip(plans, trials, strict=True))
        results = await asyncio.to_thread(lambda: [_verdict(context, shelf, options, *pair) for pair in pairs])
        passed = sum(verdict.ok for verdict in results)
        run.exit_code = int(passed < len(results))
    finally:
        context.sender.recorder.save_run(replace(run, ended_us=now_us()))
    sent = [branch for each in trials for done in each for branch in done.sent]
    unpriced = sum(branch.cost is None and branch.turn.state != "error" for branch in sent)
    return Report(passed == len(results), run.id, passed, len(results) - passed, _cost(sent), unpriced, results)
