"""A whole blame: from a ref and a behaviour to a stored report."""

import asyncio
import dataclasses
from collections.abc import Callable

from msgspec.structs import replace

from forkmind.blame.behaviour import Behaviour, named_behaviour, not_shown_error
from forkmind.blame.chain import FIRST_LOOK_SAMPLES, Tracer
from forkmind.blame.estimate import calls_for_fixes, load_subject
from forkmind.blame.fixes import try_fixes
from forkmind.blame.judging import BehaviourJudge
from forkmind.blame.models import BlameProgress, BlameReport, Quote
from forkmind.blame.options import BlameOptions
from forkmind.blame.probed_request import ProbedRequest
from forkmind.blame.probes import Prober
from forkmind.blame.rates import bad_rate
from forkmind.blame.reports import store_report
from forkmind.blame.search import BudgetSpent, Findings, Tally
from forkmind.blame.spans import Span
from forkmind.history.clock import now_us, to_iso
from forkmind.history.records import new_attempt_id
from forkmind.providers.urls import without_secrets
from forkmind.regression.assertions import ExpectedCall
from forkmind.regression.budget import Budget
from forkmind.timetravel.edit.dispatch import Dispatcher
from forkmind.wire.jsontext import dumps

_INTERRUPTED = "It was interrupted."
_MAX_QUOTES = 20


async def blame(
    dispatcher: Dispatcher,
    ref: str,
    options: BlameOptions,
    *,
    judge_key: str | None = None,
    on_progress: Callable[[BlameProgress], None] = lambda progress: None,
    on_report: Callable[[BlameReport], None] = lambda report: None,
) -> BlameReport:
    """Find what made the call `ref` show the behaviour, and store the report.

    `on_report` gets the report too, so a caller that cancels the blame keeps what it had found.
    """
    subject, probe_cost = await asyncio.to_thread(load_subject, dispatcher, ref, options)
    behaviour = await asyncio.to_thread(named_behaviour, subject, options)
    request = await asyncio.to_thread(ProbedRequest, subject)
    budget = Budget(max_calls=options.max_calls, max_cost=options.max_cost, dearest_call=probe_cost or 0)
    prober = Prober(dispatcher, options, budget)
    if options.judge:
        judge = BehaviourJudge(prober, subject, options, options.judge, judge_key)
        behaviour = dataclasses.replace(behaviour, judge=judge)
    tracer = Tracer(
        prober=prober,
        budget=budget,
        options=options,
        on_progress=on_progress,
        sources=set(),
        root_seq=subject.source.located.attempt.root_seq,
    )

    async def investigate_and_store() -> BlameReport:
        try:
            report = await _investigate(tracer, request, behaviour)
        finally:
            await prober.close()
        await asyncio.to_thread(store_report, dispatcher.database, report, tracer.sources | {subject.attempt_id})
        on_report(report)
        return report

    task = asyncio.create_task(investigate_and_store())
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        prober.stop(_INTERRUPTED)  # To the search, that is the end of its budget.
        await task
        raise


async def _investigate(tracer: Tracer, request: ProbedRequest, behaviour: Behaviour) -> BlameReport:
    subject = request.subject
    prober = tracer.prober
    budget = tracer.budget
    options = tracer.options
    budget.held_back = min(calls_for_fixes(options), options.max_calls // 2)
    try:
        if not await behaviour.is_shown_by(subject.turn):
            raise not_shown_error(subject, behaviour.in_words())
        behaviour = await _as_repeatable(prober, request, behaviour)
        findings = await tracer.search(request, behaviour)
    except BudgetSpent:
        findings = _not_begun()
    reason = tracer.why_stopped(findings)
    if findings.causes and not findings.complete:
        prober.notes.append(f"There may be further causes. {reason}")
    causes = await tracer.roots_of(request, behaviour, findings)

    fixes = []
    baseline = bad_rate(findings.baseline)
    if calls_for_fixes(options):
        budget.held_back = 0
        tracer.tell(request, "trying")
        fixes = await try_fixes(prober, request, options, behaviour, baseline)

    created_us = now_us()
    return BlameReport(
        id=new_attempt_id(created_us),
        verdict=findings.verdict,
        reason=reason,
        causes=causes,
        calls=budget.calls,
        ref=subject.ref,
        node=subject.source.located.node.id,
        step=request.step,
        run=subject.source.meta.run,
        behaviour=behaviour.in_words(),
        instead=behaviour.wanted.in_words() if behaviour.wanted else None,
        baseline=baseline if baseline.samples else None,
        spans=request.span_count,
        prerequisites=await asyncio.to_thread(_quotes, request, findings.prerequisites),
        suspects=await asyncio.to_thread(_quotes, request, findings.suspects),
        fixes=fixes,
        reused=prober.reused,
        failed=budget.failed,
        cost=budget.cost,
        unpriced=budget.unpriced,
        interrupted=prober.stopped_because == _INTERRUPTED,
        created_at=to_iso(created_us),
        options=_as_reported(options, behaviour),
        notes=list(dict.fromkeys(prober.notes)),
    )


async def _as_repeatable(prober: Prober, request: ProbedRequest, behaviour: Behaviour) -> Behaviour:
    """Where the behaviour is the answer's own calls, keep only the arguments that the model repeats."""
    if not behaviour.is_own_call or not any(call.args for call in behaviour.pattern.called):
        return behaviour
    repeatable = behaviour.without_free_arguments(await prober.peek(request.probe, FIRST_LOOK_SAMPLES))
    if repeatable != behaviour:
        prober.notes.append(f"Some arguments differ each time, so the behaviour is: {repeatable.in_words()}.")
    return repeatable


def _not_begun() -> Findings[Span]:
    return Findings(
        verdict="inconclusive",
        reason="The search could not begin.",
        baseline=Tally(),
        causes=[],
        prerequisites=[],
        suspects=[],
        complete=False,
        samples=0,
    )


def _quotes(request: ProbedRequest, spans: list[Span]) -> list[Quote]:
    return [request.trace(span)[0] for span in spans[:_MAX_QUOTES]]


def _as_reported(options: BlameOptions, behaviour: Behaviour) -> BlameOptions:
    """The options with the behaviour spelled out, and without what could be a secret in a URL."""
    if behaviour.is_own_call:
        options = replace(options, tool=[_as_option(call) for call in behaviour.pattern.called])
    return replace(
        options,
        upstream=options.upstream and without_secrets(options.upstream),
        judge_upstream=options.judge_upstream and without_secrets(options.judge_upstream),
    )


def _as_option(call: ExpectedCall) -> str:
    return f"{call.name}:{dumps(call.args).decode()}" if call.args else call.name
