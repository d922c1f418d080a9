"""The MCP tools that checkpoint an agent's reasoning, in spaces."""

from typing import Annotated, Any

from msgspec import Meta
from msgspec.structs import astuple

from forkmind.access.authors import own_author
from forkmind.errors import InputError, NotFoundError
from forkmind.history.space_records import LISTS, PROSE
from forkmind.mcp.timetravel import marked_changes
from forkmind.mcp.tool import Cursor, LongTool, McpTool, ToolContext
from forkmind.mcp.truncate import cursor_field
from forkmind.spaces import checkpoints, sessions
from forkmind.spaces.context import brief
from forkmind.spaces.forms import NO_PARENT, draft_from
from forkmind.spaces.models import HeadMovedError
from forkmind.wire.jsontext import Json

_RECENT_CHECKPOINTS = 10

ParentId = Annotated[str | None, Meta(description="The head that this builds on. Default: the one you last saw.")]


class ShowSpaceTool(LongTool, frozen=True, kw_only=True):
    """A line of work's current state: its objective, decisions, tasks and open questions. Without `space`, lists the
    spaces.
    """

    name = "space"
    space: str | None = None
    branch: str = sessions.MAIN
    cursor: Cursor = None

    def call(self, context: ToolContext) -> Any:
        if self.space is None:
            return self._list_spaces(context)
        view = sessions.show_space(context.database, self.space, self.branch)
        head = view.branches[self.branch]
        if self.branch == sessions.MAIN:
            context.seen_heads[view.id] = head
        recent = [
            {"id": checkpoint.id, "branch": checkpoint.branch, "title": checkpoint.title}
            for checkpoint in view.checkpoints[-_RECENT_CHECKPOINTS:]
        ]
        return {"name": view.name, "head": head, "brief": view.brief, "branches": view.branches, "recent": recent}

    def _list_spaces(self, context: ToolContext) -> Json:
        listed = sessions.list_spaces(context.database, cursor=self.cursor)
        rows = [{"name": space.name, "branches": space.branches} for space in listed.items]
        return {"spaces": rows, **cursor_field(listed.next_cursor)}


class SaveCheckpointTool(McpTool, frozen=True, kw_only=True):
    """Save the whole current state of a line of work; an omitted field is empty. Read forkmind_space first, and carry
    forward what still holds. List only decisions that were stated. A new space is made if need be.
    """

    name = "checkpoint_save"
    effect = "adds"
    recalls = False
    space: Annotated[str | None, Meta(description="Saves on this space's main branch.")] = None
    session: Annotated[str | None, Meta(description="Or saves as this session, such as a fork's.")] = None
    parent: ParentId = None
    title: str = ""
    objective: str = ""
    summary: str = ""
    decisions: list[str] = []
    assumptions: list[str] = []
    tasks: list[str] = []
    open_questions: list[str] = []
    entities: list[str] = []

    def call(self, context: ToolContext) -> Any:
        if (self.space is None) == (self.session is None):
            raise InputError("Say where to save: give either `space` or `session`.")
        session = self.session or ""
        parent = self.parent
        if self.space is not None:
            space_id = _find_or_create_space(context, self.space)
            session = _agent_session(context, space_id)
            if not parent:
                parent = context.seen_heads.get(space_id) or NO_PARENT
        fields = {name: getattr(self, name) for name in (*PROSE, *LISTS)}
        # An agent writes from its own conversation, and has not read the turns of the session that it saves as.
        draft = draft_from({**fields, "parent": parent, "turns": []}, "The checkpoint")
        author = checkpoints.author_of(context.settings, context.database, None)
        try:
            saved = checkpoints.create(context.database, session, draft, author)
        except HeadMovedError as error:
            remedy = "Read the state with forkmind_space, take it in, and save again with its `head` as `parent`."
            raise HeadMovedError(
                f"The branch has a checkpoint that you have not seen, so nothing was saved. {remedy}"
            ) from error
        if saved.branch == sessions.MAIN:
            context.seen_heads[saved.space_id] = saved.id
        return {"id": saved.id, "branch": saved.branch, "parents": saved.parents, "session": session}


def _find_or_create_space(context: ToolContext, name: str) -> str:
    """Return the space's id."""
    try:
        return sessions.show_space(context.database, name).id
    except NotFoundError:
        return sessions.create_space(context.database, name).id


def _agent_session(context: ToolContext, space_id: str) -> str:
    """Return the name of the session that agents share on a space's main branch. It is made if need be."""
    name = f"agent-{space_id[:6]}"
    try:
        return sessions.update_session(context.database, name, space_id).name
    except NotFoundError:
        author = own_author(context.settings, context.database)
        return sessions.create_session(context.database, name, space_id, author=author).name


class CompareCheckpointsTool(LongTool, frozen=True, kw_only=True):
    """How two checkpoints differ, with their common ancestor. Text changes read [-only in a-]{+only in b+}."""

    name = "checkpoint_compare"
    a: str
    b: str

    def call(self, context: ToolContext) -> Any:
        comparison = checkpoints.compare(context.database, self.a, self.b)
        json_names = comparison.__struct_encode_fields__
        result = dict(zip(json_names, astuple(comparison), strict=True))
        for name in PROSE:
            if name in result:
                result[name] = marked_changes(result[name])
        return result


class ForkCheckpointTool(McpTool, frozen=True, kw_only=True):
    """Start a branch from a checkpoint, to explore an alternative. Save on it by giving its `session` to
    forkmind_checkpoint_save.
    """

    name = "checkpoint_fork"
    effect = "adds"
    id: Annotated[str, Meta(description="The checkpoint.")]
    session: Annotated[str, Meta(description="A new name, for the session and its branch.")]

    def call(self, context: ToolContext) -> Any:
        author = own_author(context.settings, context.database)
        session = sessions.fork_session(context.database, self.id, self.session, author=author)
        state = brief(checkpoints.get(context.database, self.id))
        return {
            "session": session.name,
            "space": session.space,
            "branch": session.branch,
            "head": session.checkpoint,
            "brief": state,
        }


TOOLS: list[type[McpTool]] = [ShowSpaceTool, SaveCheckpointTool, CompareCheckpointsTool, ForkCheckpointTool]
