"""The attempts that belong with one attempt: those that it continues, and the others of its run.

A view of one step shows these in place of the attempts that their nodes show elsewhere.
"""

from forkmind.history.models import Model, Summary
from forkmind.history.read.conversations import MAX_TREE_NODES
from forkmind.history.read.listing import summaries
from forkmind.history.read.refs import Located, nodes_with_id, path_to, resolve
from forkmind.history.records import AttemptMeta, decode_record
from forkmind.store import graph, listing
from forkmind.store.database import Connection, Database
from forkmind.store.listing import Filter, Listed
from forkmind.store.rows import AttemptRow


class Surroundings(Model, frozen=True, kw_only=True):
    """The attempts around one attempt, with at most one for each node.

    `path` leads from the root down to it. `rest_of_run` is what else its run did in the conversation. `source` is what
    it is a fork, a replay or a resend of.
    """

    path: list[Summary]
    rest_of_run: list[Summary]
    source: Summary | None


def surroundings_of(database: Database, ref: str) -> Surroundings:
    with database.read() as connection:
        located = resolve(connection, ref)
        path = [step.attempt for step in path_to(connection, located)]
        source = source_of(connection, located)
        return Surroundings(
            path=summaries(connection, path),
            rest_of_run=summaries(connection, _rest_of_run(connection, path)),
            source=summaries(connection, [source])[0] if source else None,
        )


def _rest_of_run(connection: Connection, path: list[AttemptRow]) -> list[Listed]:
    last = path[-1]
    if last.run_id is None:
        return []
    wanted = Filter(run_id=last.run_id, root_seq=last.root_seq)
    in_run = listing.list_attempts(connection, wanted, before=None, limit=MAX_TREE_NODES, one_per="node_seq")
    on_path = {attempt.node_seq for attempt in path}
    return [attempt for attempt in in_run if attempt.node_seq not in on_path]


def source_of(connection: Connection, located: Located) -> AttemptRow | None:
    """The attempt that this one was made from.

    Where only the node is recorded, it is that node's best earlier attempt that continued the same reply.
    """
    meta = decode_record(located.attempt.sending, AttemptMeta)
    if meta.source_attempt and (source := graph.attempt_with_id(connection, meta.source_attempt)):
        return source
    source_id = meta.fork_of or meta.replay_of
    nodes = nodes_with_id(connection, source_id) if source_id else []
    if not nodes:
        return None
    standings = listing.standings(connection, nodes[0].seq)

    def rank(attempt: AttemptRow) -> tuple[bool, bool, int, int]:
        is_earlier = attempt.started_us < located.attempt.started_us
        continues_same_reply = decode_record(attempt.sending, AttemptMeta).parent_attempt == meta.parent_attempt
        standing = standings.get(attempt.seq, listing.Standing.REFUSED)
        return is_earlier, continues_same_reply, standing, attempt.started_us

    return max(graph.attempts_of(connection, nodes[0].seq), key=rank, default=None)
