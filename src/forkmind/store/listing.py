"""Pages of attempts, newest first. A page costs the same however large the store is.

Here too is the one rule for which attempt a node shows: the newest of those with the best `Standing`. Lists apply it
while they page, so it is SQL. Lists and counts of nodes leave probes out.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, Literal, NamedTuple

from sqlalchemy import (
    Boolean,
    ColumnElement,
    Connection,
    FromClause,
    Integer,
    Select,
    and_,
    case,
    exists,
    false,
    func,
    literal,
    literal_column,
    select,
    true,
    tuple_,
)
from sqlalchemy.sql.selectable import NamedFromClause

from forkmind.store.labels import has_label, is_no_probe, is_unfolded
from forkmind.store.raw_sql import paged, rows, select_in
from forkmind.store.rows import AttemptRow
from forkmind.store.schema import attempts, nodes, runs, tags, tool_uses

Position = tuple[int, int]  # (started_us, seq)

_newer = attempts.alias("newer")
_rival = attempts.alias("rival")
_used = tool_uses.alias("used")


@dataclass(frozen=True, kw_only=True)
class Filter:
    """Which attempts a query is about. Every field that is not None must match."""

    run_id: str | None = None
    model: str | None = None
    tool: str | None = None
    state: str | None = None
    author: str | None = None
    since_us: int | None = None
    until_us: int | None = None
    root_seq: int | None = None
    run_ids: tuple[str, ...] | None = None  # Any of these.
    run_name: str | None = None  # Every run of this name.
    run_part: str | None = None  # This and the next two are part of a name, in any case.
    model_part: str | None = None
    tool_part: str | None = None
    with_probes: bool = False

    @property
    def lists_probes(self) -> bool:
        """Whether probes are listed too. Those of a bisection have runs, which can be asked for by id."""
        return self.with_probes or self.run_id is not None or self.run_ids is not None

    @property
    def names_runs(self) -> bool:
        return any(value is not None for value in (self.run_id, self.run_ids, self.run_name, self.run_part))

    @property
    def asks_for_events(self) -> bool:
        """Whether it asks what happened in a run, what a user did or what went wrong, rather than what was answered."""
        return self.names_runs or self.author is not None or self.state not in (None, "complete")


class Standing(IntEnum):
    """An attempt's claim to stand for its node. The highest wins."""

    ANSWERED = 6  # A provider answered it whole, and not for a test.
    SERVED = 5  # It was given a whole recorded answer, or was reconstructed with one.
    FAILED = 4  # It failed or was cut short, and not in a test.
    TEST_ANSWERED = 3
    TEST_FAILED = 2
    DICTATED = 1  # The user wrote its answer.
    REFUSED = 0  # ForkMind did not send it, or someone else's file added it to a node that was here.
    PROBE = -1  # Blame sent it, as an experiment.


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


class AttemptKeys(NamedTuple):
    """What an attempt belongs to."""

    seq: int
    node_seq: int
    root_seq: int
    run_id: str | None


def conditions_of(table: FromClause, wanted: Filter) -> list[ColumnElement[bool]]:
    """The filter as SQL conditions on `attempts`, or on an alias of it."""
    equal = {"run_id": wanted.run_id, "model": wanted.model, "state": wanted.state, "root_seq": wanted.root_seq}
    conditions = [table.c[name] == value for name, value in equal.items() if value is not None]
    if wanted.author is not None:
        conditions.append(table.c.author == wanted.author)
    if wanted.since_us is not None:
        conditions.append(table.c.started_us >= wanted.since_us)
    if wanted.until_us is not None:
        conditions.append(table.c.started_us <= wanted.until_us)
    if wanted.run_ids is not None:
        conditions.append(table.c.run_id.in_(wanted.run_ids))
    if wanted.run_name is not None:
        conditions.append(table.c.run_id.in_(select(runs.c.id).where(runs.c.name == wanted.run_name)))
    if wanted.run_part is not None:
        has_part = runs.c.name.icontains(wanted.run_part, autoescape=True)
        has_id = runs.c.id.startswith(wanted.run_part, autoescape=True)
        conditions.append(table.c.run_id.in_(select(runs.c.id).where(has_part | has_id)))
    if wanted.model_part is not None:
        conditions.append(table.c.model.icontains(wanted.model_part, autoescape=True))
    if wanted.tool is not None:
        conditions.append(_uses_tool(table, _used.c.name == wanted.tool))
    if wanted.tool_part is not None:
        names = select(tool_uses.c.name).distinct().where(tool_uses.c.name.icontains(wanted.tool_part, autoescape=True))
        conditions.append(_uses_tool(table, _used.c.name.in_(names)))
    return conditions


