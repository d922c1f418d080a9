"""Pages of attempts, newest first, and totals. A page costs the same_attempt however large the store is."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Connection,
    FromClause,
    Select,
    and_,
    case,
    cast,
    exists,
    func,
    select,
    true,
    tuple_,
)

from forkmind.store.raw_sql import paged, rows, select_in
from forkmind.store.rows import AttemptRow
from forkmind.store.schema import attempts, nodes, runs, tags, tool_uses

Position = tuple[int, int]  # (started_us, seq)

_newer = attempts.alias("newer")
_used = tool_uses.alias("used")


@dataclass(frozen=True, kw_only=True)
class Filter:
    """Which attempts a query is about. Every field that is not None must match."""

    run_id: str | None = None
    model: str | None = None
    tool: str | None = None
    state: str | None = None
    since_us: int | None = None
    until_us: int | None = None
    root_seq: int | None = None


class Listed(NamedTuple):
    """An attempt without its body."""

    seq: int
    node_seq: int
    started_us: int
    root_seq: int
    state: str
    model: str | None
    input_tokens: int | None
    output_tokens: int | None
    cached_tokens: int | None
    tools: bytes
    reply: str
    sending: bytes


class Sums(NamedTuple):
    """The totals of some attempts. Its fields are those of the public `Totals`, in the same_attempt order."""

    attempts: int = 0
    errors: int = 0
    incomplete: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    cost: float | None = None
    unpriced: int = 0


def conditions_of(table: FromClause, wanted: Filter) -> list[ColumnElement[bool]]:
    """The filter as SQL conditions on `attempts`, or on an alias of it."""
    equal = {"run_id": wanted.run_id, "model": wanted.model, "state": wanted.state, "root_seq": wanted.root_seq}
    conditions = [table.c[name] == value for name, value in equal.items() if value is not None]
    if wanted.since_us is not None:
        conditions.append(table.c.started_us >= wanted.since_us)
    if wanted.until_us is not None:
        conditions.append(table.c.started_us <= wanted.until_us)
    if wanted.tool is not None:
        same_attempt = (_used.c.started_us == table.c.started_us, _used.c.attempt_seq == table.c.seq)
        conditions.append(exists().where(_used.c.name == wanted.tool, *same_attempt))
    return conditions


def _listed() -> Select[*tuple[Any, ...]]:
    return select(*(attempts.c[name] for name in Listed._fields))


def list_attempts(
    connection: Connection,
    wanted: Filter,
    before: Position | None,
    limit: int,
    *,
    one_per: Literal["node_seq", "root_seq"] | None,
) -> list[Listed]:
    """The attempts that meet the filter, newest first.

    `one_per` keeps only the newest such attempt of each node, or of each conversation.
    """
    query = _listed().where(*conditions_of(attempts, wanted))
    order = (attempts.c.started_us, attempts.c.seq)
    if wanted.tool is not None:  # That table has the tool's attempts in order, so a rare tool needs no scan.
        query = query.join(tool_uses, tool_uses.c.attempt_seq == attempts.c.seq).where(tool_uses.c.name == wanted.tool)
        order = (tool_uses.c.started_us, tool_uses.c.attempt_seq)
    if before:
        query = query.where(tuple_(*order) < before)
    if one_per:
        # Wrapping the other conditions keeps the planner on the index by node or root.
        matches = case((and_(true(), *conditions_of(_newer, wanted)), 1), else_=0) == 1
        later = tuple_(_newer.c.started_us, _newer.c.seq) > tuple_(attempts.c.started_us, attempts.c.seq)
        query = query.where(~exists().where(_newer.c[one_per] == attempts.c[one_per], later, matches))
    query = query.order_by(*(column.desc() for column in order)).limit(limit)
    return [Listed(*row) for row in connection.execute(query)]


def newest_attempts(connection: Connection, node_seqs: Iterable[int]) -> dict[int, Listed]:
    """The newest attempt of each of these nodes, by the node's seq."""
    sql = f"""
        SELECT {", ".join(f"attempts.{name}" for name in Listed._fields)} FROM nodes JOIN attempts ON attempts.seq =
        (SELECT seq FROM attempts WHERE node_seq = nodes.seq ORDER BY started_us DESC, seq DESC LIMIT 1)
        WHERE nodes.seq IN
    """
    return {row[1]: Listed(*row) for row in select_in(connection, sql, node_seqs)}


