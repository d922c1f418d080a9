"""Finding what a purge would lose.

A purge saves the conversation at one node in a capsule, and then removes the nodes on the path to it. Those nodes can
hold more than that conversation: messages that the client later dropped, and parts of replies that it never sent
back. The purge saves this remainder too.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

from forkmind.errors import InputError
from forkmind.history.lineage_keys import MessageKeys, message_keys
from forkmind.history.read.nodes import read_attempt
from forkmind.history.read.refs import Located, path_to
from forkmind.history.read.request_reader import MissingHistoryError, RequestReader
from forkmind.history.read.transcript import Transcript, transcript_at
from forkmind.history.records import AttemptMeta, decode_record
from forkmind.store.database import Connection
from forkmind.wire.jsontext import dumps
from forkmind.wire.neutral import Media, Message, Opaque, Part, Text, describe, text_of

_RULES_THAT_REPEAT_THE_PARENT = ("prefix", "previous_response_id", "conversation")


class LeftOut(NamedTuple):
    """What the nodes on a path hold, and the last one's conversation lacks."""

    items: list[Any]  # Messages in their nodes' dialects, and then parts of replies.
    unreadable: list[str]  # The ids of nodes whose requests cannot be read.


def left_out_of(connection: Connection, last: Located, conversation: Transcript) -> LeftOut:
    """Return what the path to `last` holds beyond `conversation`. Messages are compared as for lineage."""
    left_out = LeftOut(items=[], unreadable=[])
    final_messages = _messages_of(conversation)
    final_keys = {message_keys(message) for message in final_messages}
    saved_replies = _reply_texts(final_messages)
    last_saved_keys: set[MessageKeys] = set()  # Of the last node whose messages were added.
    request_reader = RequestReader()

    path = path_to(connection, last)
    for step, child in pairwise(path):
        if _repeats_its_parent(child):
            continue
        try:
            transcript = transcript_at(connection, request_reader, step)
        except (InputError, MissingHistoryError):
            left_out.unreadable.append(step.node.id)
            continue
        messages = _messages_of(transcript)
        keys = [message_keys(message) for message in messages]
        start = _first_not_among(keys, last_saved_keys)
        if start is None or _first_not_among(keys[start:], final_keys) is None:
            continue
        # A system prompt comes along with other messages, and never alone.
        for item, item_keys in zip(transcript.items[:start], keys[:start], strict=True):
            if item_keys.role == "system" and item_keys not in last_saved_keys:
                left_out.items.append(item)
        left_out.items.extend(transcript.items[start:])
        last_saved_keys = set(keys)
        saved_replies |= _reply_texts(messages[start:])

    for step in path:
        left_out.items.extend(_unsaved_replies(step, saved_replies))
    return left_out


def _repeats_its_parent(step: Located) -> bool:
    meta = decode_record(step.attempt.sending, AttemptMeta)
    return meta.parent_rule in _RULES_THAT_REPEAT_THE_PARENT


def _messages_of(transcript: Transcript) -> list[Message]:
    return [transcript.dialect.reader.message(item) for item in transcript.items]


def _first_not_among(keys: list[MessageKeys], known: set[MessageKeys]) -> int | None:
    """Return the position of the first unknown message, leaving aside those that lineage ignores."""
    for position, candidate in enumerate(keys):
        if candidate.part_keys and candidate not in known:
            return position
    return None


def _reply_texts(messages: list[Message]) -> set[str]:
    """Return the text of each reply and of each of its parts, without whitespace. Empty text counts as present."""
    texts = {""}
    for message in messages:
        if message.role == "assistant":
            texts.add(_without_whitespace(text_of(message.parts)))
            texts.update(_without_whitespace(_full_text(part)) for part in message.parts)
    return texts


def _unsaved_replies(step: Located, saved_texts: set[str]) -> Iterator[dict[str, str]]:
    """Yield a message for what each of a node's replies has beyond `saved_texts`, and add it to those.

    That covers every attempt and choice: reasoning, arguments that were cut, and answers that were not taken.
    """
    for attempt in step.attempts:
        _, outcome = read_attempt(step.node, attempt)
        for parts in outcome.reply.choices:
            text_is_saved = _without_whitespace(text_of(parts)) in saved_texts
            missing = []
            for part in parts:
                if text_is_saved and isinstance(part, Text):
                    continue
                text = _full_text(part)
                if _without_whitespace(text) not in saved_texts:
                    missing.append(text)
            if missing:
                saved_texts.update(_without_whitespace(text) for text in missing)
                yield {"role": "assistant", "content": "\n".join(missing)}


def _full_text(part: Part) -> str:
    match part:
        case Opaque(_, value):
            return dumps(value).decode()
        case Media(_, url):
            return url
        case _:
            return describe(part)


def _without_whitespace(text: str) -> str:
    return "".join(text.split())  # Clients trim replies, and join their blocks.
