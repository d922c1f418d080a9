"""The keys that a reply is stored under, so that a later request can recognise it as its parent.

Clients send a reply back in several forms, and each form gets a key. `lineage.py` looks the keys up.
"""

from collections.abc import Iterator

from forkmind.history.lineage_keys import (
    EMPTY_HISTORY_KEY,
    MessageKeys,
    key_of,
    message_keys,
    roll,
    turn_key,
    with_media,
)
from forkmind.history.pieces import Piece
from forkmind.history.requests import Request
from forkmind.wire.neutral import Message, Part, Reply, State, Text, calls_in

_BLOCK_SEPARATORS = ("\n", "\n\n")  # What clients put between the text blocks that they join.


def keys_for(request: Request, reply: Reply, state: State, parent_id: str | None) -> set[int]:
    """The keys by which a later request would recognise this reply."""
    if state == "error":
        return set()
    keys = {key_of("item", item_id) for item_id in reply.item_ids}
    if reply.response_id and request.head.reply_is_held:
        keys.add(key_of("response", reply.response_id))
    if request.head.conversation_id and state == "complete":
        keys.add(key_of("conversation", request.head.conversation_id))
    for parts in reply.choices:
        keys.update(_keys_for_choice(request, parts, state, parent_id))
    return keys


def _keys_for_choice(request: Request, parts: tuple[Part, ...], state: State, parent_id: str | None) -> Iterator[int]:
    history = request.prefix_keys
    # A reply of several parts comes back as one message or, in Responses, as one message per part.
    whole = _keys_as_reply(*parts)
    apart = [_keys_as_reply(part) for part in parts] if len(parts) > 1 else [whole]
    for message in (whole, *apart):
        yield from message.marks
    if not whole.part_keys and (state != "complete" or history.ends_in_reply):
        return  # Its key would be the request's own, and a retry would become its child.

    # The keys of the request's history with this reply at its end.
    prefixes = {roll(history.key, whole.part_keys), _rolled_over(history.key, apart)}
    for key in _history_keys_with_blocks_joined(request):
        prefixes.add(roll(key, whole.part_keys))
    if history.ends_in_reply:  # The request began the answer, and the client will join the two.
        begun = [part for index in history.last_reply for part in request.history[index].parts]
        joined = _keys_as_reply(*begun, *parts)
        prefixes.add(roll(history.before_last_reply, joined.part_keys))
    if whole.part_keys:
        prefixes.add(key_of("answered", history.key))  # For an echo, which is compared with the reply itself.
    yield from prefixes
    yield from _keys_for_turn(request, whole, parent_id)

    if history.media:
        for prefix in prefixes:
            yield with_media(prefix, history.media)
    if state == "incomplete":  # The client may have kept less of it than was relayed.
        yield key_of("cut", history.key)
    if any(call.id is None for call in calls_in(parts)):  # The client will make up ids of its own.
        yield key_of("unnamed", history.key, *whole.tool_names)


def _keys_for_turn(request: Request, reply: MessageKeys, parent_id: str | None) -> Iterator[int]:
    """The key for a client that later writes the history before this turn in another way, or for the first time."""
    if not reply.part_keys:
        return
    head = request.head
    if head.previous_response_id or head.conversation_id:
        inputs = request.history
    elif parent_id and not reply.marks:  # A reply that has marks is found by those.
        inputs = request.history[request.prefix_keys.last_reply.stop :]
    else:
        return
    part_keys = [key for piece in inputs for key in piece.keys.part_keys]
    part_keys.extend(reply.part_keys)
    if parent_id:
        yield turn_key(parent_id, part_keys)
    elif not head.previous_response_id:  # It opened its conversation, so it is the whole history.
        yield roll(EMPTY_HISTORY_KEY, part_keys)


def _keys_as_reply(*parts: Part) -> MessageKeys:
    return message_keys(Message("assistant", parts))


def _rolled_over(key: int, messages: list[MessageKeys]) -> int:
    for message in messages:
        key = roll(key, message.part_keys)
    return key


def _history_keys_with_blocks_joined(request: Request) -> Iterator[int]:
    """The keys that the history will have, should the client next send its newest text blocks as one string."""
    if request.prefix_keys.ends:
        position, key, _ = request.prefix_keys.ends[-1]
    else:
        position = 0
        key = EMPTY_HISTORY_KEY
    newest = request.history[position:]
    if any(map(_is_input_of_several_texts, newest)):
        for separator in _BLOCK_SEPARATORS:
            yield _rolled_over(key, [_keys_with_texts_joined(piece, separator) for piece in newest])


def _is_input_of_several_texts(piece: Piece) -> bool:
    return piece.keys.role == "user" and sum(isinstance(part, Text) for part in piece.parts) > 1


def _keys_with_texts_joined(piece: Piece, separator: str) -> MessageKeys:
    text = separator.join(part.text for part in piece.parts if isinstance(part, Text))
    other_parts = [part for part in piece.parts if not isinstance(part, Text)]
    return message_keys(Message(piece.keys.role, (Text(text), *other_parts)))
