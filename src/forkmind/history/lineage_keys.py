"""Histories, reduced to what clients do not rewrite, as 61-bit keys.

A history is a flat list of atoms: (role, text), (call, id, name) and (result, id, text). A rolling
hash gives every prefix a key. The keys are stored, so changing how they are made needs a migration.
"""

import hashlib
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from forkmind.wire.jsontext import as_object, as_text
from forkmind.wire.neutral import (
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

_PRIME = (1 << 61) - 1
_BASE = 0x1F3D5B79A2C4E687
_DISTINCTIVE_CHARACTERS = 32
_THOUGHT = re.compile(r"\A\s*<think>.*?</think>", re.DOTALL)  # Reasoning, which some servers put in the text.


def key_of(*fields: str | int | None) -> int:
    data = "\x1f".join(map(str, fields)).encode(errors="surrogatepass")
    return int.from_bytes(hashlib.sha256(data).digest()[:8]) % _PRIME


class MessageKeys(NamedTuple):
    """One message's part in lineage."""

    role: Role
    part_keys: tuple[int, ...] = ()
    marks: tuple[int, ...] = ()  # Keys of a reply's parts that are unlikely to occur by chance.
    media: int = 0
    tool_names: tuple[str, ...] = ()
    instructions: int = 0  # For a system message.


def message_keys(message: Message) -> MessageKeys:
    if message.role == "system":
        text = text_of(message.parts)
        return MessageKeys("system", instructions=key_of("system", text) if text else 0)
    if message.role == "user" and len(message.parts) == 1 and isinstance(only := message.parts[0], Text):
        text = only.text.strip()  # The commonest message, by a shorter way to the same result.
        return MessageKeys("user", (key_of("user", text),) if text else ())
    atoms, marks = [], []
    for part in _with_texts_joined(message.parts):
        if isinstance(part, str) and message.role == "assistant":
            # Clients trim replies, and join their blocks with or without a line break.
            atoms.append(key_of("assistant", "".join(_THOUGHT.sub("", part).split())))
            if len(_THOUGHT.sub("", part).strip()) >= _DISTINCTIVE_CHARACTERS:
                marks.append(key_of("mark", atoms[-1]))
        elif isinstance(part, str):
            atoms.append(key_of(message.role, part.strip()))
        elif isinstance(part, ToolCall):
            atoms.append(key_of("call", part.id, part.name))
            if part.id:
                marks.append(key_of("mark", atoms[-1]))
        elif isinstance(part, ToolResult):
            atoms.append(key_of("result", part.call_id, text_of(part.parts).strip()))
        elif isinstance(part, Reference):
            marks.append(key_of("item", part.item_id))
    if message.role == "assistant":  # A provider's own tool call can be all that a reply holds.
        ids = (as_text(as_object(part.value).get("id")) for part in message.parts if isinstance(part, Opaque))
        marks += [key_of("block", block_id) for block_id in ids if block_id]
    media = sum(key_of(part.url) for part in _media_in(message.parts))
    if media and not atoms:
        atoms.append(key_of(message.role, ""))
    names = tuple(call.name for call in calls_in(message.parts))
    return MessageKeys(message.role, tuple(atoms), tuple(marks), media, names)


def _with_texts_joined(parts: Sequence[Part]) -> Iterator[str | Part]:
    """All of a message's text as one string, ahead of its calls and after its results, as in chat."""
    yield from (part for part in parts if isinstance(part, ToolResult))
    text = "".join(part.text for part in parts if isinstance(part, Text | Refusal))
    if text.strip():
        yield text
    yield from (part for part in parts if isinstance(part, ToolCall | Reference))


def _media_in(parts: Iterable[Part]) -> Iterator[Media]:
    for part in parts:
        if isinstance(part, Media):
            yield part
        elif isinstance(part, ToolResult):
            yield from _media_in(part.parts)


def roll(key: int, atoms: Iterable[int]) -> int:
    for atom in atoms:
        key = (key * _BASE + atom) % _PRIME
    return key


def with_media(key: int, media: int) -> int:
    return (key + media) % _PRIME


class PrefixKeys(NamedTuple):
    """A history's keys, each with its position: the number of messages up to and including it."""

    key: int = 1
    media: int = 0
    instructions: int = 0  # Of the system messages that open the history.
    length: int = 0
    position: int = 0  # Of the last message that has atoms.
    ends: tuple[tuple[int, int, int], ...] = ()  # (position, key, media) wherever a reply could end
    marks: tuple[tuple[int, int], ...] = ()
    last_reply: range = range(0)  # Indexes of the last run of assistant messages.
    before_last_reply: int = 1
    replying: bool = False  # No input has followed that run.
    ends_in_reply: bool = False  # The last atom is the model's.

    def extended(self, traces: Sequence[MessageKeys]) -> "PrefixKeys":
        key, media, instructions, length, position, _, _, last_reply, before_last_reply, replying, ends_in_reply = self
        ends, marks = [], []
        for index, trace in enumerate(traces, length):
            if trace.role == "system":
                instructions += 0 if position else trace.instructions
                continue
            is_reply = trace.role == "assistant"
            if is_reply:
                before_last_reply = before_last_reply if replying else key
                last_reply = range(last_reply.start if replying else index, index + 1)
                marks += [(index + 1, mark) for mark in trace.marks]
            replying = is_reply
            if not trace.part_keys:
                continue
            if position and not (ends_in_reply or is_reply):  # The client may have dropped an empty reply here.
                ends.append((position, key, media))
            key, media, position, ends_in_reply = roll(key, trace.part_keys), media + trace.media, index + 1, is_reply
            if is_reply:
                ends.append((position, key, media))
        length, all_ends, all_marks = length + len(traces), self.ends + tuple(ends), self.marks + tuple(marks)
        return PrefixKeys(
            key,
            media,
            instructions,
            length,
            position,
            all_ends,
            all_marks,
            last_reply,
            before_last_reply,
            replying,
            ends_in_reply,
        )
