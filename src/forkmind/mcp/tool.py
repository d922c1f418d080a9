"""The base classes of the MCP tools.

A tool is a struct whose fields are its arguments. The model reads its docstring as the tool's description, so a change
there is a change that clients see.
"""

from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial
from typing import Annotated, Any, ClassVar, Literal

from msgspec import Meta

from forkmind.history.models import Strict
from forkmind.mcp.truncate import fitting_page
from forkmind.settings import Settings
from forkmind.store.database import Database
from forkmind.wire.jsontext import Json

_DEFAULT_LIMIT = 50

# `spends` calls a model, and so reaches outside and may cost money. `executes` also runs a program's real tools.
Effect = Literal["reads", "adds", "spends", "destroys", "executes"]

Ref = Annotated[str, Meta(description="A node's id or its start, a tag, RUN:STEP or HEAD. Add ~N for an ancestor.")]
Cursor = Annotated[str | None, Meta(description="The previous result's nextCursor.")]
Offset = Annotated[int, Meta(ge=0, description="Only after a truncated result: read its exact JSON from here.")]


@dataclass(kw_only=True)
class ToolContext:
    """What every call to a tool is given. All but `cancelled` lasts as long as the client's connection."""

    settings: Settings
    database: Database
    max_characters: int  # The cap on one result.
    # By space id: the head of its main branch, as this client last saw it.
    seen_heads: dict[str, str | None] = field(default_factory=dict)
    # Done once the client has given up on this call. A tool that goes on spending must stop then.
    cancelled: Future[None] = field(default_factory=Future)


class McpTool(Strict, frozen=True, kw_only=True):
    """One call to a tool, with its arguments."""

    name: ClassVar[str]  # Clients see it after "forkmind_".
    effect: ClassVar[Effect] = "reads"
    recalls: ClassVar[bool] = True  # Its result can hold recorded text, so its description warns of that.

    def call(self, context: ToolContext) -> Any:
        """Do the work, and return a result that can be encoded as JSON."""
        raise NotImplementedError


class ListTool(McpTool, frozen=True, kw_only=True):
    """A tool that gives a page that fits, and a cursor for the next."""

    cursor: Cursor = None

    def read(self, context: ToolContext, limit: int) -> Json:
        """Return a page of up to `limit` items."""
        raise NotImplementedError

    def call(self, context: ToolContext) -> Any:
        limit = getattr(self, "limit", _DEFAULT_LIMIT)  # Only some tools take it as an argument.
        return fitting_page(partial(self.read, context), limit, context.max_characters)


class LongTool(McpTool, frozen=True, kw_only=True):
    """A tool that gives the same result each time, so that a long one can be read in pieces."""

    offset: Offset | None = None