def _uses_tool(table: FromClause, has_name: ColumnElement[bool]) -> ColumnElement[bool]:
    same_attempt = (_used.c.started_us == table.c.started_us, _used.c.attempt_seq == table.c.seq)
    return exists().where(has_name, *same_attempt).correlate_except(_used)


def is_listed(connection: Connection, table: NamedFromClause, wanted: Filter) -> ColumnElement[bool]:
    """Whether an attempt is not folded away as a probe."""
    if wanted.lists_probes:
        return true()
    return literal_column(is_no_probe(connection, table.name), Boolean)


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

    `one_per` keeps only the attempt that each node shows, or the newest of those in each conversation.
    """
    query = _listed().where(*conditions_of(attempts, wanted))
    order = (attempts.c.started_us, attempts.c.seq)
    if wanted.tool is not None:  # That table has the tool's attempts in order, so a rare tool needs no scan.
        query = query.join(tool_uses, tool_uses.c.attempt_seq == attempts.c.seq).where(tool_uses.c.name == wanted.tool)
        order = (tool_uses.c.started_us, tool_uses.c.attempt_seq)
    if before:
        query = query.where(tuple_(*order) < before)
    if one_per is None:
        query = query.where(is_listed(connection, attempts, wanted))
    if one_per == "node_seq":
        query = query.where(_is_shown(connection, attempts, wanted))
    if one_per == "root_seq":
        is_shown_too = _in_turn(meets(_newer, wanted), _is_shown(connection, _newer, wanted))
        has_newer = exists().where(_newer.c.root_seq == attempts.c.root_seq, _is_later(_newer, attempts), is_shown_too)
        query = query.where(_in_turn(_is_shown(connection, attempts, wanted), ~has_newer))
    query = query.order_by(*(column.desc() for column in order)).limit(limit)
    return [Listed(*row) for row in connection.execute(query)]


def _is_shown(connection: Connection, table: NamedFromClause, wanted: Filter) -> ColumnElement[bool]:
    """Whether an attempt that meets the filter is the one to show for its node.

    A filter chooses among the attempts with the node's best standing, and so never brings up a test's answer in place
    of the recorded one. A filter that asks for events chooses among all that meet it.
    """
    standing = literal_column(_standing_sql(connection, table.name), Integer)
    rivals_standing = literal_column(_standing_sql(connection, _rival.name), Integer)
    rivals = exists().where(_rival.c.node_seq == table.c.node_seq).correlate_except(_rival)
    superseding = rivals.where(_is_later(_rival, table), meets(_rival, wanted), rivals_standing >= standing)
    outranking = rivals.where(_rival.c.seq != table.c.seq, rivals_standing > standing)
    if wanted.asks_for_events:
        outranking = outranking.where(meets(_rival, wanted))
    # The first test is quick, and leaves few of a node's attempts for the second, which may read them all.
    return _in_turn(is_listed(connection, table, wanted), _in_turn(~superseding, ~outranking))


def meets(table: FromClause, wanted: Filter) -> ColumnElement[bool]:
    """The filter as one condition. Wrapping it keeps the planner on the index by node or root."""
    return case((and_(true(), *conditions_of(table, wanted)), 1), else_=0) == 1


def _is_later(table: FromClause, other: FromClause) -> ColumnElement[bool]:
    return tuple_(table.c.started_us, table.c.seq) > tuple_(other.c.started_us, other.c.seq)


def _in_turn(first: ColumnElement[bool], second: ColumnElement[bool]) -> ColumnElement[bool]:
    """Both conditions, with the second tested only where the first holds. A planner may reorder a plain AND."""
    return case((first, second), else_=false())


def _standing_sql(connection: Connection, table: str) -> str:
    """The SQL for the Standing of a row of `attempts`, or of an alias of it."""
    is_complete = f"{table}.state = 'complete'"
    return f"""CASE
        WHEN {has_label(connection, table, "probe")} THEN {Standing.PROBE}
        WHEN {has_label(connection, table, "unsent")} THEN {Standing.REFUSED}
        WHEN {has_label(connection, table, "aside")} THEN {Standing.REFUSED}
        WHEN {has_label(connection, table, "dictated")} THEN {Standing.DICTATED}
        WHEN {is_complete} AND {has_label(connection, table, "servedFrom")} THEN {Standing.SERVED}
        WHEN {is_complete} AND {has_label(connection, table, "reconstructed")} THEN {Standing.SERVED}
        WHEN {has_label(connection, table, "test")}
            THEN CASE WHEN {is_complete} THEN {Standing.TEST_ANSWERED} ELSE {Standing.TEST_FAILED} END
        WHEN {is_complete} THEN {Standing.ANSWERED}
        ELSE {Standing.FAILED} END"""


def _best_first(connection: Connection) -> str:
    return f"ORDER BY {_standing_sql(connection, 'attempts')} DESC, started_us DESC, seq DESC"


def standings(connection: Connection, node_seq: int) -> dict[int, Standing]:
    """The standing of each of a node's attempts, by its seq. They are in order of claim, the shown one first."""
    sql = f"SELECT seq, {_standing_sql(connection, 'attempts')} FROM attempts WHERE node_seq = ?"
    return {seq: Standing(value) for seq, value in rows(connection, f"{sql} {_best_first(connection)}", [node_seq])}


