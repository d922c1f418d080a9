"""Totals of calls, tokens and cost. They include probes, except those of a conversation."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Connection,
    FromClause,
    Text,
    case,
    cast,
    func,
    literal_column,
    null,
    select,
    union_all,
)

from forkmind.store.labels import has_label
from forkmind.store.listing import Filter, conditions_of, is_listed
from forkmind.store.schema import attempts, other_calls


class Sums(NamedTuple):
    """The totals of some calls. Its fields are those of the public `Totals`, in the same order."""

    attempts: int = 0
    errors: int = 0
    incomplete: int = 0
    input_tokens: int | None = 0
    output_tokens: int | None = 0
    cached_tokens: int | None = 0
    cost: float | None = None
    unpriced: int = 0
    uncounted: int = 0


def _missing_counts(connection: Connection) -> ColumnElement[str]:
    """Why an attempt's tokens are unknown: `unreported` or `reconstructed`. It is null if they are known, or none."""
    sql = f"""CASE
        WHEN attempts.input_tokens IS NOT NULL OR attempts.state = 'error' THEN NULL
        WHEN {has_label(connection, "attempts", "servedFrom")} THEN NULL
        WHEN {has_label(connection, "attempts", "dictated")} THEN NULL
        WHEN {has_label(connection, "attempts", "reconstructed")} THEN 'reconstructed'
        ELSE 'unreported' END"""
    return literal_column(sql, Text)


def _spending(connection: Connection, wanted: Filter, *more_columns: str) -> FromClause:
    """The attempts and the charged other calls that meet the filter. An other call has no state."""
    shared = ("run_id", "model", "input_tokens", "output_tokens", "cached_tokens", "cost", *more_columns)
    missing_counts = _missing_counts(connection).label("missing_counts")
    of_attempts = select(*(attempts.c[name] for name in shared), attempts.c.state, missing_counts)
    of_attempts = of_attempts.where(*conditions_of(attempts, wanted))
    if any(value is not None for value in (wanted.state, wanted.root_seq, wanted.tool, wanted.tool_part)):
        return of_attempts.subquery()
    is_charged = other_calls.c.model.is_not(None) | other_calls.c.input_tokens.is_not(None)
    of_others = select(*(other_calls.c[name] for name in shared), null(), null())
    return union_all(of_attempts, of_others.where(is_charged, *conditions_of(other_calls, wanted))).subquery()


def _sums(calls: FromClause, missing_counts: ColumnElement[str]) -> list[ColumnElement[Any]]:
    """The SQL for each field of Sums, over `attempts` or over `_spending`."""

    def count(condition: ColumnElement[bool]) -> ColumnElement[int]:
        return func.count(case((condition, 1)))

    tokens = (calls.c.input_tokens, calls.c.output_tokens, calls.c.cached_tokens)
    # The totals of recorded calls are whole numbers in the released API, so only an import can make them null.
    without_any_count = case((count(missing_counts == "reconstructed") == 0, 0))
    return [
        func.count(calls.c.state),
        count(calls.c.state == "error"),
        count(calls.c.state == "incomplete"),
        *(cast(func.coalesce(func.sum(column), without_any_count), BigInteger) for column in tokens),
        func.sum(calls.c.cost),
        count(calls.c.cost.is_(None) & calls.c.state.is_distinct_from("error")),
        func.count(missing_counts),
    ]


def sums(connection: Connection, wanted: Filter) -> Sums:
    calls = _spending(connection, wanted)
    return Sums(*connection.execute(select(*_sums(calls, calls.c.missing_counts))).one())


def sums_by_model(connection: Connection, wanted: Filter, limit: int) -> list[tuple[str | None, Sums]]:
    calls = _spending(connection, wanted)
    query = select(calls.c.model, *_sums(calls, calls.c.missing_counts)).group_by(calls.c.model)
    most_used_first = connection.execute(query.order_by(func.count().desc(), calls.c.model).limit(limit))
    return [(model, Sums(*rest)) for model, *rest in most_used_first]


def sums_by_author(connection: Connection, wanted: Filter, limit: int) -> list[tuple[str | None, Sums]]:
    """The totals of each author, and of the calls that have none. The costliest come first."""
    calls = _spending(connection, wanted, "author")
    query = select(calls.c.author, *_sums(calls, calls.c.missing_counts)).group_by(calls.c.author)
    order = (func.sum(calls.c.cost).desc().nulls_last(), func.count().desc(), calls.c.author.nulls_last())
    return [(author, Sums(*rest)) for author, *rest in connection.execute(query.order_by(*order).limit(limit))]


def sums_by_run(connection: Connection, run_ids: Iterable[str]) -> dict[str, Sums]:
    calls = _spending(connection, Filter(run_ids=tuple(run_ids)))
    query = select(calls.c.run_id, *_sums(calls, calls.c.missing_counts)).group_by(calls.c.run_id)
    return {run_id: Sums(*rest) for run_id, *rest in connection.execute(query)}


def sums_by_root(connection: Connection, root_seqs: list[int]) -> dict[int, tuple[int, Sums]]:
    """The number of nodes and the totals of each of these conversations, by its root's seq. Probes are left out."""
    totals = _sums(attempts, _missing_counts(connection))
    columns = (attempts.c.root_seq, func.count(attempts.c.node_seq.distinct()), *totals)
    query = select(*columns).where(attempts.c.root_seq.in_(root_seqs), is_listed(connection, attempts, Filter()))
    found = connection.execute(query.group_by(attempts.c.root_seq))
    sums_of_own = {root_seq: (count, Sums(*rest)) for root_seq, count, *rest in found}
    return {root_seq: sums_of_own.get(root_seq, (0, Sums())) for root_seq in root_seqs}


def probe_sums(connection: Connection, root_seq: int) -> Sums:
    """The totals of the probes in one conversation."""
    is_probe = ~is_listed(connection, attempts, Filter())
    totals = _sums(attempts, _missing_counts(connection))
    return Sums(*connection.execute(select(*totals).where(attempts.c.root_seq == root_seq, is_probe)).one())
