"""What a blame would take. Nothing is sent."""

import asyncio

from forkmind.blame.behaviour import named_behaviour
from forkmind.blame.fixes import SAMPLES_PER_FIX, fixes_in
from forkmind.blame.models import BlameEstimate
from forkmind.blame.options import BlameOptions, check_options
from forkmind.blame.probed_request import ProbedRequest
from forkmind.blame.search import expected_calls
from forkmind.blame.subject import Subject
from forkmind.errors import InputError
from forkmind.history.read.refs import resolve
from forkmind.history.records import AttemptMeta, decode_record
from forkmind.settings import Settings
from forkmind.store import listing
from forkmind.store.database import Database
from forkmind.timetravel.edit.dispatch import Dispatcher, run_blocking
from forkmind.timetravel.edit.gaps import gap_notes
from forkmind.timetravel.edit.prompt_check import check_prompts


def load_subject(dispatcher: Dispatcher, ref: str, options: BlameOptions) -> tuple[Subject, float | None]:
    """Return the call to blame and the cost of one probe, or refuse the options."""
    check_options(options)
    with dispatcher.database.read() as connection:
        subject = Subject.load(connection, dispatcher, resolve(connection, ref), options)
    if (options.system or options.tools) and not subject.source.meta.reconstructed:
        raise InputError(
            f"{subject.ref} was recorded whole, so it has no gap for a system prompt or tools to fill. "
            "Fork it with them, and blame the fork."
        )
    for fix in fixes_in(options).values():  # One that cannot be made is refused before the search is paid for.
        check_prompts(fix, [(subject.source.dialect, subject.source.request)])
        subject.probe(fix=fix)
    probe_cost = subject.probe_cost()
    if options.max_cost is not None and probe_cost is None:
        raise InputError(
            f"What {subject.ref} costs with {subject.model} is unknown, so a limit on the cost cannot be kept. "
            "Limit the calls instead, or give the model a price as docs/costs.md says.",
            options=("max_calls",),
        )
    return subject, probe_cost


def calls_for_fixes(options: BlameOptions) -> int:
    return len(fixes_in(options)) * SAMPLES_PER_FIX * _calls_per_sample(options)


def _calls_per_sample(options: BlameOptions) -> int:
    return 2 if options.judge else 1


def estimate_blame(dispatcher: Dispatcher, ref: str, options: BlameOptions) -> BlameEstimate:
    """Estimate a blame that has no chain to follow. It refuses what the blame would, but asks no judge."""
    subject, probe_cost = load_subject(dispatcher, ref, options)
    behaviour = named_behaviour(subject, options)
    span_count = ProbedRequest(subject).span_count
    calls = expected_calls(span_count) * _calls_per_sample(options) + calls_for_fixes(options)
    calls = min(calls, options.max_calls)

    cost = None
    max_cost = None
    if probe_cost is not None:
        max_cost = probe_cost * options.max_calls
        if options.max_cost is not None:
            max_cost = min(max_cost, options.max_cost)
        cost = min(probe_cost * calls, max_cost)
    return BlameEstimate(
        ref=subject.ref,
        behaviour=behaviour.in_words(),
        provider=subject.probe().destination.provider.name,
        model=subject.model,
        spans=span_count,
        calls=calls,
        max_calls=options.max_calls,
        input_tokens=subject.turn.input_tokens,
        cost=cost,
        max_cost=max_cost,
        recorded=0 if options.fresh else _recorded_probes(subject),
        notes=gap_notes(subject.source.meta.reconstructed, subject.edit),
    )


def estimate_blocking(
    settings: Settings, database: Database, key: str | None, ref: str, options: BlameOptions
) -> BlameEstimate:
    """Estimate a blame from code that has no dispatcher."""
    return run_blocking(
        settings, database, key, lambda dispatcher: asyncio.to_thread(estimate_blame, dispatcher, ref, options)
    )


def _recorded_probes(subject: Subject) -> int:
    with subject.dispatcher.database.read() as connection:
        probed_ids = [decode_record(sending, AttemptMeta).probe for _, sending in listing.probe_sendings(connection)]
    return probed_ids.count(subject.attempt_id)
