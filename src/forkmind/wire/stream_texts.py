"""Rewrites the texts of a stream, which come in fragments that are spread over its events."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any

from forkmind.wire.jsontext import Json

_Address = tuple[str, ...]
_NEVER_FRAGMENTS = ("type", "role", "id", "item_id", "object", "model", "status", "obfuscation", "p")
_WHOLE_OBJECTS = ("response", "item", "part", "logprobs")  # Responses repeats the first three once they are done.
_LONGEST_REPEATED_FRAGMENT = 10


def rewrite_joined_texts(events: Iterable[Json], rewrite: Callable[[str], str], keep: Collection[str] = ()) -> None:
    """Rewrite, in place, each text that came in fragments. One that changes then comes whole, in its first fragment.

    What is in a field that `keep` names stays as it is. So does a text that came in one piece.
    """
    texts: dict[_Address, list[Json]] = defaultdict(list)
    for address, holder in _strings_in(list(events), ()):
        if not any(name in keep for name in address):
            texts[address].append(holder)
    for (*_, name), holders in texts.items():
        fragments = [holder[name] for holder in holders]
        if len(set(fragments)) == 1 and len(fragments[0]) > _LONGEST_REPEATED_FRAGMENT:  # Each event repeats it.
            continue
        text = "".join(fragments)
        rewritten = rewrite(text)
        if rewritten == text or text in fragments:
            continue
        for holder in holders:
            holder[name] = ""
        first = next(holder for holder, fragment in zip(holders, fragments, strict=True) if fragment)
        first[name] = rewritten


def _strings_in(value: Any, address: _Address) -> Iterator[tuple[_Address, Json]]:
    """The object that holds each string, with an address that the fragments of one text share. It ends in the field."""
    if isinstance(value, list):
        for item in value:
            yield from _strings_in(item, address)
    elif isinstance(value, dict):
        indexes = [str(inner) for name, inner in value.items() if name.lower().endswith("index")]
        for name, inner in value.items():
            inner_address = (*address, *indexes, name)
            if isinstance(inner, str):
                if name not in _NEVER_FRAGMENTS:
                    yield inner_address, value
            elif name not in _WHOLE_OBJECTS:
                yield from _strings_in(inner, inner_address)
