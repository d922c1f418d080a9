"""What a tool is: a struct of its arguments, whose docstring the model reads."""

from dataclasses import dataclass, field
from functools import partial
from typing import Annotated, Any, ClassVar, Literal

from msgspec import Meta

from forkmind.history.models import Strict
from forkmind.mcp.truncate import fitting_page
from forkmind.settings import Settings
from forkmind.store.database import Database
from forkmind.wire.jsontext import Json

_PAGE = 50

# `spends` calls a model, and so reaches outside and may cost money.
Effect = Literal["reads", "adds", "spends", "destroys"]

Ref = Annotated[str, Meta(description="A node's id or its start, a tag, or HEAD, with an optional ~N for an ancestor.")]
Cursor = Annotated[str | None, Meta(description="The previous result's nextCursor.")]


@dataclass
class ToolContext:
    settings: Settings
    database: Database
    cap: int  # Characters in a result.
    heads: dict[str, str | None] = field(default_factory=dict)  # By space: main's head, as this client last saw it.


class McpTool(Strict, frozen=True, kw_only=True):
    name: ClassVar[str]
    effect: ClassVar[Effect] = "reads"
    recalls: ClassVar[bool] = True  # Its result can hold recorded text.

    def call(self, kit: ToolContext) -> Any:
        raise NotImplementedError


class ListTool(McpTool, frozen=True, kw_only=True):
    """Gives a page that fits, and a cursor for the next."""

    cursor: Cursor = None

    def read(self, kit: ToolContext, limit: int) -> Json:
        raise NotImplementedError

    def call(self, kit: ToolContext) -> Any:
        return fitting_page(partial(self.read, kit), getattr(self, "limit", _PAGE), kit.cap)


class LongTool(McpTool, frozen=True, kw_only=True):
    """Gives the same result each time, so a long one can be read in pieces."""

    offset: (
        Annotated[int, Meta(ge=0, description="Only after a truncated result: read its exact JSON from here.")] | None
    ) = None
