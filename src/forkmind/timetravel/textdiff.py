"""Word-level differences, in any script. Sentences are aligned first, which keeps long texts fast."""

import re
from collections.abc import Hashable, Iterator, Sequence
from typing import Literal, NamedTuple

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
    """A piece of text that is on both sides, or on only one."""

    op: Op
    text: str


class _Stretch(NamedTuple):
    """Neighbouring pieces of the two texts that are all equal, or all changed."""

    equal: bool
    old_pieces: list[str]
    new_pieces: list[str]


def aligned(old: Sequence[Hashable], new: Sequence[Hashable]) -> Iterator[tuple[bool, slice, slice]]:
    """Cut two sequences into stretches: whether each is equal, where it is in `old`, and where in `new`."""
    numbers: dict[Hashable, int] = {}
    old_numbers = [numbers.setdefault(item, len(numbers)) for item in old]
    new_numbers = [numbers.setdefault(item, len(numbers)) for item in new]
    old_at = 0
    new_at = 0
    for block in Levenshtein.editops(old_numbers, new_numbers, score_hint=64).as_matching_blocks():
        if block.a > old_at or block.b > new_at:
            yield False, slice(old_at, block.a), slice(new_at, block.b)
        old_at = block.a + block.size
        new_at = block.b + block.size
        if block.size:
            yield True, slice(block.a, old_at), slice(block.b, new_at)


def _paired_pieces(old: str, new: str, splitters: Sequence[re.Pattern[str]]) -> Iterator[tuple[str, str]]:
    """Both texts, in pieces that correspond. The first splitter cuts them, and the next cuts what differs."""
    if not splitters or old == new:
        yield old, new
        return
    old_units = splitters[0].findall(old)
    new_units = splitters[0].findall(new)
    if not old_units or not new_units or len(old_units) * len(new_units) > _MAX_COMPARISONS:
        yield old, new
        return
    for equal, in_old, in_new in aligned(old_units, new_units):
        old_piece = "".join(old_units[in_old])
        new_piece = "".join(new_units[in_new])
        if equal:
            yield old_piece, new_piece
        else:
            yield from _paired_pieces(old_piece, new_piece, splitters[1:])


def _stretches(old: str, new: str) -> list[_Stretch]:
    """Equal and changed stretches, in turn. Two changes with only a space between them are one."""
    stretches: list[_Stretch] = []
    for old_piece, new_piece in _paired_pieces(old, new, (_SENTENCE, _WORD)):
        equal = old_piece == new_piece
        follows_lone_space = len(stretches) > 1 and stretches[-1].equal and stretches[-1].old_pieces == [" "]
        if follows_lone_space and not equal:
            stretches.pop()
            old_piece = f" {old_piece}"
            new_piece = f" {new_piece}"
        if not stretches or stretches[-1].equal != equal:
            stretches.append(_Stretch(equal, [], []))
        stretches[-1].old_pieces.append(old_piece)
        stretches[-1].new_pieces.append(new_piece)
    return stretches


def diff_text(old: str, new: str) -> list[Span]:
    """The differences, as spans. Those that are not `added` join to `old`, and those not `removed` to `new`."""
    spans = []
    for stretch in _stretches(old, new):
        old_text = "".join(stretch.old_pieces)
        if stretch.equal:
            spans.append(Span("same", old_text))
        else:
            spans.append(Span("removed", old_text))
            spans.append(Span("added", "".join(stretch.new_pieces)))
    return [span for span in spans if span.text]