def best_claim_first(connection: Connection) -> list[ColumnElement[Any]]:
    """The order in which a node's attempts claim to stand for it."""
    standing = literal_column(_standing_sql(connection, attempts.name), Integer)
    return [standing.desc(), attempts.c.started_us.desc(), attempts.c.seq.desc()]


def attempts_by_claim(connection: Connection, node_seq: int, wanted: Filter) -> list[AttemptKeys]:
    """A node's attempts that meet the filter, the one to show first."""
    if wanted == Filter():  # The usual case, which is spared building a query.
        sql = f"SELECT {', '.join(AttemptKeys._fields)} FROM attempts WHERE node_seq = ?"
        sql += f" AND {is_no_probe(connection, 'attempts')} {_best_first(connection)}"
        return [AttemptKeys(*row) for row in rows(connection, sql, [node_seq])]
    query = select(*(attempts.c[name] for name in AttemptKeys._fields))
    query = query.where(
        attempts.c.node_seq == node_seq, meets(attempts, wanted), is_listed(connection, attempts, wanted)
    )
    return [AttemptKeys(*row) for row in connection.execute(query.order_by(*best_claim_first(connection)))]


def attempts_at(connection: Connection, seqs: Iterable[int]) -> dict[int, Listed]:
    """These attempts, by their seqs."""
    sql = f"SELECT {', '.join(Listed._fields)} FROM attempts WHERE seq IN"
    listed = [Listed(*row) for row in select_in(connection, sql, seqs)]
    return {attempt.seq: attempt for attempt in listed}


def _shown_seqs(connection: Connection, node_seqs: Iterable[int]) -> dict[int, int]:
    """The seq of the attempt that each of these nodes shows, by the node's seq."""
    best = f"SELECT seq FROM attempts WHERE node_seq = nodes.seq {_best_first(connection)} LIMIT 1"
    return dict(select_in(connection, f"SELECT seq, ({best}) FROM nodes WHERE seq IN", node_seqs))


