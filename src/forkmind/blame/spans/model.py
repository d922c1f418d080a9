"""A span of a request, and the two ways to say where it lies."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from forkmind.history.models import Model
from forkmind.wire.slots import SlotKind


class Place(Model, frozen=True, kw_only=True):
    """Where a span lies, for people. `message` is the number that edits use, 0 being a system field."""

    kind: SlotKind
    message: int | None = None
    role: str | None = None
    tool: str | None = None
    call_id: str | None = None
    field: str = ""  # A path within JSON, or the parameter that a description is of.

    def __str__(self) -> str:
        tool = self.tool or "a tool"
        words = {
            "system": "system prompt" if self.message in (0, 1) else f"system prompt in message {self.message}",
            "description": f"tool description of {tool}",
            "message": f"{self.role} message {self.message}",
            "reasoning": f"reasoning in message {self.message}",
            "arguments": f"arguments of {tool} in message {self.message}",
            "result": f"result of {tool} in message {self.message}",
        }[self.kind]
        return f"{words}, at {self.field}" if self.field else words


class Mark(Model, frozen=True, kw_only=True):
    """Where a span lies in a node's inspection: in a block of a message, or else in the tool of that name.

    `text` is written as the block shows it, and `occurrence` counts from 0 how often it comes earlier there.
    """

    message: int | None
    block: int | None
    tool: str | None
    text: str
    occurrence: int


@dataclass(eq=False, kw_only=True, slots=True)
class Span:
    """A part of a request that can be left out. Leaving out a parent is leaving out its leaves.

    A sentence that occurs several times is one leaf, at its first place. Its `copies` are left out along with it.
    """

    key: str  # The same whenever this request is cut.
    text: str
    place: Place
    size: int  # Characters that go when it is left out.
    children: tuple["Span", ...] = field(default=(), repr=False)
    copies: tuple["Span", ...] = field(default=(), repr=False)

    def leaves(self) -> Iterator["Span"]:
        if not self.children:
            yield self
        for child in self.children:
            yield from child.leaves()
