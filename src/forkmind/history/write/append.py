"""The one way that attempts enter the store. Adding an attempt again changes nothing."""

from collections.abc import Sequence

from forkmind.history.records import NewAttempt
from forkmind.history.write.passages import prompt_preview, reply_passages, reply_preview, request_passages
from forkmind.history.write.reply_keys import keys_for
from forkmind.store import graph
from forkmind.store.blobs import put_documents
from forkmind.store.database import Connection
from forkmind.store.links import add_links
from forkmind.store.raw_sql import Counters
from forkmind.store.rows import AttemptRow, NodeRow, storable, storable_author
from forkmind.store.search.passages import Passage, add_passages
from forkmind.wire.jsontext import dumps
from forkmind.wire.neutral import Usage, calls_in

_MAX_NAME_CHARACTERS = 200


def append(connection: Connection, attempts: Sequence[NewAttempt]) -> tuple[int, int]:
    """Store the attempts, with their nodes and index entries. Returns how many nodes and attempts were new."""
    stored_ids = graph.stored_attempt_ids(connection, [attempt.meta.id for attempt in attempts])
    new_by_id = {attempt.meta.id: attempt for attempt in attempts if attempt.meta.id not in stored_ids}
    new_attempts = list(new_by_id.values())

    batch = _Batch(connection)
    batch.add_nodes(new_attempts)
    for attempt in new_attempts:
        batch.add_attempt(attempt)
    batch.insert()
    return len(batch.nodes), len(batch.attempts)


class _Batch:
    """Collects the rows for some attempts, so that each table gets them in a few statements."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._counters = Counters(connection)

        self.nodes: list[NodeRow] = []
        self.attempts: list[AttemptRow] = []
        self._tool_uses: list[tuple[str, AttemptRow]] = []  # (tool name, attempt)
        self._links: list[tuple[int, int]] = []  # (lineage key, attempt seq)
        self._passages: list[Passage] = []

        self._node_seqs: dict[str, int] = {}  # By node key, for stored nodes and new ones.
        self._root_seqs: dict[str, int] = {}  # By node id.
        # By node key, for each new node until its first attempt is added: the pieces that it is the first to hold.
        self._new_digests: dict[str, set[bytes]] = {}
        self._early_children: list[tuple[int, str]] = []  # (seq, parent id) of nodes that came before their parents.

    def add_nodes(self, attempts: Sequence[NewAttempt]) -> None:
        """Make a row for each of their nodes that is not stored yet, and store its request."""
        self._node_seqs = graph.node_seqs(self._connection, {attempt.key for attempt in attempts})
        first_attempts: dict[str, NewAttempt] = {}
        for attempt in attempts:
            if attempt.key not in self._node_seqs:
                first_attempts.setdefault(attempt.key, attempt)

        requests = [attempt.request.document for attempt in first_attempts.values()]
        documents = put_documents(self._connection, self._counters, requests)
        for attempt, document in zip(first_attempts.values(), documents, strict=True):
            node = NodeRow(
                seq=self._counters.next("node"),
                key=attempt.key,
                id=attempt.node_id,
                parent_id=attempt.parent_id,
                dialect=attempt.request.dialect.name,
                created_us=attempt.created_us,
                prompt=prompt_preview(attempt),
                layout=document.layout,
            )
            self.nodes.append(node)
            self._node_seqs[node.key] = node.seq
            self._new_digests[node.key] = document.new_digests
        self._early_children = graph.children_of(self._connection, [node.id for node in self.nodes])

    def add_attempt(self, attempt: NewAttempt) -> None:
        """Make the attempt's row, and its entries for search, for the filter by tool, and for lineage."""
        outcome = attempt.outcome
        node_seq = self._node_seqs[attempt.key]
        is_new_node = attempt.key in self._new_digests

        if attempt.node_id not in self._root_seqs:
            self._root_seqs[attempt.node_id] = self._find_root(attempt, is_new_node) or node_seq
        root_seq = self._root_seqs[attempt.node_id]
        if attempt.parent_id and root_seq == node_seq:  # Its parent may yet come, later in this batch.
            self._early_children.append((node_seq, attempt.parent_id))

        if is_new_node:
            new_digests = self._new_digests.pop(attempt.key)
            self._passages.extend(request_passages(attempt, node_seq, new_digests))
        self._passages.extend(reply_passages(outcome, node_seq))

        row = self._attempt_row(attempt, node_seq, root_seq)
        self.attempts.append(row)
        for parts in outcome.reply.choices:
            for call in calls_in(parts):
                self._tool_uses.append((_storable_name(call.name), row))
        if attempt.meta.probe and not attempt.meta.run:  # No program saw its reply, so none continues it.
            return
        for key in keys_for(attempt.client_request, outcome.reply, outcome.state, attempt.parent_id):
            self._links.append((key, row.seq))

    def insert(self) -> None:
        graph.add(self._connection, self.nodes, self.attempts, self._tool_uses)
        graph.adopt_early_children(self._connection, self._early_children)
        add_links(self._connection, self._links)
        add_passages(self._connection, self._counters, self._passages)
        self._counters.save()

    def _find_root(self, attempt: NewAttempt, is_new_node: bool) -> int | None:
        """The seq of the first node of the attempt's conversation. None if the attempt begins one."""
        if not is_new_node:
            return graph.root_of(self._connection, attempt.node_id)
        # A fork of a root has no parent, but belongs with the node that it came from.
        relative_id = attempt.parent_id or attempt.meta.fork_of or attempt.meta.replay_of
        if not relative_id:
            return None
        if relative_id in self._root_seqs:
            return self._root_seqs[relative_id]
        return graph.root_of(self._connection, relative_id)

    def _attempt_row(self, attempt: NewAttempt, node_seq: int, root_seq: int) -> AttemptRow:
        meta = attempt.meta
        reply = attempt.outcome.reply
        usage = Usage() if meta.served_from else reply.usage  # Serving a recording spends no tokens.
        model = attempt.request.head.model or reply.model
        original_layout = None
        if attempt.original:
            [document] = put_documents(self._connection, self._counters, [attempt.original.document])
            original_layout = document.layout
        return AttemptRow(
            seq=self._counters.next("attempt"),
            id=meta.id,
            node_seq=node_seq,
            started_us=meta.started_us,
            run_id=meta.run,
            root_seq=root_seq,
            state=attempt.outcome.state,
            model=_storable_name(model) if model else None,
            setup=attempt.client_request.setup,
            input_tokens=usage.input,
            output_tokens=usage.output,
            cached_tokens=usage.cached,
            cost=meta.cost,
            tools=dumps([_storable_name(call.name) for call in calls_in(reply.parts)]),
            reply=reply_preview(attempt.outcome),
            sending=dumps(meta),
            original_layout=original_layout,
            body=attempt.body.packed(),
            author=storable_author(meta.author),
        )


def _storable_name(name: str) -> str:
    return storable(name[:_MAX_NAME_CHARACTERS])
