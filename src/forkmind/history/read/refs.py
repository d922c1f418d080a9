"""Refs: an id, a unique prefix, a tag or HEAD, then any `~N` (ancestor), then `@N` (attempt)."""

import re
from typing import NamedTuple

from forkmind.errors import AmbiguousRefError, InputError, NotFoundError
from forkmind.history.records import AttemptMeta, decode_record
from forkmind.store import graph
from forkmind.store.database import Connection
from forkmind.store.listing import attempt_number
from forkmind.store.rows import AttemptRow, NodeRow, storable
from forkmind.wire.dialects import dialect_named
from forkmind.wire.neutral import Head

_REF = re.compile(r"([^~@]+)((?:~[0-9]{0,9})*)(?:@([0-9]{1,9}))?")


class Located(NamedTuple):
    node: NodeRow
    attempts: list[AttemptRow]  # Oldest first.
    attempt: AttemptRow

    def at(self, attempt: AttemptRow) -> "Located":
        """With that attempt, and the node as read in its dialect."""
        usual = dialect_named(self.node.dialect)
        if usual.paths.make(Head()).encode() + b'"' in attempt.sending:  # Its path, without decoding it.
            return self._replace(attempt=attempt)
        dialect = decode_record(attempt.sending, AttemptMeta).dialect(usual)
        return Located(self.node._replace(dialect=dialect.name), self.attempts, attempt)


def locate(connection: Connection, node: NodeRow, attempt_id: str | None = None) -> Located:
    """With the named attempt, else the newest complete one that is not a test's, else the newest."""
    attempts = graph.attempts_of(connection, node.seq)
    if not attempts:
        raise NotFoundError("node", f"Node {node.id} has lost its attempts. Run `forkmind verify`.")
    named = next((row for row in attempts if row.id == attempt_id), None)
    answers = (row for row in reversed(attempts) if row.state == "complete" and not _is_test(row))
    return Located(node, attempts, attempts[0]).at(named or next(answers, attempts[-1]))


def _is_test(row: AttemptRow) -> bool:
    return b'"test":' in row.sending and decode_record(row.sending, AttemptMeta).test is not None


def attempt_ref(connection: Connection, node_id: str, attempt_id: str) -> str:
    """`ID@N`, or the id alone while the attempt is not stored."""
    attempt = graph.attempt_with_id(connection, attempt_id)
    return f"{node_id}@{attempt_number(connection, attempt)}" if attempt else node_id


def resolve(connection: Connection, ref: str) -> Located:
    if not (parts := _REF.fullmatch(storable(ref.strip()))):
        raise InputError(f"{ref!r} is not a ref. Give an id, a tag or HEAD, as in HEAD~2 or 3fa9@1.")
    found = locate(connection, node_named(connection, parts[1]))
    for _ in range(sum(int(count or 1) for count in parts[2].split("~")[1:])):
        parent = parent_of(connection, found)
        if parent is None:
            raise NotFoundError("node", f"{ref} is above {found.node.id}, where that history starts. Use a smaller ~N.")
        found = parent
    if parts[3] is None:
        return locate(connection, found.node) if parts[2] else found
    if not 1 <= int(parts[3]) <= len(found.attempts):
        count = len(found.attempts)
        raise NotFoundError("attempt", f"Node {found.node.id} has no attempt {parts[3]}. Use @1 to @{count}.")
    return found.at(found.attempts[int(parts[3]) - 1])


def node_named(connection: Connection, name: str) -> NodeRow:
    if name == "HEAD":
        if (seq := graph.newest_node_seq(connection)) is None:
            raise NotFoundError("node", "Nothing is recorded yet. Record a program with `forkmind run -- COMMAND`.")
        return graph.node_at(connection, seq)
    matches = graph.nodes_starting_with(connection, name, 6)
    exact = [node for node in matches if node.id == name]
    if not exact and (seq := graph.tagged_node_seq(connection, name)) is not None:
        return graph.node_at(connection, seq)
    matches = exact or matches or graph.nodes_starting_with(connection, name.lower(), 6)
    if not matches:
        raise NotFoundError("node", f"No node or tag is named {name!r}. `forkmind log` lists the nodes.")
    if len(matches) > 1:
        distinct = len({node.id for node in matches}) == len(matches)
        choices = ", ".join(node.id if distinct else node.key for node in matches[:5])
        raise AmbiguousRefError(f"{name!r} matches more than one node. Give more of the id: {choices}.")
    return matches[0]


def nodes_with_id(connection: Connection, node_id: str) -> list[NodeRow]:
    return [node for node in graph.nodes_starting_with(connection, node_id, 6) if node.id == node_id]


def parent_of(connection: Connection, child: Located) -> Located | None:
    """The parent, with the attempt that the child's attempt continued."""
    if child.node.parent_id is None:
        return None
    continued = decode_record(child.attempt.sending, AttemptMeta).parent_attempt
    choices = [locate(connection, node, continued) for node in nodes_with_id(connection, child.node.parent_id)]
    return max(choices, key=lambda choice: choice.attempt.id == continued, default=None)


def path_to(connection: Connection, leaf: Located) -> list[Located]:
    """Root first."""
    path, seen = [leaf], {leaf.node.seq}
    while (parent := parent_of(connection, path[-1])) and parent.node.seq not in seen:  # Imports can loop.
        path.append(parent)
        seen.add(parent.node.seq)
    return path[::-1]


def path_between(connection: Connection, first: Located | None, last: Located) -> list[Located]:
    """From `first`, or else from the root."""
    path = path_to(connection, last)
    seqs = [step.node.seq for step in path]
    if first and first.node.seq not in seqs:
        raise InputError(f"{last.node.id} does not descend from {first.node.id}. `forkmind log` shows the paths.")
    return path[seqs.index(first.node.seq) :] if first else path


def newest_leaf(connection: Connection, start: Located, *, pinned: bool = False) -> Located:
    """Follows the newest child, preferring what a program sent to forks and replays, and answers to failures."""
    seen = {start.node.seq}
    while True:
        options = []
        for child_id in graph.child_ids(connection, start.node.id):
            for node in (node for node in nodes_with_id(connection, child_id) if node.seq not in seen):
                attempts = graph.attempts_of(connection, node.seq)
                sent = [decode_record(row.sending, AttemptMeta) for row in attempts]
                for row, meta in zip(attempts, sent, strict=True):
                    continues = meta.parent_attempt in (None, start.attempt.id)
                    original = not (sent[0].fork_of or sent[0].replay_of)
                    rank = (original, not meta.test, continues, row.state == "complete", row.started_us)
                    options += [(rank, Located(node, attempts, row))] if continues or not pinned else []
        if not options:
            return start
        newest = max(options, key=lambda option: option[0])[1]
        start = newest.at(newest.attempt)
        seen.add(start.node.seq)
