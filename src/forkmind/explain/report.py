"""Puts together the explanation of a run, or of one conversation."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from forkmind.explain.breakdown import conversation_shares, known_sum, shares_of, step_context
from forkmind.explain.findings import find_all
from forkmind.explain.models import Explanation
from forkmind.explain.reading import read_conversation, read_run
from forkmind.explain.steps import ExplainedStep, RunContext
from forkmind.history.other_calls import OtherCallMeta
from forkmind.history.read.node_or_run import node_or_run
from forkmind.history.read.other_calls import other_calls_in
from forkmind.history.read.steps.exchanges import read_exchanges
from forkmind.history.read.steps.subagents import find_subagents
from forkmind.history.records import RunRecord
from forkmind.settings import Settings
from forkmind.store.database import Connection, Database


def explain(settings: Settings, database: Database, ref: str) -> Explanation:
    """Explain a run, or the conversation that leads to a node."""
    with database.read() as connection:
        subject = node_or_run(connection, ref)
        if not isinstance(subject, RunRecord):
            conversation = read_conversation(connection, subject, settings)
            explanation = _explanation(conversation, callers={}, other_calls=[])
            return replace(explanation, ref=conversation.steps[-1].ref)
        run = read_run(connection, subject.id, settings)
        callers = _callers(connection, subject.id, run.steps)
        explanation = _explanation(run, callers, other_calls_in(connection, subject.id))
        return replace(explanation, run=subject.id, name=subject.name)


def _callers(connection: Connection, run_id: str, steps: Sequence[ExplainedStep]) -> dict[int, int]:
    if len({step.conversation for step in steps}) < 2:
        return {}
    links = find_subagents(read_exchanges(connection, run_id))
    return {first_step: link.step for first_step, link in links.items()}


def _explanation(run: RunContext, callers: dict[int, int], other_calls: Iterable[OtherCallMeta]) -> Explanation:
    read = [step for step in run.steps if step.was_read]
    other_costs = [call.cost for call in other_calls if call.model or call.input_tokens is not None]
    costs = [step.cost for step in run.steps if step.was_read or step.cost is None] + other_costs
    output_costs = [step.rates.output * (step.reply.usage.output or 0) for step in read if step.rates]
    return Explanation(
        run=None,
        name=None,
        ref=None,
        models=list(dict.fromkeys(step.model for step in run.steps if step.model)),
        input_tokens=sum(step.tokens for step in read),
        cached_tokens=_count_sum(step.reply.usage.cached for step in read),
        output_tokens=_count_sum(step.reply.usage.output for step in read),
        cost=known_sum(costs) if costs else 0.0,
        output_cost=known_sum(output_costs),
        other_cost=known_sum(other_costs),
        unpriced=costs.count(None),
        uncounted=sum(not step.is_counted for step in read),
        shares=shares_of(run),
        conversations=conversation_shares(run.steps, callers),
        steps=[step_context(step) for step in run.steps],
        findings=find_all(run),
        notes=_notes(run.steps),
    )


def _count_sum(counts: Iterable[int | None]) -> int | None:
    known = [count for count in counts if count is not None]
    return sum(known) if known else None


def _notes(steps: Sequence[ExplainedStep]) -> list[str]:
    """What a reader must know to trust the sums."""
    counts = {
        "Steps without a count from the provider, whose input is estimated from its length": sum(
            step.was_read and not step.is_counted for step in steps
        ),
        "Steps that failed before a model read them, and are not in the sums": sum(not step.was_read for step in steps),
        "Steps that were served from a recording, and cost nothing": sum(step.is_served for step in steps),
        "Steps that continue history from elsewhere, which the provider holds and which counts as `other`": sum(
            step.lacks_history for step in steps
        ),
    }
    return [f"{meaning}: {count:,} of {len(steps):,}." for meaning, count in counts.items() if count]
