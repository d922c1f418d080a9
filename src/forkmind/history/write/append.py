"""The one way that attempts enter the store. Adding an attempt again changes nothing."""

from collections.abc import Sequence

from forkmind.history.records import NewAttempt
from forkmind.history.write.lineage import keys_for
from forkmind.history.write.passages import prompt_preview, reply_passages, reply_preview, request_passages
from forkmind.store import graph
from forkmind.store.blobs import put_documents
from forkmind.store.database import Connection
from forkmind.store.links import add_links
from forkmind.store.raw_sql import Counters
from forkmind.store.rows import AttemptRow, NodeRow, storable
from forkmind.store.search.passages import Passage, add_passages
from forkmind.wire.jsontext import dumps
from forkmind.wire.neutral import Usage, calls_in

_MAX_NAME_CHARACTERS = 200


def append(connection: Connection, recordings: Sequence[NewAttempt]) -> tuple[int, int]:
    """Returns how many nodes and attempts were new."""
    stored = graph.stored_attempt_ids(connection, [one.meta.id for one in recordings])
    recordings = list({one.meta.id: one for one in recordings if one.meta.id not in stored}.values())
    counters = Counters(connection)
    seqs = graph.node_seqs(connection, {one.key for one in recordings})
    firsts: dict[str, NewAttempt] = {}
    for one in recordings:
        if one.key not in seqs:
            firsts.setdefault(one.key, one)

    nodes: list[NodeRow] = []
    passages: list[Passage] = []
    documents = put_documents(connection, counters, [one.request.document for one in firsts.values()])
    new_digests = {key: document.new_digests for key, document in zip(firsts, documents, strict=True)}
    for (key, one), document in zip(firsts.items(), documents, strict=True):
        seqs[key] = counters.next("node")
        dialect, prompt = one.request.dialect.name, prompt_preview(one)
        nodes.append(
            NodeRow(seqs[key], key, one.node_id, one.parent_id, dialect, one.created_us, prompt, document.layout)
        )

    attempts: list[AttemptRow] = []
    uses: list[tuple[str, AttemptRow]] = []
    links: list[tuple[int, int]] = []
    roots: dict[str, int] = {}
    early = graph.children_of(connection, [one.node_id for one in firsts.values()])
    for one in recordings:
        outcome, node_seq = one.outcome, seqs[one.key]
        # A fork of a root has no parent, but belongs with the node that it came from.
        kin = one.parent_id or one.meta.fork_of or one.meta.replay_of if one.key in firsts else one.node_id
        if one.node_id not in roots:
            roots[one.node_id] = (kin and (roots.get(kin) or graph.root_of(connection, kin))) or node_seq
        early += [(node_seq, one.parent_id)] if one.parent_id and roots[one.node_id] == node_seq else []
        if one.key in new_digests:
            passages += request_passages(one, node_seq, new_digests.pop(one.key))
        passages += reply_passages(outcome, node_seq)
        attempts.append(row := _attempt_row(connection, counters, one, node_seq, roots[one.node_id]))
        uses += [(_name(call.name), row) for parts in outcome.reply.choices for call in calls_in(parts)]
        links += [(key, row.seq) for key in keys_for(one.original or one.request, outcome.reply, outcome.state)]

    graph.add(connection, nodes, attempts, uses)
    graph.adopt_early_children(connection, early)
    add_links(connection, links)
    add_passages(connection, counters, passages)
    counters.save()
    return len(nodes), len(attempts)


def _name(text: str) -> str:
    return storable(text[:_MAX_NAME_CHARACTERS])


def _attempt_row(
    connection: Connection, counters: Counters, one: NewAttempt, node_seq: int, root_seq: int
) -> AttemptRow:
    meta, reply = one.meta, one.outcome.reply
    usage = Usage() if meta.served_from else reply.usage  # Serving a recording spends no tokens.
    model = one.request.head.model or reply.model
    return AttemptRow(
        seq=counters.next("attempt"),
        id=meta.id,
        node_seq=node_seq,
        started_us=meta.started_us,
        run_id=meta.run,
        root_seq=root_seq,
        state=one.outcome.state,
        model=_name(model) if model else None,
        setup=(one.original or one.request).setup,
        input_tokens=usage.input,
        output_tokens=usage.output,
        cached_tokens=usage.cached,
        cost=meta.cost,
        tools=dumps([_name(call.name) for call in calls_in(reply.parts)]),
        reply=reply_preview(one.outcome),
        sending=dumps(meta),
        original_layout=put_documents(connection, counters, [one.original.document])[0].layout
        if one.original
        else None,
        body=one.body.packed(),
    )
