"""Numbers the leaves that a search may leave out, and turns sets of those numbers back into spans.

Leaves are numbered in the order of the request, so leaving out high numbers keeps a long prefix of it.
"""

from collections.abc import Iterator, Sequence
from typing import Generic, Protocol, Self, TypeVar


class SpanLike(Protocol):
    """A hashable part of a request. Leaving out all its children is the same as leaving it out."""

    @property
    def size(self) -> int: ...

    @property
    def children(self) -> Sequence[Self]: ...


S = TypeVar("S", bound=SpanLike)


class Candidates(Generic[S]):
    """The leaves of one tree. Candidate n is `leaves[n]`."""

    def __init__(self, roots: Sequence[S]) -> None:
        self.leaves: list[S] = []
        self._roots = roots
        self._numbers: dict[S, range] = {}
        for root in roots:
            self._number(root)
        self.sizes = [leaf.size for leaf in self.leaves]

    def __len__(self) -> int:
        return len(self.leaves)

    def within(self, spans: Sequence[S]) -> set[int]:
        return {number for span in spans for number in self._numbers[span]}

    def covering(self, numbers: frozenset[int]) -> list[S]:
        """Return the highest spans that hold these candidates and no others, in the order of the request."""
        return list(self._covering(self._roots, numbers))

    def _covering(self, siblings: Sequence[S], numbers: frozenset[int]) -> Iterator[S]:
        for span in siblings:
            if numbers.issuperset(self._numbers[span]):
                yield span
            elif not numbers.isdisjoint(self._numbers[span]):
                yield from self._covering(span.children, numbers)

    def _number(self, span: S) -> None:
        first = len(self.leaves)
        for child in span.children:
            self._number(child)
        if not span.children:
            self.leaves.append(span)
        self._numbers[span] = range(first, len(self.leaves))
