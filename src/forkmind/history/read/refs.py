"""Finds the node and attempt that a ref names, and walks the graph from there.

A ref is an id, a unique prefix, a tag, HEAD or `RUN:STEP`, then any `~N` (ancestor), then `@N` (attempt).
"""

import re
from typing import NamedTuple

from forkmind.errors import AmbiguousRefError, InputError, NotFoundError
from forkmind.history.read.runs import find_run_by_ref
from forkmind.history.records import AttemptMeta, decode_record
from forkmind.store import graph, listing, runs
from forkmind.store.database import Connection
from forkmind.store.rows import AttemptRow, NodeRow, storable
from forkmind.wire.dialects import dialect_named
from forkmind.wire.neutral import Head

_SUFFIXES = r"(?P<ancestors>(?:~[0-9]{0,9})*)(?:@(?P<attempt>[0-9]{1,9}))?"
_REF = re.compile(r"(?P<name>[^~@]+)" + _SUFFIXES)
_STEP_REF = re.compile(r"(?P<name>(?P<run>.+):(?P<step>[0-9]{1,9}))" + _SUFFIXES)  # A run's name may hold : ~ and @.
_MAX_MATCHES = 6  # Of an id or a prefix.
_MAX_CHOICES_SHOWN = 5


class Located(NamedTuple):
    """A node with all its attempts, and the one of them that is meant."""

    node: NodeRow
    attempts: list[AttemptRow]  # Oldest first.
    attempt: AttemptRow

    def at(self, attempt: AttemptRow) -> "Located":
        """The same node with that attempt meant, and with the dialect that the attempt was sent in."""
        node_dialect = dialect_named(self.node.dialect)
        usual_path = node_dialect.paths.make(Head()).encode()
        if usual_path + b'"' in attempt.sending:  # A look at the JSON text spares decoding it.
            return self._replace(attempt=attempt)
        dialect = decode_record(attempt.sending, AttemptMeta).dialect(node_dialect)
        return Located(self.node._replace(dialect=dialect.name), self.attempts, attempt)


def locate(connection: Connection, node: NodeRow, attempt_id: str | None = None) -> Located:
    """The node at the named attempt, or else at the one that it shows."""
    attempts = graph.attempts_of(connection, node.seq)
    if not attempts:
        raise NotFoundError("node", f"Node {node.id} has lost its attempts. Run `forkmind verify`.")
    attempt = _choose_attempt(connection, attempts, attempt_id)
    return Located(node, attempts, attempt).at(attempt)


def _choose_attempt(connection: Connection, attempts: list[AttemptRow], attempt_id: str | None) -> AttemptRow:
    for attempt in attempts:
        if attempt.id == attempt_id:
            return attempt
    if len(attempts) > 1:
        by_seq = {attempt.seq: attempt for attempt in attempts}
        for seq in listing.standings(connection, attempts[0].node_seq):
            if seq in by_seq:  # Another process may have added an attempt between the two reads.
                return by_seq[seq]
    return attempts[0]


def is_probe(attempt: AttemptRow) -> bool:
    return decode_record(attempt.sending, AttemptMeta).probe is not None


def ref_of(node_id: str, number: int) -> str:
    """The ref of a node's attempt with this number."""
    return f"{node_id}@{number}"


def attempt_ref(connection: Connection, node_id: str, attempt_id: str) -> str:
    """The ref of an attempt: `ID@N`, or the id alone while the attempt is not stored."""
    attempt = graph.attempt_with_id(connection, attempt_id)
    return ref_of(node_id, listing.attempt_number(connection, attempt)) if attempt else node_id


