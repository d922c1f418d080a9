"""Rows of the two main tables, with the schema's columns in the schema's order."""

from typing import NamedTuple

_MAX_AUTHOR_CHARACTERS = 200


class NodeRow(NamedTuple):
    """A row of `nodes`. schema.py explains the columns."""

    seq: int
    key: str
    id: str
    parent_id: str | None
    dialect: str
    created_us: int
    prompt: str
    layout: bytes


class AttemptRow(NamedTuple):
    """A row of `attempts`. schema.py explains the columns."""

    seq: int
    id: str
    node_seq: int
    started_us: int
    run_id: str | None
    root_seq: int
    state: str
    model: str | None
    setup: int
    input_tokens: int | None
    output_tokens: int | None
    cached_tokens: int | None
    cost: float | None
    tools: bytes
    reply: str
    sending: bytes
    original_layout: bytes | None
    body: bytes
    author: str | None = None


def storable(text: str) -> str:
    """Text that any database takes: no NUL and no lone surrogate. For derived columns only."""
    return text.encode(errors="replace").decode().replace("\0", "\ufffd")


def storable_author(author: str | None) -> str | None:
    """An author as its column holds it. One that came in a file may be any text."""
    return storable(author[:_MAX_AUTHOR_CHARACTERS]) if author else None
