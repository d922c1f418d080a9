"""The effect that a chain follows back: an earlier answer wrote a certain text."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import regex

from forkmind.history.models import Turn
from forkmind.regression.textchecks import similarity

_MIN_SIMILARITY = 0.6
_SENTENCE_END = regex.compile(r"(?<=[.!?])\s+|(?<=[。！？])|\n")


@dataclass(frozen=True, kw_only=True)
class Writing:
    """An answer writes this text, in its own words or in a tool's arguments. With `loosely`, most of its words do."""

    text: str
    loosely: bool = False
    wanted: None = None

    def in_words(self) -> str:
        return f"writes {self.text!r}"

    async def is_shown_by(self, turn: Turn) -> bool:
        return self._is_in(turn)

    def as_sampled(self, turns: Sequence[Turn]) -> "Writing":
        """Ask for the very words only if the model repeats them, as these answers show."""
        repeats = sum(map(self._is_in, turns))
        return replace(self, loosely=repeats * 3 < len(turns))

    def _is_in(self, turn: Turn) -> bool:
        written = [turn.text, turn.reasoning, turn.refusal, *_strings([call.args for call in turn.tool_calls])]
        if any(_plain(self.text) in _plain(text) for text in written):
            return True
        if not self.loosely:
            return False
        sentences = [sentence for text in written for sentence in _SENTENCE_END.split(text)]
        return any(similarity(self.text, sentence) >= _MIN_SIMILARITY for sentence in sentences)


def _plain(text: str) -> str:
    return " ".join(text.casefold().split())


def _strings(value: Any) -> Iterator[str]:
    """Yield the texts and numbers in a JSON value."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _strings(item)
    else:
        yield str(value)