def resolve(connection: Connection, ref: str) -> Located:
    """The node and attempt that a ref names."""
    step_match = match_step_ref(connection, ref)
    match = step_match or _REF.fullmatch(storable(ref.strip()))
    if not match:
        raise InputError(
            f"{ref!r} is not a ref. Give an id, a tag, HEAD or a run's step, as in HEAD~2, 3fa9@1 or last:12."
        )
    if step_match:
        located = _locate_step(connection, match["run"], int(match["step"]))
    else:
        located = locate(connection, node_named(connection, match["name"]))

    steps_up = sum(int(count or 1) for count in match["ancestors"].split("~")[1:])
    for _ in range(steps_up):
        parent = parent_of(connection, located)
        if parent is None:
            raise NotFoundError(
                "node", f"{ref} is above {located.node.id}, where that history starts. Use a smaller ~N."
            )
        located = parent

    if match["attempt"] is not None:
        number = int(match["attempt"])
        count = len(located.attempts)
        if not 1 <= number <= count:
            raise NotFoundError(
                "attempt", f"Node {located.node.id} has no attempt {match['attempt']}. Use @1 to @{count}."
            )
        return located.at(located.attempts[number - 1])
    if match["ancestors"] and not step_match:  # The ref names the node, and not the attempt of it that was continued.
        return locate(connection, located.node)
    return located


def names_attempt(connection: Connection, ref: str) -> bool:
    """Whether a ref means one attempt, rather than a node with whichever attempt it shows."""
    return "@" in ref or match_step_ref(connection, ref) is not None


def match_step_ref(connection: Connection, ref: str) -> re.Match[str] | None:
    """The parts of a ref that starts with `RUN:STEP`. A tag that is spelt so comes first."""
    match = _STEP_REF.fullmatch(storable(ref.strip()))
    if match and graph.tagged_node_seq(connection, match["name"]) is None:
        return match
    return None


def _locate_step(connection: Connection, run_ref: str, number: int) -> Located:
    run = find_run_by_ref(connection, run_ref)
    metas = [decode_record(sending, AttemptMeta) for sending in runs.sendings_in_run(connection, run.id)]
    attempt_ids = {meta.step or position: meta.id for position, meta in enumerate(metas, 1)}
    attempt = graph.attempt_with_id(connection, attempt_ids[number]) if number in attempt_ids else None
    if attempt:
        return locate(connection, graph.node_at(connection, attempt.node_seq), attempt.id)

    if not attempt_ids:
        raise NotFoundError("step", f"Run {run_ref} has no steps. `forkmind runs` lists the other runs.")
    if 1 <= number < max(attempt_ids):
        reason = "It was removed, or has not ended yet."
    else:
        reason = f"Its steps go from {min(attempt_ids)} to {max(attempt_ids)}."
    raise NotFoundError("step", f"Run {run_ref} has no step {number}. {reason} `forkmind steps {run.id}` lists them.")


def node_named(connection: Connection, name: str) -> NodeRow:
    """The node for a name. HEAD comes first, then a whole id, then a tag, then the start of an id."""
    if name == "HEAD":
        newest_seq = listing.head_seq(connection)
        if newest_seq is None:
            raise NotFoundError("node", "Nothing is recorded yet. Record a program with `forkmind run -- COMMAND`.")
        return graph.node_at(connection, newest_seq)

    matches = graph.nodes_starting_with(connection, name, _MAX_MATCHES)
    exact = [node for node in matches if node.id == name]
    if exact:
        return _only_match(name, exact)
    tagged_seq = graph.tagged_node_seq(connection, name)
    if tagged_seq is not None:
        return graph.node_at(connection, tagged_seq)
    if not matches:
        matches = graph.nodes_starting_with(connection, name.lower(), _MAX_MATCHES)
    return _only_match(name, matches)


def _only_match(name: str, matches: list[NodeRow]) -> NodeRow:
    if not matches:
        raise NotFoundError("node", f"No node or tag is named {name!r}. `forkmind log` lists the nodes.")
    if len(matches) > 1:
        ids_differ = len({node.id for node in matches}) == len(matches)
        choices = ", ".join(node.id if ids_differ else node.key for node in matches[:_MAX_CHOICES_SHOWN])
        raise AmbiguousRefError(f"{name!r} matches more than one node. Give more of the id: {choices}.")
    return matches[0]


