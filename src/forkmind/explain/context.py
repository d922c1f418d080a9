"""What requests hold, in no dialect, with all that they share held once.

An agent sends its history again on every call, so a list of pieces for each step would take quadratic space. A request
is instead a `Group` of pieces and other groups, which are shared as the store shares them.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from forkmind.explain.models import PieceKind
from forkmind.wire.neutral import ToolCall


@dataclass(kw_only=True, eq=False, slots=True)
class Carried:
    """Sums over the steps that carried a piece. Only those that the model read are in the tokens and the cost."""

    times: int = 0
    tokens: float = 0
    cached_tokens: float = 0
    cost: float | None = None
    last_step: int = 0


@dataclass(kw_only=True, eq=False, slots=True, repr=False)
class ContextPiece:
    """A tool's definition, or one part of a message. Equal pieces of a run are one object."""

    kind: PieceKind
    text: str
    size: int  # Its tokens, estimated from its length. A step's `scale` brings that to the provider's count.
    first_step: int
    tool: str | None = None  # The tool that it defines, calls or is the result of.
    call: ToolCall | None = None  # The call that it is, or that it answers.
    answers: "ContextPiece | None" = None  # For a result, the last piece of the reply before it.
    unanswered: tuple[ToolCall, ...] = ()  # The calls that results without ids would answer next, in order.
    is_error: bool = False
    images: int = 0
    carried: Carried


class Group:
    """Neighbouring pieces and groups. It never changes."""

    __slots__ = ("asks_for_cache", "count", "height", "last", "members", "size", "sizes")

    def __init__(self, members: Sequence["ContextPiece | Group"], *, asks_for_cache: bool = False) -> None:
        self.members = members
        self.asks_for_cache = asks_for_cache
        self.count = 0  # Of pieces.
        self.height = 1  # More than that of any group in it.
        self.sizes: Counter[PieceKind] = Counter()
        self.last: ContextPiece | None = None
        for member in members:
            if isinstance(member, ContextPiece):
                self.count += 1
                self.sizes[member.kind] += member.size
                self.last = member
            else:
                self.count += member.count
                self.height = max(self.height, member.height + 1)
                self.sizes.update(member.sizes)
                self.last = member.last or self.last
                self.asks_for_cache |= member.asks_for_cache
        self.size: int = self.sizes.total()

    def pieces(self, skip: int = 0) -> Iterator[ContextPiece]:
        """Its pieces in order, after the first `skip`. To list them all at every step takes quadratic time."""
        stack = list(reversed(self.members))
        while stack:
            member = stack.pop()
            if _count_of(member) <= skip:
                skip -= _count_of(member)
            elif isinstance(member, ContextPiece):
                yield member
            else:
                stack += reversed(member.members)

    def pieces_from_end(self) -> Iterator[ContextPiece]:
        stack = list(self.members)
        while stack:
            member = stack.pop()
            if isinstance(member, ContextPiece):
                yield member
            else:
                stack += member.members


class Difference(NamedTuple):
    """Where two groups first differ. `old` is None if the new group only adds, and `new` if it ends there."""

    shared_count: int
    shared_size: int
    old: ContextPiece | None
    new: ContextPiece | None


def first_difference(old: Group, new: Group) -> Difference:
    """Compare two groups from the start. Groups that both have are passed without being opened."""
    olds: list[ContextPiece | Group] = [old]
    news: list[ContextPiece | Group] = [new]
    shared_count = shared_size = 0
    while olds and news:
        if olds[-1] is news[-1]:
            shared_count += _count_of(olds[-1])
            shared_size += olds.pop().size
            news.pop()
            continue
        with_group = [stack for stack in (olds, news) if isinstance(stack[-1], Group)]
        if not with_group:
            break
        stack = max(with_group, key=lambda stack: _count_of(stack[-1]))
        opened = stack.pop()
        assert isinstance(opened, Group)
        stack += reversed(opened.members)
    return Difference(
        shared_count=shared_count,
        shared_size=shared_size,
        old=next(old.pieces(skip=shared_count), None),
        new=next(new.pieces(skip=shared_count), None),
    )


def _count_of(member: ContextPiece | Group) -> int:
    return 1 if isinstance(member, ContextPiece) else member.count
