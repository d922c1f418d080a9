"""Reads a request for offloading: its size, its tool results, and the bulky items in them."""

import hashlib
from collections import Counter
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from forkmind.capsules.models import tokens_in
from forkmind.offload.handles import is_restoring
from forkmind.wire.dialect import Dialect
from forkmind.wire.editing import without_cache_markers
from forkmind.wire.jsontext import Json, dumps
from forkmind.wire.neutral import Message, ToolCall, ToolResult
from forkmind.wire.pairing import CallPairing, result_index
from forkmind.wire.slots import Slot
from forkmind.wire.stand_ins import value_at

NEWEST_RESULTS = 10  # These are never touched.
BULKY_TOKENS = 250  # A handle with its preview takes about 100.
MEDIA_TOKENS = 1500  # Providers count an image by its pixels, and not by its bytes. A screenshot is about this.


@dataclass(frozen=True, kw_only=True)
class Result:
    """One tool result in a history."""

    key: str  # The same in every request that carries it, and unique within each.
    index: int  # Of its item in the history.
    part: ToolResult
    call: ToolCall

    @property
    def is_restored(self) -> bool:
        """Whether the agent fetched it from a capsule."""
        return is_restoring(self.call)


@dataclass(frozen=True, kw_only=True)
class Item:
    """A bulky text, image or file that a tool gave."""

    key: str  # As for a result.
    index: int
    slot: Slot
    value: Any
    tokens: int
    result: Result


@dataclass(frozen=True, kw_only=True)
class Context:
    """A request, as offloading sees it."""

    dialect: Dialect
    request: Json
    tokens: int
    opening: str  # A digest of the first user message, which tells conversations apart.
    results: list[Result]
    items: list[Item]  # Those of the newest results are not among them.

    @property
    def history(self) -> list[Any]:
        return self.dialect.history(self.request)


def digest(*values: Any) -> str:
    return hashlib.sha256(dumps(values)).hexdigest()[:24]


def estimate_tokens(dialect: Dialect, request: Json) -> int:
    """A request's size, at four bytes a token and a flat count for each image or file."""
    size_bytes = len(dumps(request))
    media_count = 0
    for entry in dialect.history(request):
        for slot in _slots_of(dialect, entry):
            if _holds_media(entry, slot):
                size_bytes -= len(dumps(value_at(entry, slot.path)))
                media_count += 1
    return tokens_in(size_bytes) + media_count * MEDIA_TOKENS


def read_context(dialect: Dialect, request: Json) -> Context:
    """Find what could be offloaded from a request."""
    history = dialect.history(request)
    messages = [dialect.reader.message(entry) for entry in history]
    results = _results_in(messages)
    old_keys = {result.key for result in results[:-NEWEST_RESULTS]}
    items = [item for item in _bulky_items(dialect, history, messages, results) if item.result.key in old_keys]
    return Context(
        dialect=dialect,
        request=request,
        tokens=estimate_tokens(dialect, request),
        opening=digest(next((message for message in messages if message.role == "user"), None)),
        results=results,
        items=_sparing_required_word(dialect, request, items),
    )


class _Keys:
    """Makes keys from content. Some servers give every call the same id, so repeats are numbered."""

    def __init__(self) -> None:
        self._seen: Counter[str] = Counter()

    def next(self, *content: Any) -> str:
        content_digest = digest(*content)
        self._seen[content_digest] += 1
        return digest(content_digest, self._seen[content_digest])


def _slots_of(dialect: Dialect, entry: Any) -> list[Slot]:
    return list(dialect.slot_finder.in_item(entry)) if dialect.slot_finder else []


def _holds_media(entry: Any, slot: Slot) -> bool:
    """Whether a slot has an image or a file. The blank that stands in for a screenshot is too small to count."""
    return slot.stand_in is not None and value_at(entry, slot.path) != slot.stand_in


def _results_in(messages: list[Message]) -> list[Result]:
    keys = _Keys()
    pairing = CallPairing()
    results = []
    for index, message in enumerate(messages):
        for part, call in pairing.read(message.parts):
            results.append(Result(key=keys.next(part.call_id, call.name, call.args), index=index, part=part, call=call))
    return results


def _bulky_items(dialect: Dialect, history: list[Any], messages: list[Message], results: list[Result]) -> list[Item]:
    keys = _Keys()
    results_by_index = {index: list(group) for index, group in groupby(results, key=lambda result: result.index)}
    items = []
    for index, entry in enumerate(history):
        own_results = results_by_index.get(index, [])
        for slot in _slots_of(dialect, entry):
            result = None
            if slot.kind == "result":
                place = result_index(slot, [own.part for own in own_results])
                result = None if place is None else own_results[place]
            elif slot.stand_in is not None and messages[index].role == "user":
                # Where a result cannot hold a screenshot, clients send it as the user, right after the result.
                nearest_results = own_results or results_by_index.get(index - 1)
                result = nearest_results[-1] if nearest_results else None
            if result is None:
                continue
            value = without_cache_markers(value_at(entry, slot.path))
            tokens = MEDIA_TOKENS if _holds_media(entry, slot) else tokens_in(len(dumps(value)))
            if tokens >= BULKY_TOKENS:
                key = keys.next(result.call.id, value)
                items.append(Item(key=key, index=index, slot=slot, value=value, tokens=tokens, result=result))
    return items


def _sparing_required_word(dialect: Dialect, request: Json, items: list[Item]) -> list[Item]:
    """Leave out the first item with a word that the provider demands, unless an earlier message has the word."""
    word = dialect.slot_finder.required_word(request) if dialect.slot_finder else None
    if not word:
        return items
    for index, entry in enumerate(dialect.history(request)):
        for slot in _slots_of(dialect, entry):
            if slot.kind in ("system", "message", "result") and word in slot.text.lower():
                return [item for item in items if (item.index, item.slot.path) != (index, slot.path)]
    return items
