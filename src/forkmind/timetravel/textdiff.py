"""Word-level differences, in any script. Sentences are aligned first, which keeps long texts fast."""

import re
from collections.abc import Hashable, Iterator, Sequence
from typing import Literal

from rapidfuzz.distance import Levenshtein

from forkmind.history.models import Model

Op = Literal["same", "removed", "added"]

# Thai, Lao, Tibetan, Myanmar, Khmer, Japanese and Chinese put no space between words.
_UNSPACED = "\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
_MARKS = "\u0300-\u036f\u0590-\u05c7\u064b-\u065f\u0900-\u0963\u0966-\u0dff"  # `\w` leaves out combining marks.
_WORD = re.compile(rf"(?:[^\W{_UNSPACED}]|[{_MARKS}])+|\s+|.", re.DOTALL)
_SENTENCE = re.compile(r"[^\n.!?。！？]*[\n.!?。！？]+|[^\n.!?。！？]+")
_MAX_COMPARISONS = 10_000_000_000  # About a second. A larger stretch shows as replaced whole.


class Span(Model, frozen=True):
    op: Op
    text: str


def aligned(old: Sequence[Hashable], new: Sequence[Hashable]) -> Iterator[tuple[bool, slice, slice]]:
    """Alternating stretches that are equal and that are not."""
    numbers: dict[Hashable, int] = {}
    left, right = ([numbers.setdefault(item, len(numbers)) for item in side] for side in (old, new))
    i = j = 0
    for block in Levenshtein.editops(left, right, score_hint=64).as_matching_blocks():
        if block.a > i or block.b > j:
            yield False, slice(i, block.a), slice(j, block.b)
        i, j = block.a + block.size, block.b + block.size
        if block.size:
            yield True, slice(block.a, i), slice(block.b, j)


def _stretches(old: str, new: str, splitters: Sequence[re.Pattern[str]]) -> Iterator[tuple[str, str]]:
    left, right = (splitters[0].findall(side) if splitters else [] for side in (old, new))
    if not left or not right or len(left) * len(right) > _MAX_COMPARISONS:
        yield old, new
        return
    for equal, here, there in aligned(left, right):
        pair = "".join(left[here]), "".join(right[there])
        yield from [pair] if equal else _stretches(*pair, splitters[1:])


def diff_text(old: str, new: str) -> list[Span]:
    """The spans but for `added` join to `old`, and those but for `removed` to `new`."""
    runs: list[tuple[bool, list[str], list[str]]] = []
    for left, right in [(old, new)] if old == new else _stretches(old, new, (_SENTENCE, _WORD)):
        equal = left == right
        if not equal and len(runs) > 1 and runs[-1][0] and runs[-1][1] == [" "]:  # One change, not two.
            runs.pop()
            left, right = f" {left}", f" {right}"
        if not runs or runs[-1][0] != equal:
            runs.append((equal, [], []))
        runs[-1][1].append(left)
        runs[-1][2].append(right)
    spans = []
    for equal, lefts, rights in runs:
        before, after = "".join(lefts), "".join(rights)
        spans += [Span("same", before)] if equal else [Span("removed", before), Span("added", after)]
    return [span for span in spans if span.text]
