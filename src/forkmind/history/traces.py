"""Histories, reduced to what clients do not rewrite, as 61-bit keys.

A history is a flat list of atoms: (role, text), (call, id, name) and (result, id, text). A rolling
hash gives every prefix a key. The keys are stored, so changing how they are made needs a migration.
"""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from forkmind.wire.neutral import (
    Media,
    Message,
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


def key_of(*fields: str | int | None) -> int:
    data = "\x1f".join(map(str, fields)).encode(errors="surrogatepass")
    return int.from_bytes(hashlib.sha256(data).digest()[:8]) % _PRIME


class Trace(NamedTuple):
    """One message's part in lineage."""

    role: Role
    atoms: tuple[int, ...] = ()
    marks: tuple[int, ...] = ()  # Keys of a reply's parts that are unlikely to occur by chance.
    media: int = 0
    tool_names: tuple[str, ...] = ()
    instructions: int = 0  # For a system message.


def trace_of(message: Message) -> Trace:
    if message.role == "system":
        text = text_of(message.parts)
        return Trace("system", instructions=key_of("system", text) if text else 0)
    atoms, marks = [], []
    for part in _with_texts_joined(message.parts):
        if isinstance(part, str) and message.role == "assistant":
            # Clients trim replies, and join their blocks with or without a line break.
            atoms.append(key_of("assistant", "".join(part.split())))
            if len(part.strip()) >= _DISTINCTIVE_CHARACTERS:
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
    media = sum(key_of(part.url) for part in _media_in(message.parts))
    if media and not atoms:
        atoms.append(key_of(message.role, ""))
    names = tuple(call.name for call in calls_in(message.parts))
    return Trace(message.role, tuple(atoms), tuple(marks), media, names)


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


class Trail:
    """A request's keys, each with its position: the number of messages up to and including it."""

    def __init__(self, traces: Sequence[Trace], seed: int, instructions: int) -> None:
        self.ends: list[tuple[int, int, int]] = []  # (position, key, media) where a reply could end
        self.marks: list[tuple[int, int]] = []
        self.last_reply: range = range(0)  # Indexes of the last run of assistant messages.
        self.before_last_reply = seed
        self.ends_in_reply = False
        key, media, position, replying = seed, 0, 0, False
        for index, (role, atoms, marks, own_media, _, own_instructions) in enumerate(traces):
            if role == "system":
                instructions += 0 if position else own_instructions
                continue
            is_reply = role == "assistant"
            if is_reply:
                if not replying:
                    self.before_last_reply = key
                self.last_reply = range(self.last_reply.start if replying else index, index + 1)
                for mark in marks:
                    self.marks.append((index + 1, mark))
            replying = is_reply
            if not atoms:
                continue
            # Two inputs in a row may have had an empty reply between them, which the client dropped.
            if position and (self.ends_in_reply or not is_reply):
                self.ends.append((position, key, media))
            key, media, position, self.ends_in_reply = (roll(key, atoms), media + own_media, index + 1, is_reply)
        if self.ends_in_reply:
            self.ends.append((position, key, media))
        self.key, self.media, self.instructions = key, media, instructions
