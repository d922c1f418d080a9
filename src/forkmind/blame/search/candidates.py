"""Numbers the texts that a search may leave out, and turns sets of those numbers back into spans.

A candidate is one text: all the leaves of the tree that have it. Otherwise each copy would stand in for the others.
Candidates are numbered by where they first appear, so leaving out high numbers keeps a long prefix of the request.
"""

from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass
from typing import Generic, Protocol, Self, TypeVar


class SpanLike(Protocol):
    """A part of a request. Leaving out all its children is the same as leaving it out."""

    @property
    def text(self) -> str: ...

    @property
    def size(self) -> int: ...

    @property
    def children(self) -> Sequence[Self]: ...


S = TypeVar("S", bound=SpanLike)


@dataclass(frozen=True, kw_only=True)
class _NumberedSpan(Generic[S]):
    """A span, with the numbers of all the candidates within it."""

    span: S
    numbers: frozenset[int]
    children: "list[_NumberedSpan[S]]"


class Candidates(Generic[S]):
    """The candidates of one tree. `copies[n]` are the leaves of candidate n, and `sizes[n]` is their whole size."""

    def __init__(self, roots: Sequence[S]) -> None:
        self.copies: list[list[S]] = []
        self._numbers_by_text: dict[str, int] = {}
        self._roots = [self._number(root) for root in roots]
        self.sizes = [sum(leaf.size for leaf in leaves) for leaves in self.copies]

    def __len__(self) -> int:
        return len(self.copies)

    def within(self, spans: Sequence[S]) -> set[int]:
        """Return the candidates that have a copy in one of these spans of the tree."""
        return {self._numbers_by_text[leaf.text.strip()] for leaf in _leaves(spans)}

    def covering(self, numbers: Set[int]) -> list[S]:
        """Return the highest spans that hold these candidates and no others, in the order of the request."""
        return list(_covering(self._roots, numbers))

    def leaf_count(self, numbers: Set[int]) -> int:
        return sum(len(self.copies[number]) for number in numbers)

    def _number(self, span: S) -> _NumberedSpan[S]:
        children = [self._number(child) for child in span.children]
        if children:
            numbers = frozenset(number for child in children for number in child.numbers)
            return _NumberedSpan(span=span, numbers=numbers, children=children)
        number = self._numbers_by_text.setdefault(span.text.strip(), len(self.copies))
        if number == len(self.copies):
            self.copies.append([])
        self.copies[number].append(span)
        return _NumberedSpan(span=span, numbers=frozenset({number}), children=[])


def _leaves(spans: Sequence[S]) -> Iterator[S]:
    for span in spans:
        if span.children:
            yield from _leaves(span.children)
        else:
            yield span


def _covering(siblings: list[_NumberedSpan[S]], numbers: Set[int]) -> Iterator[S]:
    for sibling in siblings:
        if sibling.numbers <= numbers:
            yield sibling.span
        elif not numbers.isdisjoint(sibling.numbers):
            yield from _covering(sibling.children, numbers)
