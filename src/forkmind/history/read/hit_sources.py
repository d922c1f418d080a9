"""Finds the attempt that a search hit's text came from. The index knows only the node."""

from collections.abc import Iterator

from forkmind.history.read.nodes import read_attempt
from forkmind.store import graph, listing
from forkmind.store.database import Connection
from forkmind.store.rows import AttemptRow
from forkmind.store.search.folding import fold
from forkmind.store.search.passages import Passage
from forkmind.wire.jsontext import dumps
from forkmind.wire.neutral import Opaque, Part, Reasoning, Refusal, ToolCall, text_of

_PLACES_IN_A_REPLY = ("reply", "reasoning", "call", "error")


def source_of(connection: Connection, passage: Passage, needle: str) -> tuple[AttemptRow, Passage] | None:
    """The attempt whose reply has the match, and the passage to quote. None if the request has it.

    Attempts are tried by their claim to stand for the node, so a recorded answer is quoted before a test's.
    """
    if passage.place not in _PLACES_IN_A_REPLY:
        return None
    node = graph.node_at(connection, passage.node_seq)
    attempts = {attempt.seq: attempt for attempt in graph.attempts_of(connection, node.seq)}
    for seq in listing.standings(connection, node.seq):
        attempt = attempts.get(seq)
        if attempt is None:  # Another process added it between the two reads.
            continue
        _, outcome = read_attempt(node, attempt)
        if passage.place == "error" and passage.text == outcome.problem:
            return attempt, passage
        for parts in outcome.reply.choices:
            text = text_of(parts)
            if needle in fold(text):
                return attempt, passage._replace(place="reply", text=text)
            if any(_is_indexed_as(part, passage.text) for part in parts):
                return attempt, passage
    return None


def _is_indexed_as(part: Part, text: str) -> bool:
    """Whether a passage was made from this part. JSON is indexed with each value at the end of a line."""
    lines = text + "\n"
    match part:
        case Reasoning(own_text) | Refusal(own_text):
            return own_text == text
        case ToolCall(_, name, args):
            return lines.startswith(name + "\n") and all(value + "\n" in lines for value in _values_in(args))
        case Opaque(_, value):  # Its ids and signatures are not indexed.
            last_line = text.rpartition("\n")[2]
            return any(own_text.endswith(last_line.rpartition(": ")[2]) for own_text in _values_in(value))
        case _:
            return False


def _values_in(value: object) -> Iterator[str]:
    """Each string, number, boolean and null inside a JSON value, as text."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        for inner in value:
            yield from _values_in(inner)
    elif isinstance(value, str):
        yield value
    else:
        yield dumps(value).decode()