def nodes_with_id(connection: Connection, node_id: str) -> list[NodeRow]:
    """The nodes with exactly this id. There are several only if their keys start with the same digits."""
    return [node for node in graph.nodes_starting_with(connection, node_id, _MAX_MATCHES) if node.id == node_id]


def parent_of(connection: Connection, child: Located) -> Located | None:
    """The parent, with the attempt that the child's attempt continued."""
    if child.node.parent_id is None:
        return None
    continued = decode_record(child.attempt.sending, AttemptMeta).parent_attempt
    choices = [locate(connection, node, continued) for node in nodes_with_id(connection, child.node.parent_id)]
    for choice in choices:
        if choice.attempt.id == continued:
            return choice
    return choices[0] if choices else None


def path_to(connection: Connection, leaf: Located) -> list[Located]:
    """The path from the root down to the leaf, along the attempts that were continued."""
    upwards = [leaf]
    seen = {leaf.node.seq}
    while True:
        parent = parent_of(connection, upwards[-1])
        if parent is None or parent.node.seq in seen:  # Imported nodes can form a loop.
            return upwards[::-1]
        upwards.append(parent)
        seen.add(parent.node.seq)


def path_between(connection: Connection, first: Located | None, last: Located) -> list[Located]:
    """The path down to `last`, from `first` or else from the root."""
    path = path_to(connection, last)
    if first is None:
        return path
    for index, step in enumerate(path):
        if step.node.seq == first.node.seq:
            return path[index:]
    raise InputError(f"{last.node.id} does not descend from {first.node.id}. `forkmind log` shows the paths.")


def newest_leaf(connection: Connection, start: Located, *, pinned: bool = False) -> Located:
    """Follow the best child from `start` until there is none. `_ChildRank` says which is best.

    With `pinned`, a child that continued another attempt of its parent is never followed.
    """
    leaf = start
    seen = {start.node.seq}
    while child := _best_child(connection, leaf, seen, pinned):
        leaf = child
        seen.add(child.node.seq)
    return leaf


class _ChildRank(NamedTuple):
    """How strongly an attempt of a child is preferred. Earlier fields count for more."""

    is_no_probe: bool
    sent_by_program: bool  # Its node did not begin as a fork or a replay.
    is_no_test: bool
    continues_parent_attempt: bool
    standing: int
    started_us: int


def _best_child(connection: Connection, parent: Located, seen: set[int], pinned: bool) -> Located | None:
    options = []
    for child_id in graph.child_ids(connection, parent.node.id, with_probes=is_probe(parent.attempt)):
        for node in nodes_with_id(connection, child_id):
            if node.seq not in seen:
                options += _ranked_attempts(connection, node, parent.attempt.id)
    if pinned:
        options = [(rank, child) for rank, child in options if rank.continues_parent_attempt]
    if not options:
        return None
    _, best = max(options, key=lambda option: option[0])
    return best.at(best.attempt)


def _ranked_attempts(connection: Connection, node: NodeRow, parent_attempt_id: str) -> list[tuple[_ChildRank, Located]]:
    attempts = graph.attempts_of(connection, node.seq)
    metas = [decode_record(attempt.sending, AttemptMeta) for attempt in attempts]
    standings = listing.standings(connection, node.seq)
    first = next((meta for meta in metas if not meta.probe), metas[0])
    ranked = []
    for attempt, meta in zip(attempts, metas, strict=True):
        rank = _ChildRank(
            is_no_probe=not meta.probe,
            sent_by_program=not (first.fork_of or first.replay_of),
            is_no_test=not meta.test,
            continues_parent_attempt=meta.parent_attempt in (None, parent_attempt_id),
            standing=standings.get(attempt.seq, listing.Standing.REFUSED),
            started_us=attempt.started_us,
        )
        ranked.append((rank, Located(node, attempts, attempt)))
    return ranked
