"""Turns histories into numeric keys, by which a request's parent is found.

A history is reduced to what clients do not rewrite: a flat list of parts, each (role, text), (call, id, name) or
(result, id, text). Each part has a 61-bit key, and a rolling hash of those gives every prefix of the history a key.

The keys are stored, so changing how they are made needs a migration.
"""

import hashlib
import re
from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct

from forkmind.wire.jsontext import as_object, as_text
from forkmind.wire.neutral import (
    TOOL_SEARCH,
    Media,
    Message,
    Opaque,
    Part,
    Reference,
    Refusal,
    Role,
    Text,
    ToolCall,
    ToolResult,
    calls_in,
    text_of,
)

EMPTY_HISTORY_KEY = 1
DISTINCTIVE_CHARACTERS = 32  # A reply this long is unlikely to occur by chance.

_PRIME = (1 << 61) - 1
_BASE = 0x1F3D5B79A2C4E687
_THOUGHT = re.compile(r"\A\s*<think>.*?</think>", re.DOTALL)  # Reasoning, which some servers put in the text.
_THINK_OPEN = "<think>"
_THINK_CLOSE = "</think>"


def key_of(*fields: str | int | None) -> int:
    """Hash the fields to a 61-bit key."""
    data = "\x1f".join(map(str, fields)).encode(errors="surrogatepass")
    return int.from_bytes(hashlib.sha256(data).digest()[:8]) % _PRIME


def roll(key: int, part_keys: Iterable[int]) -> int:
    """The key of the history that has `key`, once these parts are added to it."""
    for part_key in part_keys:
        key = (key * _BASE + part_key) % _PRIME
    return key


def with_media(key: int, media: int) -> int:
    """A history's key, made to depend on its images and other media too."""
    return (key + media) % _PRIME


def turn_key(parent_id: str, part_keys: Iterable[int]) -> int:
    """The key of one turn, which is some input and the reply to it, under that node."""
    return roll(key_of("turn", parent_id), part_keys)


def without_thoughts(text: str) -> str:
    """The text without any of its `<think>` blocks. The keys of a message leave out only the one that opens it."""
    *closed, rest = text.split(_THINK_CLOSE)
    return "".join(segment.partition(_THINK_OPEN)[0] for segment in closed) + rest


class MessageKeys(Struct, frozen=True, kw_only=True):
    """The keys of one message."""

    role: Role
    part_keys: tuple[int, ...] = ()
    marks: tuple[int, ...] = ()  # Keys of a reply's parts that are unlikely to occur by chance.
    media: int = 0  # The sum of the keys of its images and other media.
    tool_names: tuple[str, ...] = ()  # Of the tools that it calls.
    instructions: int = 0  # The key of a system message's text.


def message_keys(message: Message) -> MessageKeys:
    """Reduce a message to its keys."""
    role = message.role
    if role == "system":
        text = text_of(message.parts)
        return MessageKeys(role=role, instructions=key_of("system", text) if text else 0)
    if role == "user" and len(message.parts) == 1 and isinstance(message.parts[0], Text):
        text = message.parts[0].text.strip()  # The commonest message, by a shorter way to the same result.
        return MessageKeys(role=role, part_keys=(key_of("user", text),) if text else ())

    part_keys, marks = _part_keys_and_marks(message)
    if role == "assistant":
        marks.extend(_opaque_block_marks(message.parts))
    media = sum(key_of(part.url) for part in _media_in(message.parts))
    if media and not part_keys:  # A message of only an image still takes a place in the history.
        part_keys.append(key_of(role, ""))
    return MessageKeys(
        role=role,
        part_keys=tuple(part_keys),
        marks=tuple(marks),
        media=media,
        tool_names=tuple(call.name for call in calls_in(message.parts)),
    )


