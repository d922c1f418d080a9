"""Recognises a capsule's text where it is quoted: a whole message, or a line or a sentence of one."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from forkmind.capsules.content import Content
from forkmind.store.search.folding import fold
from forkmind.wire.dialects import dialect_named
from forkmind.wire.jsontext import loads_or_text
from forkmind.wire.neutral import Media, Opaque, Part, Reference, ToolCall, ToolResult
from forkmind.wire.transcripts import dialect_of

_MIN_TEXT_CHARACTERS = 8  # A shorter text, such as "ok", counts only where it stands alone.
_MIN_SENTENCE_CHARACTERS = 16
_SENTENCE_END = re.compile(r"\n|(?<=[.!?])\s|(?<=。)")
_WORD = re.compile(r"\w+")


class Quotes:
    """The texts of one capsule. What they are found in gets marks: bit N of a number stands for item N.

    `telling` has the marks of the items that set this conversation apart. A system prompt or an "ok" does not.
    """

    def __init__(self, content: Content) -> None:
        self.telling = 0
        self._short: defaultdict[str, int] = defaultdict(int)
        self._long: defaultdict[str, int] = defaultdict(int)
        dialect = dialect_named(content.dialect) if content.dialect else dialect_of(content.items)
        for number, item in enumerate(content.items):
            message = dialect.reader.message(item)
            texts = [text for part in message.parts for text in _texts_of(part)]
            for text in texts or _strings_in({**item, "role": None, "type": None}):
                self._add(text, mark=1 << number, is_system=message.role == "system")
        if not self.telling:
            self.telling = (1 << len(content.items)) - 1
        self._by_word = _by_rarest_word(self._long)

    def _add(self, text: str, mark: int, is_system: bool) -> None:
        whole = _plain(text)
        if len(whole) < _MIN_TEXT_CHARACTERS or not _WORD.search(whole):
            if whole:
                self._short[whole] |= mark
            return
        if not is_system:
            self.telling |= mark
        sentences = [_plain(sentence) for sentence in _SENTENCE_END.split(text)]
        long_sentences = [sentence for sentence in sentences if len(sentence) >= _MIN_SENTENCE_CHARACTERS]
        for quote in (whole, *long_sentences):
            self._long[quote] |= mark

    def marks_in(self, value: Any) -> int:
        """Return the marks of the items that are quoted anywhere in a JSON value."""
        marks = 0
        for text in map(_plain, _strings_in(value)):
            marks |= self._short.get(text, 0)
            for word in set(_WORD.findall(text)):
                for quote in self._by_word.get(word, ()):
                    mark = self._long[quote]
                    if mark & ~marks and quote in text:
                        marks |= mark
        return marks

    def marks_in_bytes(self, data: bytes) -> int:
        """The same for JSON, JSON lines or plain text."""
        value = loads_or_text(data)
        if not isinstance(value, str):
            return self.marks_in(value)
        json_lines = [line for line in value.split("\n") if line.startswith("{")]
        return self.marks_in([value, *json_lines])


def _by_rarest_word(quotes: Iterable[str]) -> dict[str, list[str]]:
    """File each quote under one of its words, so that it is looked for only in texts that have that word."""
    words_by_quote = {quote: set(_WORD.findall(quote)) for quote in quotes}
    counts = Counter(word for words in words_by_quote.values() for word in words)
    by_word = defaultdict(list)
    for quote, words in words_by_quote.items():
        if words:
            rarest = min(words, key=lambda word: (counts[word], -len(word), word))
            by_word[rarest].append(quote)
    return by_word


def _plain(text: str) -> str:
    """Return a text without what a copy of it may change: case, and the kind and amount of white space."""
    return " ".join(fold(text).split())


def _texts_of(part: Part) -> Iterator[str]:
    """Yield what a part says. Ids and the names of tools and types are left out."""
    match part:
        case ToolCall(_, _, args):
            yield from _strings_in(args)
        case ToolResult(_, parts):
            for inner in parts:
                yield from _texts_of(inner)
        case Media(_, url):
            yield url
        case Opaque(wire_type, value):
            yield from (text for text in _strings_in(value) if text != wire_type)
        case Reference():
            pass
        case _:
            yield part.text


def _strings_in(value: Any) -> Iterator[str]:
    """Yield every string in a JSON value. One that is itself JSON, as tool arguments are, is also opened."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        for element in value:
            yield from _strings_in(element)
    elif isinstance(value, str):
        yield value
        if value.startswith(("{", "[")):
            decoded = loads_or_text(value.encode(errors="replace"))
            if not isinstance(decoded, str):
                yield from _strings_in(decoded)