def attempt_counts(connection: Connection, node_seqs: Iterable[int]) -> dict[int, int]:
    sql = "SELECT seq, (SELECT count(*) FROM attempts WHERE node_seq = nodes.seq) FROM nodes WHERE seq IN"
    return dict(select_in(connection, sql, node_seqs))


def attempt_number(connection: Connection, attempt: Listed | AttemptRow) -> int:
    """Which of its node's attempts this is, counting from 1 for the oldest."""
    sql = "SELECT count(*) FROM attempts WHERE node_seq = ? AND (started_us, seq) <= (?, ?)"
    number: int = rows(connection, sql, [attempt.node_seq, attempt.started_us, attempt.seq])[0][0]
    return number


def names_in_use(connection: Connection, limit: int) -> dict[str, list[str]]:
    """The names of the models, tools and runs in the store, up to `limit` of each."""
    columns = {"model": attempts.c.model, "tool": tool_uses.c.name, "run": runs.c.name}
    names = {}
    for kind, column in columns.items():
        query = select(column).distinct().where(column.is_not(None)).order_by(column).limit(limit)
        names[kind] = list(connection.scalars(query))
    return names


def _sums() -> list[ColumnElement[Any]]:
    """The SQL for each field of Sums."""

    def count(condition: ColumnElement[bool]) -> ColumnElement[int]:
        return func.count(case((condition, 1)))

    tokens = (attempts.c.input_tokens, attempts.c.output_tokens, attempts.c.cached_tokens)
    return [
        func.count(),
        count(attempts.c.state == "error"),
        count(attempts.c.state == "incomplete"),
        *(cast(func.coalesce(func.sum(column), 0), BigInteger) for column in tokens),
        func.sum(attempts.c.cost),
        count(attempts.c.cost.is_(None) & (attempts.c.state != "error")),
    ]


def sums(connection: Connection, wanted: Filter) -> Sums:
    return Sums(*connection.execute(select(*_sums()).where(*conditions_of(attempts, wanted))).one())


def sums_by_model(connection: Connection, wanted: Filter, limit: int) -> list[tuple[str | None, Sums]]:
    query = select(attempts.c.model, *_sums()).where(*conditions_of(attempts, wanted)).group_by(attempts.c.model)
    most_used_first = connection.execute(query.order_by(func.count().desc(), attempts.c.model).limit(limit))
    return [(model, Sums(*rest)) for model, *rest in most_used_first]


def sums_by_run(connection: Connection, run_ids: Iterable[str]) -> dict[str, Sums]:
    query = select(attempts.c.run_id, *_sums()).where(attempts.c.run_id.in_(run_ids)).group_by(attempts.c.run_id)
    return {run_id: Sums(*rest) for run_id, *rest in connection.execute(query)}


def sums_by_root(connection: Connection, root_seqs: Iterable[int]) -> dict[int, tuple[int, Sums]]:
    """The number of nodes and the totals of each of these conversations, by its root's seq."""
    columns = (attempts.c.root_seq, func.count(attempts.c.node_seq.distinct()), *_sums())
    query = select(*columns).where(attempts.c.root_seq.in_(root_seqs)).group_by(attempts.c.root_seq)
    return {root_seq: (count, Sums(*rest)) for root_seq, count, *rest in connection.execute(query)}


def any_attempt(connection: Connection, wanted: Filter) -> bool:
    return bool(connection.scalar(select(exists().select_from(attempts).where(*conditions_of(attempts, wanted)))))


def sizes(connection: Connection) -> dict[str, int]:
    """How many nodes, roots, runs and tags the store has."""
    counted = {
        "nodes": select(func.count()).select_from(nodes),
        "roots": select(func.count()).where(nodes.c.parent_id.is_(None)),
        "runs": select(func.count()).select_from(runs),
        "tags": select(func.count()).select_from(tags),
    }
    return {name: connection.scalar(query) or 0 for name, query in counted.items()}


def leaf_count(connection: Connection) -> int:
    """How many nodes have no child."""
    child = nodes.alias()
    has_child = exists().where(child.c.parent_id == nodes.c.id)
    return connection.scalar(select(func.count()).select_from(nodes).where(~has_child)) or 0


def all_sendings(connection: Connection) -> Iterator[bytes]:
    """The `sending` column of every attempt: its metadata, as JSON."""
    return (row.sending for row in paged(connection, select(attempts.c.seq, attempts.c.sending), attempts.c.seq))
