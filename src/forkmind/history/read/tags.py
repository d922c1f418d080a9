"""Tags: names for nodes."""

import re

from forkmind.errors import InputError, NotFoundError
from forkmind.history.models import Page, Tag
from forkmind.history.paging import DEFAULT_LIMIT, check_limit, cut
from forkmind.history.read.refs import resolve
from forkmind.store import graph
from forkmind.store.database import Database
from forkmind.store.rows import storable


def check_tag_name(name: str) -> str:
    is_well_formed = re.fullmatch(r"[^\s~@/]{1,100}", name) and name.isprintable()
    is_another_kind_of_ref = re.fullmatch("HEAD|[0-9a-f]{12,}", name)
    if not is_well_formed or is_another_kind_of_ref:
        raise InputError(
            f"{name!r} cannot be a tag. Use up to 100 characters without spaces, ~, @ or /, "
            "and neither HEAD nor something that reads as a node id."
        )
    return name


def set_tag(database: Database, name: str, ref: str, *, force: bool = False) -> Tag:
    """Name the node at a ref. A tag that names another node is moved only with `force`."""
    check_tag_name(name)
    with database.read() as connection:
        node = resolve(connection, ref).node
    with database.write() as connection:
        current = graph.tagged_node_seq(connection, name)
        if current not in (None, node.seq) and not force:
            raise InputError(
                f"The tag {name!r} already names another node. Force it to move, or pick another name.",
                options=("force",),
            )
        graph.set_tag(connection, name, node.seq)
    return Tag(name, node.id)


def remove_tag(database: Database, name: str) -> Tag:
    name = storable(name)
    with database.read() as connection:
        seq = graph.tagged_node_seq(connection, name)
        if seq is None:
            raise NotFoundError("tag", f"There is no tag {name!r}. `forkmind tag` lists them.")
    with database.write() as connection:
        graph.remove_tag(connection, name)
        return Tag(name, graph.node_at(connection, seq).id)


def list_tags(database: Database, limit: int = DEFAULT_LIMIT, cursor: str | None = None) -> Page[Tag]:
    """A page of tags, by name. A cursor is the last name on the page before."""
    with database.read() as connection:
        check_limit(limit)
        rows = graph.tags_after(connection, storable(cursor or ""), limit + 1)
    tags = [Tag(name, node_id) for name, node_id in rows]
    shown, next_cursor = cut(tags, limit, lambda tag: tag.name)
    return Page(list(shown), next_cursor)
