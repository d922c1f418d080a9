"""Spaces from Python: `project.spaces`, `project.sessions` and `project.checkpoints`."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Literal

import msgspec

from forkmind.access.authors import own_author
from forkmind.history.models import Page
from forkmind.history.paging import DEFAULT_LIMIT
from forkmind.history.space_records import ChatTurn, Checkpoint, Space
from forkmind.settings import Settings
from forkmind.spaces import chatting, checkpoints, drafting, finding, sessions
from forkmind.spaces.forms import draft_from
from forkmind.spaces.models import (
    ChatReply,
    CheckpointDiff,
    Draft,
    Session,
    SessionContext,
    SessionHit,
    SessionTurn,
    SpaceView,
)
from forkmind.store.database import Database
from forkmind.timetravel.edit.dispatch import run_blocking


class _ProjectSection:
    """A group of a project's methods."""

    def __init__(self, settings: Settings, database: Database) -> None:
        self._settings = settings
        self._database = database


class Spaces(_ProjectSection):
    """A project's spaces. Each is one line of work, with its chats and checkpoints."""

    def create(self, name: str) -> Space:
        return sessions.create_space(self._database, name)

    def list(self, *, limit: int = DEFAULT_LIMIT, cursor: str | None = None) -> Page[Space]:
        return sessions.list_spaces(self._database, limit, cursor)

    def show(self, name: str, *, branch: str = sessions.MAIN) -> SpaceView:
        """A space's checkpoints and sessions, and a brief of that branch's state."""
        return sessions.show_space(self._database, name, branch)

    def rename(self, name: str, new_name: str) -> Space:
        return sessions.rename_space(self._database, name, new_name)

    def remove_branch(self, name: str, branch: str) -> Space:
        """Remove a branch that has no checkpoint of its own, and that no session is on."""
        return sessions.remove_branch(self._database, name, branch)

    def remove(self, name: str, *, yes: bool = False) -> Space:
        """Remove a space. `yes` is needed when it has checkpoints. Its sessions stay."""
        return sessions.remove_space(self._database, name, yes)


class Sessions(_ProjectSection):
    """A project's sessions. Each is one chat."""

    def create(self, name: str, space: str | None = None, *, branch: str | None = None) -> Session:
        author = own_author(self._settings, self._database)
        return sessions.create_session(self._database, name, space, branch, author=author)

    def list(
        self,
        space: str | None = None,
        *,
        author: str | None = None,
        limit: int = DEFAULT_LIMIT,
        cursor: str | None = None,
    ) -> Page[Session]:
        return sessions.list_sessions(self._database, space, limit, cursor, author=author)

    def get(self, name: str) -> Session:
        return sessions.get_session(self._database, name)

    def rename(self, name: str, new_name: str) -> Session:
        return sessions.update_session(self._database, name, new_name=new_name)

    def search(
        self, query: str, space: str | None = None, *, limit: int = DEFAULT_LIMIT, cursor: str | None = None
    ) -> Page[SessionHit]:
        """The sessions that have a phrase in a turn, their title or their name, last used first."""
        return finding.search_sessions(self._database, query, space, limit, cursor)

    def of(self, ref: str) -> SessionTurn | None:
        """The session and the turn in which a node was asked, if it was asked in one."""
        return finding.session_of(self._database, ref)

    def turns(self, name: str, *, limit: int = DEFAULT_LIMIT, cursor: str | None = None) -> Page[ChatTurn]:
        """A session's turns, newest first, whether the model still sees them or not."""
        return sessions.list_turns(self._database, name, limit, cursor)

    def attach(self, name: str, space: str, *, branch: str | None = None) -> Session:
        """Put a session on a branch of a space."""
        return sessions.update_session(self._database, name, space, branch)

    def set(self, name: str, *, scope: int) -> Session:
        """Set how many of the branch's latest checkpoints the model sees: 1 or 3."""
        return sessions.update_session(self._database, name, scope=scope)

    def mount(self, name: str, checkpoint: str) -> Session:
        """Have the model see this checkpoint as the session's state."""
        return sessions.mount(self._database, name, checkpoint)

    def unmount(self, name: str) -> Session:
        """Undo `mount`."""
        return sessions.unmount(self._database, name)

    def fork(self, checkpoint: str, name: str) -> Session:
        """A new session, on a new branch from that checkpoint."""
        return sessions.fork_session(
            self._database, checkpoint, name, author=own_author(self._settings, self._database)
        )

    def remove(self, name: str, *, yes: bool = False) -> Session:
        """Remove a session. `yes` is needed when it has turns. Its checkpoints and recorded calls stay."""
        return sessions.remove_session(self._database, name, yes)

    def context(
        self, name: str, message: str | None = None, *, provider: str | None = None, model: str | None = None
    ) -> SessionContext:
        """Exactly what `chat` would send."""
        return chatting.preview(self._settings, self._database, name, message, provider, model)

    def chat(
        self,
        name: str,
        message: str,
        *,
        provider: str | None = None,
        model: str | None = None,
        key: str | None = None,
        on_text: Callable[[str], None] | None = None,
    ) -> ChatReply:
        """Send a message in a session. `on_text` gets each piece of the reply as it arrives."""
        work = partial(chatting.chat, name=name, message=message, provider=provider, model=model, on_text=on_text)
        return run_blocking(self._settings, self._database, key, work)


class Checkpoints(_ProjectSection):
    """A project's checkpoints. Each is a structured record of what a chat has decided."""

    def create(
        self, session: str, fields: Draft | Mapping[str, Any], *, author: str | None = None, new_branch: bool = False
    ) -> Checkpoint:
        """Save a checkpoint of a session. Omitted fields are empty. `new_branch` starts a branch at its parent."""
        values = msgspec.to_builtins(fields) if isinstance(fields, Draft) else dict(fields)
        draft = draft_from(values, "The checkpoint")
        author = checkpoints.author_of(self._settings, self._database, author)
        return checkpoints.create(self._database, session, draft, author, new_branch=new_branch)

    def draft(
        self,
        session: str | None = None,
        *,
        from_node: str | None = None,
        transcript: str | None = None,
        key: str | None = None,
    ) -> Draft:
        """Have the background model draft a checkpoint. Nothing is saved."""
        work = partial(drafting.draft, session=session, ref=from_node, transcript=transcript)
        return run_blocking(self._settings, self._database, key, work)

    def list(
        self,
        space: str | None = None,
        *,
        author: str | None = None,
        limit: int = DEFAULT_LIMIT,
        cursor: str | None = None,
    ) -> Page[Checkpoint]:
        return checkpoints.list_checkpoints(self._database, space, limit, cursor, author=author)

    def get(self, id: str) -> Checkpoint:
        return checkpoints.get(self._database, id)

    def compare(self, a: str, b: str) -> CheckpointDiff:
        """What differs between two checkpoints."""
        return checkpoints.compare(self._database, a, b)

    def merge(
        self,
        a: str,
        b: str,
        *,
        title: str | None = None,
        objective: str | None = None,
        summary: str | None = None,
        prefer: Literal["a", "b"] | None = None,
        author: str | None = None,
    ) -> Checkpoint:
        """Merge two checkpoints three-way, onto A's branch. The prose arguments and `prefer` settle conflicts."""
        settled = {"title": title, "objective": objective, "summary": summary}
        author = checkpoints.author_of(self._settings, self._database, author)
        return checkpoints.merge(self._database, a, b, author, settled, prefer)
