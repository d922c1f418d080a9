"""The routes for checkpoints, under `/api/checkpoints`."""

import asyncio
from typing import Any, Literal

from fastapi import FastAPI, Request, Response

from forkmind.capture.recorder.sender import Sender
from forkmind.history.models import Page, Strict
from forkmind.history.paging import DEFAULT_LIMIT
from forkmind.history.space_records import Checkpoint, State
from forkmind.server.cancelling import while_connected
from forkmind.server.dispatching import dispatcher_of
from forkmind.server.route_support import Schemas, author_of_request, json_response, read_body
from forkmind.settings import Settings
from forkmind.spaces import checkpoints, drafting, finding, sessions
from forkmind.spaces.checkpoints import default_author
from forkmind.spaces.forms import draft_from
from forkmind.spaces.models import CheckpointDiff, Draft, Session
from forkmind.store.database import Database


class NewCheckpoint(Strict, frozen=True):
    """A checkpoint to save in a session. `fields` are those of a `Draft`. `newBranch` starts a branch at its parent."""

    session: str
    fields: dict[str, Any]
    author: str | None = None
    new_branch: bool = False


class DraftRequest(Strict, frozen=True):
    """What to draft a checkpoint from: a session, a node's lineage or a transcript."""

    session: str | None = None
    from_node: str | None = None
    transcript: str | None = None


class MergeRequest(Strict, frozen=True):
    """Two checkpoints to merge. A text, or else `prefer`, settles a field that both sides changed."""

    a: str
    b: str
    title: str | None = None
    objective: str | None = None
    summary: str | None = None
    prefer: Literal["a", "b"] | None = None
    author: str | None = None


class NewFork(Strict, frozen=True):
    """The name of a new session and its branch."""

    name: str


def add_checkpoint_routes(
    app: FastAPI, schemas: Schemas, settings: Settings, database: Database, sender: Sender
) -> None:
    def author_for(request: Request, claimed: str | None) -> str:
        """A named user cannot claim another name. The server's own token has none, and may give any."""
        return author_of_request(request) or claimed or default_author(settings)

    @app.get("/api/checkpoints", **schemas.of(Page[Checkpoint]))
    def list_checkpoints(
        space: str | None = None, author: str | None = None, limit: int = DEFAULT_LIMIT, cursor: str | None = None
    ) -> Response:
        """Newest first."""
        return json_response(checkpoints.list_checkpoints(database, space, limit, cursor, author=author))

    @app.post("/api/checkpoints", **schemas.of(Checkpoint, NewCheckpoint))
    async def create_checkpoint(request: Request) -> Response:
        """409 when the branch's head has moved."""
        body = await read_body(request, NewCheckpoint)
        draft = draft_from(body.fields, "`fields`")
        author = author_for(request, body.author)
        saved = await asyncio.to_thread(
            checkpoints.create, database, body.session, draft, author, new_branch=body.new_branch
        )
        return json_response(saved)

    @app.post("/api/checkpoints/draft", **schemas.of(Draft, DraftRequest))
    async def draft_checkpoint(request: Request) -> Response:
        """Ask the background model. Nothing is saved. Closing the connection cancels the call."""
        body = await read_body(request, DraftRequest)
        dispatcher = dispatcher_of(request, settings, database, sender)
        work = drafting.draft(dispatcher, body.session, body.from_node, body.transcript)
        return json_response(await while_connected(request, work))

    @app.get("/api/checkpoints/compare", **schemas.of(CheckpointDiff))
    def compare_checkpoints(a: str, b: str) -> Response:
        return json_response(checkpoints.compare(database, a, b))

    @app.get("/api/ui/merge-preview", **schemas.of(State))
    def preview_merge(a: str, b: str) -> Response:
        return json_response(checkpoints.preview_merge(database, a, b))

    @app.get("/api/ui/checkpoint-sources/{id}", **schemas.of(list[str]))
    def list_checkpoint_sources(id: str) -> Response:
        return json_response(finding.source_refs(database, id))

    @app.post("/api/checkpoints/merge", **schemas.of(Checkpoint, MergeRequest))
    async def merge_checkpoints(request: Request) -> Response:
        """Three-way, onto A's branch. 409 for a conflict that is not settled."""
        body = await read_body(request, MergeRequest)
        settled_texts = {"title": body.title, "objective": body.objective, "summary": body.summary}
        author = author_for(request, body.author)
        merged = await asyncio.to_thread(
            checkpoints.merge, database, body.a, body.b, author, settled_texts, body.prefer
        )
        return json_response(merged)

    @app.get("/api/checkpoints/{id}", **schemas.of(Checkpoint))
    def get_checkpoint(id: str) -> Response:
        return json_response(checkpoints.get(database, id))

    @app.post("/api/checkpoints/{id}/fork", **schemas.of(Session, NewFork))
    async def fork_checkpoint(id: str, request: Request) -> Response:
        """A new session, on a new branch."""
        body = await read_body(request, NewFork)
        author = author_of_request(request)
        return json_response(await asyncio.to_thread(sessions.fork_session, database, id, body.name, author=author))
