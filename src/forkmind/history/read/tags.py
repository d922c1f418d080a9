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
    if not (re.fullmatch(r"[^\s~@/]{1,100}", name) and name.isprintable()) or re.fullmatch("HEAD|[0-9a-f]{12,}", name):
        raise InputError(
            f"{name!r} cannot be a tag. Use up to 100 characters without spaces, ~, @ or /, "
            "and neither HEAD nor something that reads as a node id."
        )
    return name


def set_tag(database: Database, name: str, ref: str, *, force: bool = False) -> Tag:
    check_tag_name(name)
    with database.read() as connection:
        node = resolve(connection, ref).node
    with database.write() as connection:
        current = graph.tagged_node_seq(connection, name)
        if current not in (None, node.seq) and not force:
            raise InputError(
                f"The tag {name!r} already names another node. Move it with --force, or pick another name."
            )
        graph.set_tag(connection, name, node.seq)
    return Tag(name, node.id)


def remove_tag(database: Database, name: str) -> Tag:
    name = storable(name)
    with database.read() as connection:
        if (seq := graph.tagged_node_seq(connection, name)) is None:
            raise NotFoundError("tag", f"There is no tag {name!r}. `forkmind tag` lists them.")
    with database.write() as connection:
        graph.remove_tag(connection, name)
        return Tag(name, graph.node_at(connection, seq).id)


def list_tags(database: Database, limit: int = DEFAULT_LIMIT, cursor: str | None = None) -> Page[Tag]:
    with database.read() as connection:
        found = graph.tags_after(connection, storable(cursor or ""), check_limit(limit) + 1)
    rows, following = cut(found, limit, lambda row: row[0])
    return Page([Tag(*row) for row in rows], following)
