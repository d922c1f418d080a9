"""The attempts that a capsule was made from."""

from forkmind.capsules.vault import Vault
from forkmind.history.read.refs import locate, path_to, ref_of
from forkmind.store import graph
from forkmind.store.database import Database


def source_refs(vault: Vault, database: Database, id_or_alias: str) -> list[str]:
    """Return a ref for each source node: `ID@N`, or the id alone if its attempt is unknown or no longer stored."""
    capsule_id = vault.resolve(id_or_alias)
    heading = vault.read_verified(capsule_id, [vault.local], segment_ids=[capsule_id]).heading
    if heading.source_attempt_id is None:
        return heading.source_node_ids
    with database.read() as connection:
        attempt = graph.attempt_with_id(connection, heading.source_attempt_id)
        if attempt is None:
            return heading.source_node_ids
        last = locate(connection, graph.node_at(connection, attempt.node_seq), attempt.id)
        numbers = {step.node.id: step.attempts.index(step.attempt) + 1 for step in path_to(connection, last)}
    return [ref_of(node_id, numbers[node_id]) if node_id in numbers else node_id for node_id in heading.source_node_ids]
