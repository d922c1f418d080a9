"""Recognises a reply that a client has sent back in a form of its own.

Clients put words around a reply, write its tool calls out as text, or rename the calls. Such an echo has other keys
than the reply, so it is compared with the few replies that were given to the history before it.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from forkmind.history.lineage_keys import DISTINCTIVE_CHARACTERS, key_of, message_keys, without_thoughts
from forkmind.history.requests import Request
from forkmind.wire.jsontext import as_object, as_text, dumps, loads
from forkmind.wire.neutral import Message, Part, Reply, Text, ToolCall, calls_in

_DISTINCTIVE_ID_CHARACTERS = 16  # Shorter ids are counters and placeholders, such as `msg_1`.
_LINE_OR_TAG_EDGE = re.compile(r"\n|(?=<)|(?<=>)")
_WORD = re.compile(r"\w+")
_LATIN_WORD = re.compile(r"[A-Za-z0-9]+")  # Some scripts put no space between words.


class Fit(NamedTuple):
    """How well a reply accounts for an echo. The greater one is the better."""

    calls: int  # How many of its tool calls the echo holds.
    characters: int  # How much of its text the echo holds.
    arguments: float  # The share of the words in its calls' arguments that the echo holds.


class Echo:
    """The last reply in a request's history, as the client wrote it."""

    def __init__(self, request: Request) -> None:
        pieces = [request.history[index] for index in request.prefix_keys.last_reply]
        pieces = [piece for piece in pieces if piece.keys.role == "assistant"]
        parts = [part for piece in pieces for part in piece.parts]
        separator = "" if request.dialect.echoes_fragments else "\n"
        self._text = without_thoughts(separator.join(part.text for part in parts if isinstance(part, Text)))
        self._calls = calls_in(parts)
        item_ids = [as_text(as_object(loads(piece.data)).get("id")) for piece in pieces]
        self._item_ids = [item_id for item_id in item_ids if item_id]

    def marks(self) -> Iterator[int]:
        """Keys that a reply may have, though the echo's own marks lack them. The surest comes last."""
        yield from message_keys(Message("assistant", (Text(self._text),))).marks
        call_ids = [call.id for call in self._calls if call.id]  # Some clients use the item's id as the call's.
        for item_id in (*call_ids, *self._item_ids):
            if len(item_id) >= _DISTINCTIVE_ID_CHARACTERS:
                yield key_of("item", item_id)

    def fit(self, reply: Reply, *, same_setup: bool) -> Fit | None:
        """How well the reply fits, or None if this is not its echo. It must have answered the history before this."""
        fits = [self._fit_of_choice(parts, reply, same_setup) for parts in reply.choices]
        return max((fit for fit in fits if fit), default=None)

    def _fit_of_choice(self, parts: tuple[Part, ...], reply: Reply, same_setup: bool) -> Fit | None:
        calls = calls_in(parts)
        holds_calls = bool(calls) and self._holds_calls(calls, reply)
        if calls and self._calls and not holds_calls:  # Another reply, whatever its words are.
            return None
        text = without_thoughts("".join(part.text for part in parts if isinstance(part, Text))).strip()
        characters = len(text) if self._holds_text(text, same_setup) else 0
        if holds_calls:
            return Fit(len(calls), characters, self._share_of_arguments(calls))
        return Fit(0, characters, 0.0) if characters else None

    def _holds_text(self, text: str, same_setup: bool) -> bool:
        """A short text counts only on lines of its own or between tags, so that "No" is not found in "No doubt"."""
        squeezed = "".join(text.split())
        if len(text) >= DISTINCTIVE_CHARACTERS:
            # The first and the last word must be whole, so that "pay 10" is not found in "pay 1000".
            words = _LATIN_WORD.findall(text)
            has_whole_ends = {*words[:1], *words[-1:]}.issubset(_LATIN_WORD.findall(self._text))
            return has_whole_ends and squeezed in "".join(self._text.split())
        if not text or not same_setup:
            return False
        return _with_edges(text) in _with_edges(self._text)

    def _holds_calls(self, calls: list[ToolCall], reply: Reply) -> bool:
        if not self._calls:
            return all(_mentions(self._text, call.id) and _mentions(self._text, call.name) for call in calls)
        if [call.name for call in calls] != [call.name for call in self._calls]:
            return False
        for call, echoed in zip(calls, self._calls, strict=True):
            keeps_call_id = _mentions(echoed.id or "", call.id)
            keeps_item_id = not {echoed.id, *self._item_ids}.isdisjoint(reply.item_ids)
            if call.args != echoed.args or not (keeps_call_id or keeps_item_id):
                return False
        return True

    def _share_of_arguments(self, calls: list[ToolCall]) -> float:
        """Tells replies apart when a server numbers its calls, so that all of them have the same ids."""
        words = set(_WORD.findall(dumps([call.args for call in calls]).decode()))
        if self._calls or not words:
            return 1.0
        return len(words.intersection(_WORD.findall(self._text))) / len(words)


def _mentions(text: str, name: str | None) -> bool:
    """Whether the text holds that id or name, and not merely a longer one."""
    if not name:
        return False
    return re.search(rf"(?<![^\W_]){re.escape(name)}(?![^\W_])", text) is not None


def _with_edges(text: str) -> str:
    """The text's lines and tags, trimmed, each with a line break before and after it."""
    segments = [segment.strip() for segment in _LINE_OR_TAG_EDGE.split(text)]
    return "\n".join(["", *filter(None, segments), ""])