def _part_keys_and_marks(message: Message) -> tuple[list[int], list[int]]:
    """Key the parts in the chat dialect's order: tool results, then all the text as one string, then tool calls."""
    part_keys = []
    marks = []
    for part in message.parts:
        if isinstance(part, ToolResult):
            part_keys.append(key_of("result", part.call_id, text_of(part.parts).strip()))

    text = "".join(part.text for part in message.parts if isinstance(part, Text | Refusal))
    trimmed = text.strip()
    if trimmed and message.role == "assistant":
        answer = _THOUGHT.sub("", text)
        # Whitespace is left out: clients trim replies, and join their blocks with or without a line break.
        answer_key = key_of("assistant", "".join(answer.split()))
        part_keys.append(answer_key)
        if len(answer.strip()) >= DISTINCTIVE_CHARACTERS:
            marks.append(key_of("mark", answer_key))
    elif trimmed:
        part_keys.append(key_of(message.role, trimmed))

    for part in message.parts:
        if isinstance(part, ToolCall):
            call_key = key_of("call", part.id, part.name)
            part_keys.append(call_key)
            if part.id:
                marks.append(key_of("mark", call_key))
        elif isinstance(part, Reference):
            marks.append(key_of("item", part.item_id))
    return part_keys, marks


def _opaque_block_marks(parts: Iterable[Part]) -> Iterator[int]:
    """Marks for the ids of blocks that we cannot read. A provider's own tool call can be all that a reply holds."""
    for part in parts:
        if isinstance(part, Opaque):
            block_id = as_text(as_object(part.value).get("id"))
            if block_id:
                yield key_of("block", block_id)


def _media_in(parts: Iterable[Part]) -> Iterator[Media]:
    for part in parts:
        if isinstance(part, Media):
            yield part
        elif isinstance(part, ToolResult):
            yield from _media_in(part.parts)


# A position is a number of messages, counted from the start of the history. These two are plain tuples because a
# long history has hundreds of them.
ReplyEnd = tuple[int, int, int]  # (position, key, media) of a prefix at whose end a reply could have ended.
Mark = tuple[int, int]  # (position, mark) of a distinctive part of a reply.


class PrefixKeys(Struct, frozen=True, kw_only=True):
    """The keys of a history, and of each of its prefixes that could be an earlier request plus its reply."""

    key: int = EMPTY_HISTORY_KEY  # Of the whole history.
    media: int = 0  # The sum of its messages' `media`.
    instructions: int = 0  # The sum of the keys of the system messages that open it.
    length: int = 0  # The number of messages.
    position: int = 0  # Of the last message that has part keys.
    ends: tuple[ReplyEnd, ...] = ()
    marks: tuple[Mark, ...] = ()
    last_reply: range = range(0)  # The indexes of the last unbroken series of assistant messages.
    before_last_reply: int = EMPTY_HISTORY_KEY  # The key of the history before that series.
    replying: bool = False  # No input has followed that series.
    ends_in_reply: bool = False  # The last part that has a key is the model's.
    has_tool_search: bool = False

    def extended(self, messages: Sequence[MessageKeys]) -> "PrefixKeys":
        """The keys of this history with those messages added."""
        key = self.key
        media = self.media
        instructions = self.instructions
        position = self.position
        last_reply = self.last_reply
        before_last_reply = self.before_last_reply
        replying = self.replying
        ends_in_reply = self.ends_in_reply
        has_tool_search = self.has_tool_search
        new_ends: list[ReplyEnd] = []
        new_marks: list[Mark] = []

        for index, message in enumerate(messages, self.length):
            if message.role == "system":
                if position == 0:
                    instructions += message.instructions
                continue

            is_reply = message.role == "assistant"
            if is_reply:
                if replying:
                    last_reply = range(last_reply.start, index + 1)
                else:
                    last_reply = range(index, index + 1)
                    before_last_reply = key
                if TOOL_SEARCH in message.tool_names:
                    has_tool_search = True
                for mark in message.marks:
                    new_marks.append((index + 1, mark))
            replying = is_reply
            if not message.part_keys:
                continue

            input_follows_input = position > 0 and not ends_in_reply and not is_reply
            if input_follows_input:  # The client may have dropped an empty reply between the two.
                new_ends.append((position, key, media))
            key = roll(key, message.part_keys)
            media += message.media
            position = index + 1
            ends_in_reply = is_reply
            if is_reply:
                new_ends.append((position, key, media))

        return PrefixKeys(
            key=key,
            media=media,
            instructions=instructions,
            length=self.length + len(messages),
            position=position,
            ends=self.ends + tuple(new_ends),
            marks=self.marks + tuple(new_marks),
            last_reply=last_reply,
            before_last_reply=before_last_reply,
            replying=replying,
            ends_in_reply=ends_in_reply,
            has_tool_search=has_tool_search,
        )