def head_seq(connection: Connection) -> int | None:
    """The node of the newest attempt that is no probe. A test's counts only if its node shows it. None if empty."""
    standing = literal_column(_standing_sql(connection, attempts.name), Integer)
    is_test = standing.in_([literal(Standing.TEST_ANSWERED.value), literal(Standing.TEST_FAILED.value)])
    counts = case((is_test, _is_shown(connection, attempts, Filter())), else_=standing != Standing.PROBE.value)
    query = select(attempts.c.node_seq).where(counts).order_by(attempts.c.started_us.desc(), attempts.c.seq.desc())
    seq: int | None = connection.scalar(query.limit(1))
    return seq


def shown_attempts(connection: Connection, node_seqs: Iterable[int]) -> dict[int, Listed]:
    """The attempt that each of these nodes shows, by the node's seq."""
    shown = attempts_at(connection, _shown_seqs(connection, node_seqs).values())
    return {attempt.node_seq: attempt for attempt in shown.values()}


def attempt_counts(connection: Connection, node_seqs: Iterable[int]) -> dict[int, int]:
    sql = "SELECT seq, (SELECT count(*) FROM attempts WHERE node_seq = nodes.seq) FROM nodes WHERE seq IN"
    return dict(select_in(connection, sql, node_seqs))


def attempt_counts_before_probes(connection: Connection, node_seqs: Iterable[int]) -> dict[int, int]:
    """The counts without the probes that came after a node's last other attempt. Earlier ones hold their numbers."""
    last_us = (
        f"SELECT max(started_us) FROM attempts AS own WHERE node_seq = nodes.seq AND {is_no_probe(connection, 'own')}"
    )
    count = f"SELECT count(*) FROM attempts WHERE node_seq = nodes.seq AND started_us <= ({last_us})"
    return dict(select_in(connection, f"SELECT seq, ({count}) FROM nodes WHERE seq IN", node_seqs))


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


def is_tool_name(connection: Connection, name: str) -> bool:
    return bool(connection.scalar(select(exists().where(tool_uses.c.name == name))))


def any_attempt(connection: Connection, wanted: Filter) -> bool:
    return bool(connection.scalar(select(exists().select_from(attempts).where(*conditions_of(attempts, wanted)))))


def _count_of_unfolded_nodes(connection: Connection) -> Select[int]:
    return select(func.count()).select_from(nodes).where(literal_column(is_unfolded(connection, nodes.name), Boolean))


def sizes(connection: Connection) -> dict[str, int]:
    """How many nodes, roots, runs and tags the store has."""
    node_count = _count_of_unfolded_nodes(connection)
    counted = {
        "nodes": node_count,
        "roots": node_count.where(nodes.c.parent_id.is_(None)),
        "runs": select(func.count()).select_from(runs),
        "tags": select(func.count()).select_from(tags),
    }
    return {name: connection.scalar(query) or 0 for name, query in counted.items()}


def leaf_count(connection: Connection) -> int:
    """How many nodes have no child."""
    child = nodes.alias("child")
    child_counts = literal_column(is_unfolded(connection, child.name), Boolean)
    has_child = exists().where(child.c.parent_id == nodes.c.id, child_counts)
    return connection.scalar(_count_of_unfolded_nodes(connection).where(~has_child)) or 0


def probe_sendings(connection: Connection) -> Iterator[tuple[int, bytes]]:
    """The seq and the `sending` column of each of blame's probes."""
    is_probe = literal_column(_standing_sql(connection, attempts.name), Integer) == Standing.PROBE.value
    query = select(attempts.c.seq, attempts.c.sending).where(is_probe)
    return ((row.seq, row.sending) for row in paged(connection, query, attempts.c.seq))


def all_sendings(connection: Connection) -> Iterator[bytes]:
    """The `sending` column of every attempt: its metadata, as JSON."""
    return (row.sending for row in paged(connection, select(attempts.c.seq, attempts.c.sending), attempts.c.seq))
