"""Decides what belongs to a run when it is shared. The packed file, the page, push and pull all ask here.

Runs share nodes, so the choice is made attempt by attempt. Where it is not clear whose something is, it stays behind.
"""

from collections import Counter
from dataclasses import dataclass
from typing import Literal

from forkmind.history.read.refs import locate, nodes_with_id, parent_of
from forkmind.history.read.runs import find_run_by_ref, steps_of
from forkmind.history.records import AttemptMeta, RunRecord, decode_record
from forkmind.offload.batches import holds_history
from forkmind.store import blame_reports, graph, runless_attempts
from forkmind.store.blame_reports import ReportOutline
from forkmind.store.blobs import DocumentReader
from forkmind.store.database import Connection, Database
from forkmind.store.rows import NodeRow
from forkmind.wire.dialects import dialect_named
from forkmind.wire.jsontext import as_object, loads_or_text

# A `fork` may also be a replayed step. An `earlier` turn is history that the provider held for one of the others.
Role = Literal["step", "fork", "probe", "earlier"]


@dataclass(frozen=True, kw_only=True)
class RunSelection:
    """The parts of a store that belong to one run. Its other calls, input and workspace are found by its id."""

    run: RunRecord
    nodes: list[NodeRow]  # In the order stored, so a parent comes before its children.
    roles: dict[str, Role]  # By the id of each attempt that belongs.
    tags: dict[int, list[str]]  # By the node's seq.
    reports: list[ReportOutline]
    withheld_tags: int  # On nodes that other runs have too.
    withheld_reports: int  # They quote calls that do not belong.

    @property
    def counts(self) -> Counter[Role]:
        return Counter(self.roles.values())


def select_run(database: Database, ref: str) -> RunSelection:
    """What belongs to the run that a ref names."""
    with database.read() as connection:
        run = find_run_by_ref(connection, ref)
        chooser = _Chooser(connection)
        chooser.add_steps(run.id)
        chooser.add_forks_and_probes()
        chooser.add_held_history()
        nodes = graph.nodes_at(connection, chooser.node_seqs)
        all_tags = graph.tags_of(connection, chooser.node_seqs)
        tags = {seq: names for seq, names in all_tags.items() if chooser.owns_node(seq)}
        on_run = [report for report in blame_reports.outlines(connection) if chooser.has_any(report.sources)]
    node_ids = {node.id for node in nodes.values()}
    on_run = [report for report in on_run if report.node_id in node_ids]
    reports = [report for report in on_run if chooser.roles.keys() >= set(report.sources)]
    return RunSelection(
        run=run,
        nodes=[nodes[seq] for seq in sorted(nodes)],
        roles=chooser.roles,
        tags=tags,
        reports=reports,
        withheld_tags=sum(len(names) for seq, names in all_tags.items() if seq not in tags),
        withheld_reports=len(on_run) - len(reports),
    )


class _Chooser:
    """Gathers the attempts that belong to a run."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._documents = DocumentReader()
        self._chosen: list[tuple[int, AttemptMeta]] = []  # Each with its node's seq.
        self.roles: dict[str, Role] = {}
        self.node_seqs: set[int] = set()

    def _add(self, node_seq: int, meta: AttemptMeta, role: Role) -> None:
        self._chosen.append((node_seq, meta))
        self.roles[meta.id] = role
        self.node_seqs.add(node_seq)

    def add_steps(self, run_id: str) -> None:
        for node, attempt in steps_of(self._connection, run_id):
            self._add(node.seq, decode_record(attempt.sending, AttemptMeta), "step")

    def add_forks_and_probes(self) -> None:
        """They come oldest first, so a fork of a fork is found too. A pinned test's calls are the test's."""
        for node_seq, sending in runless_attempts.made_from_others(self._connection):
            meta = decode_record(sending, AttemptMeta)
            if not meta.test and self._was_made_from_chosen(meta):
                self._add(node_seq, meta, "probe" if meta.probe else "fork")

    def _was_made_from_chosen(self, meta: AttemptMeta) -> bool:
        if source_id := meta.probe or meta.source_attempt:
            return source_id in self.roles
        sources = nodes_with_id(self._connection, meta.fork_of or meta.replay_of or "")  # It names only the node.
        return any(node.seq in self.node_seqs and self.owns_node(node.seq) for node in sources)

    def add_held_history(self) -> None:
        """Add the earlier turns that a request names and does not repeat. It cannot be read without them."""
        for node_seq, meta in self._chosen:  # It grows meanwhile.
            if meta.parent_attempt in self.roles:
                continue
            node = graph.node_at(self._connection, node_seq)
            if node.parent_id is None or not self._names_held_history(node, meta):
                continue
            parent = parent_of(self._connection, locate(self._connection, node, meta.id))
            if parent and parent.attempt.id not in self.roles:
                self._add(parent.node.seq, decode_record(parent.attempt.sending, AttemptMeta), "earlier")

    def _names_held_history(self, node: NodeRow, meta: AttemptMeta) -> bool:
        request = as_object(loads_or_text(self._documents.read(self._connection, node.layout)))
        return holds_history(meta.dialect(dialect_named(node.dialect)), request)

    def owns_node(self, node_seq: int) -> bool:
        """Whether no other program sent this request. What a rerun was served, or ForkMind sent, does not count."""
        for attempt in graph.attempts_of(self._connection, node_seq):
            if self.roles.get(attempt.id) == "earlier":
                return False
            meta = decode_record(attempt.sending, AttemptMeta)
            is_copy = meta.served_from or meta.source_attempt or meta.probe or meta.test
            if attempt.id not in self.roles and not is_copy:
                return False
        return True

    def has_any(self, attempt_ids: list[str]) -> bool:
        return any(self.roles.get(attempt_id) in ("step", "fork") for attempt_id in attempt_ids)
