"""Tells whether a search hit's text came from an attempt's reply. The index knows only the node."""

from collections.abc import Iterator

from forkmind.history.read.nodes import read_attempt
from forkmind.store import graph
from forkmind.store.database import Connection
from forkmind.store.listing import AttemptKeys
from forkmind.store.search.folding import fold
from forkmind.store.search.passages import Passage
from forkmind.wire.jsontext import dumps
from forkmind.wire.neutral import Opaque, Part, Reasoning, Refusal, ToolCall, text_of

PLACES_IN_A_REPLY = ("reply", "reasoning", "call", "error")


def passage_in_reply(connection: Connection, keys: AttemptKeys, passage: Passage, needle: str) -> Passage | None:
    """The passage to quote from this attempt's reply. None if the match is not in that reply."""
    attempt = graph.attempt_at(connection, keys.seq)
    if attempt is None:  # Another process removed it between the two reads.
        return None
    _, outcome = read_attempt(graph.node_at(connection, attempt.node_seq), attempt)
    if passage.place == "error" and needle in fold(outcome.problem or ""):
        return passage._replace(text=outcome.problem or "")
    for parts in outcome.reply.choices:
        text = text_of(parts)
        if needle in fold(text):
            return passage._replace(place="reply", text=text)
        if any(_is_indexed_as(part, passage.text) for part in parts):
            return passage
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
