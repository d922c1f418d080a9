"""What the nodes on a path said, and the last one's conversation lacks. A purge saves that before it removes them."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

from forkmind.errors import InputError
from forkmind.history.lineage_keys import MessageKeys, message_keys
from forkmind.history.read.nodes import read_attempt
from forkmind.history.read.refs import Located, path_to
from forkmind.history.read.request_reader import MissingHistoryError, RequestReader
from forkmind.history.read.transcript import Transcript, said_at
from forkmind.history.records import AttemptMeta, decode_record
from forkmind.store.database import Connection
from forkmind.wire.jsontext import dumps
from forkmind.wire.neutral import Media, Message, Opaque, Part, Text, describe, text_of

_REPEATS_ITS_PARENT = ("prefix", "previous_response_id", "conversation")


class LeftOut(NamedTuple):
    items: list[Any]  # Messages in their nodes' dialects, and then parts of replies.
    unreadable: list[str]  # Nodes of which nothing can be said.


def _messages(said: Transcript) -> list[Message]:
    return list(map(said.dialect.reader.message, said.items))


def _in_full(part: Part) -> str:
    match part:
        case Opaque(_, value):
            return dumps(value).decode()
        case Media(_, url):
            return url
        case _:
            return describe(part)


def _squeezed(text: str) -> str:
    return "".join(text.split())  # Clients trim replies, and join their blocks.


def _replies_in(messages: list[Message]) -> set[str]:
    replies = [message.parts for message in messages if message.role == "assistant"]
    return {"", *(_squeezed(text) for parts in replies for text in (text_of(parts), *map(_in_full, parts)))}


def _unrepeated(step: Located, known: set[str]) -> Iterator[dict[str, str]]:
    """Of any attempt and choice, as text: reasoning, arguments that were cut, and answers that were not taken."""
    for attempt in step.attempts:
        for parts in read_attempt(step.node, attempt)[1].reply.choices:
            has_text = _squeezed(text_of(parts)) in known
            texts = (_in_full(part) for part in parts if not (has_text and isinstance(part, Text)))
            if missing := [text for text in texts if _squeezed(text) not in known]:
                known.update(map(_squeezed, missing))
                yield {"role": "assistant", "content": "\n".join(missing)}


def left_out_of(connection: Connection, last: Located, conversation: Transcript) -> LeftOut:
    """Requests are compared as for lineage. A system prompt comes along with other messages, and never alone."""
    expander, left = RequestReader(), LeftOut([], [])
    final = _messages(conversation)
    kept, replies, earlier = set(map(message_keys, final)), _replies_in(final), set[MessageKeys]()
    path = path_to(connection, last)
    for step, child in pairwise(path):
        if decode_record(child.attempt.sending, AttemptMeta).parent_rule in _REPEATS_ITS_PARENT:
            continue
        try:
            said = said_at(connection, expander, step)
        except (InputError, MissingHistoryError):
            left.unreadable.append(step.node.id)
            continue
        traces = list(map(message_keys, messages := _messages(said)))
        start = next((at for at, trace in enumerate(traces) if trace.part_keys and trace not in earlier), len(traces))
        if any(trace.part_keys and trace not in kept for trace in traces[start:]):
            prompts = (at for at in range(start) if traces[at].role == "system" and traces[at] not in earlier)
            left.items.extend([*(said.items[at] for at in prompts), *said.items[start:]])
            earlier = set(traces)
            replies |= _replies_in(messages[start:])
    left.items.extend(item for step in path for item in _unrepeated(step, replies))
    return left
