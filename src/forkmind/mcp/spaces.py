"""Tools that checkpoint an agent's reasoning."""

from contextlib import suppress
from typing import Annotated, Any

from msgspec import Meta
from msgspec.structs import asdict

from forkmind.errors import InputError, NotFoundError
from forkmind.history.space_records import LISTS, PROSE
from forkmind.mcp.history import marked
from forkmind.mcp.tool import Cursor, LongTool, McpTool, ToolContext
from forkmind.mcp.truncate import following
from forkmind.spaces import checkpoints, sessions
from forkmind.spaces.context import brief
from forkmind.spaces.forms import NO_PARENT, draft_from
from forkmind.spaces.models import HeadMovedError

_RECENT = 10


class ShowSpace(LongTool, frozen=True, kw_only=True):
    """A line of work's current state: its objective, decisions, tasks and open questions. Without `space`, lists the
    spaces.
    """

    name = "space"
    space: str | None = None
    branch: str = sessions.MAIN
    cursor: Cursor = None

    def call(self, kit: ToolContext) -> Any:
        if self.space is None:
            found = sessions.list_spaces(kit.database, cursor=self.cursor)
            return {
                "spaces": [{"name": one.name, "branches": one.branches} for one in found.items],
                **following(found.next_cursor),
            }
        view = sessions.show_space(kit.database, self.space, self.branch)
        if self.branch == sessions.MAIN:
            kit.heads[view.id] = view.branches[self.branch]
        recent = [{"id": one.id, "branch": one.branch, "title": one.title} for one in view.checkpoints[-_RECENT:]]
        return {
            "name": view.name,
            "head": view.branches[self.branch],
            "brief": view.brief,
            "branches": view.branches,
            "recent": recent,
        }


class SaveCheckpoint(McpTool, frozen=True, kw_only=True):
    """Save the whole current state of a line of work; an omitted field is empty. Read forkmind_space first, and carry
    forward what still holds. List only decisions that were stated. A new space is made if need be.
    """

    name = "checkpoint_save"
    effect = "adds"
    recalls = False
    space: Annotated[str | None, Meta(description="Saves on this space's main branch.")] = None
    session: Annotated[str | None, Meta(description="Or saves as this session, such as a fork's.")] = None
    parent: Annotated[str | None, Meta(description="The head that this builds on. Default: the one you last saw.")] = (
        None
    )
    title: str = ""
    objective: str = ""
    summary: str = ""
    decisions: list[str] = []
    assumptions: list[str] = []
    tasks: list[str] = []
    open_questions: list[str] = []
    entities: list[str] = []

    def call(self, kit: ToolContext) -> Any:
        if (self.space is None) == (self.session is None):
            raise InputError("Say where to save: give either `space` or `session`.")
        session, parent = self.session or "", self.parent
        if self.space is not None:
            session, space_id = _agent_session(kit, self.space)
            parent = parent or kit.heads.get(space_id) or NO_PARENT
        draft = draft_from(
            {**{name: getattr(self, name) for name in (*PROSE, *LISTS)}, "parent": parent}, "The checkpoint"
        )
        try:
            saved = checkpoints.create(kit.database, session, draft, checkpoints.author_of(kit.settings, None))
        except HeadMovedError as error:
            remedy = "Read the state with forkmind_space, take it in, and save again with its `head` as `parent`."
            raise HeadMovedError(
                f"The branch has a checkpoint that you have not seen, so nothing was saved. {remedy}"
            ) from error
        if saved.branch == sessions.MAIN:
            kit.heads[saved.space_id] = saved.id
        return {"id": saved.id, "branch": saved.branch, "parents": saved.parents, "session": session}


def _agent_session(kit: ToolContext, name: str) -> tuple[str, str]:
    """The session that agents share on a space's main branch, and the space's id."""
    try:
        space_id = sessions.show_space(kit.database, name).id
    except NotFoundError:
        space_id = sessions.create_space(kit.database, name).id
    session = f"agent-{space_id[:6]}"
    with suppress(NotFoundError):
        return sessions.update_session(kit.database, session, space_id).name, space_id
    return sessions.create_session(kit.database, session, space_id).name, space_id


class CompareCheckpoints(LongTool, frozen=True, kw_only=True):
    """How two checkpoints differ, with their common ancestor. Text changes read [-only in a-]{+only in b+}."""

    name = "checkpoint_compare"
    a: str
    b: str

    def call(self, kit: ToolContext) -> Any:
        found = checkpoints.compare(kit.database, self.a, self.b)
        fields = zip(found.__struct_encode_fields__, asdict(found).values(), strict=True)
        return {name: marked(value) if name in PROSE else value for name, value in fields}


class ForkCheckpoint(McpTool, frozen=True, kw_only=True):
    """Start a branch from a checkpoint, to explore an alternative. Save on it by giving its `session` to
    forkmind_checkpoint_save.
    """

    name = "checkpoint_fork"
    effect = "adds"
    id: Annotated[str, Meta(description="The checkpoint.")]
    session: Annotated[str, Meta(description="A new name, for the session and its branch.")]

    def call(self, kit: ToolContext) -> Any:
        made = sessions.fork_session(kit.database, self.id, self.session)
        state = brief(checkpoints.get(kit.database, self.id))
        return {
            "session": made.name,
            "space": made.space,
            "branch": made.branch,
            "head": made.checkpoint,
            "brief": state,
        }


TOOLS: list[type[McpTool]] = [ShowSpace, SaveCheckpoint, CompareCheckpoints, ForkCheckpoint]
