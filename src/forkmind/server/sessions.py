"""The routes for spaces, for sessions, and for chatting in a session."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine

from fastapi import FastAPI, Request, Response
from fastapi.responses import StreamingResponse
from msgspec.structs import asdict

from forkmind.capture.recorder.sender import Sender
from forkmind.errors import ForkMindError
from forkmind.history.models import Model, Page, Strict
from forkmind.history.paging import DEFAULT_LIMIT
from forkmind.history.read.refs import attempt_ref
from forkmind.history.space_records import ChatTurn, Space
from forkmind.server.cancelling import while_token_lasts
from forkmind.server.dispatching import dispatcher_of
from forkmind.server.route_support import Problem, Schemas, author_of_request, json_response, read_body
from forkmind.settings import Settings
from forkmind.spaces import chatting, finding, model_choice, sessions
from forkmind.spaces.model_calls import OnText
from forkmind.spaces.model_choice import Providers
from forkmind.spaces.models import ChatReply, Session, SessionContext, SessionHit, SessionTurn, SpaceView
from forkmind.store.database import Database
from forkmind.wire.jsontext import dumps


class NewSpace(Strict, frozen=True):
    """A space to make."""

    name: str


class SpaceChange(Strict, frozen=True):
    """A space's new name."""

    name: str


class NewSession(Strict, frozen=True):
    """A session to start, in a space or on its own."""

    name: str
    space: str | None = None
    branch: str | None = None


class SessionChange(Strict, frozen=True):
    """What to change in a session. A field that is left out stays as it is."""

    space: str | None = None
    branch: str | None = None
    scope: int | None = None
    name: str | None = None


class Mounting(Strict, frozen=True):
    """The checkpoint that a session is to continue from."""

    checkpoint: str


class ChatRequest(Strict, frozen=True):
    """A message to send. With `stream`, the answer is a `ChatEvent` on each `data:` line.

    Without `waitForTitle`, a first turn is answered at once, and its session is titled afterwards.
    """

    message: str
    provider: str | None = None
    model: str | None = None
    stream: bool = False
    wait_for_title: bool = True


class ChatEvent(Model, frozen=True, omit_defaults=True):
    """One event of a streamed reply. Any number have `text`, and the last has `done` or `problem`."""

    text: str | None = None
    done: ChatReply | None = None
    problem: Problem | None = None


class LinkedTurn(ChatTurn, frozen=True, kw_only=True):
    """A turn with the ref of its attempt. Sessions that open alike share a node, so its id would not do."""

    ref: str


def _linked_turns(database: Database, name: str, limit: int, cursor: str | None) -> Page[LinkedTurn]:
    page = sessions.list_turns(database, name, limit, cursor)
    with database.read() as connection:
        turns = [
            LinkedTurn(**asdict(turn), ref=attempt_ref(connection, turn.node_id, turn.attempt_id))
            for turn in page.items
        ]
    return Page(turns, page.next_cursor)


def _encoded(event: ChatEvent) -> bytes:
    return b"data: %s\n\n" % dumps(event)


async def _chat_events(take_turn: Callable[[OnText], Coroutine[None, None, ChatReply]]) -> AsyncIterator[bytes]:
    """Make one turn of a chat, and yield its reply as server-sent events."""
    pieces: asyncio.Queue[str | None] = asyncio.Queue()  # None marks the end.
    turn = asyncio.create_task(take_turn(pieces.put_nowait))
    turn.add_done_callback(lambda _: pieces.put_nowait(None))
    try:
        while True:
            text = await pieces.get()
            if text is None:
                break
            yield _encoded(ChatEvent(text=text))
        yield _encoded(ChatEvent(done=turn.result()))
    except ForkMindError as error:
        yield _encoded(ChatEvent(problem=Problem(error.title, str(error))))
    finally:
        turn.cancel()  # If the client has gone, the provider should stop too.


def add_session_routes(app: FastAPI, schemas: Schemas, settings: Settings, database: Database, sender: Sender) -> None:
    schemas.of(ChatEvent)  # No route names it, but the dashboard needs its type.
    titlings: set[asyncio.Task[ChatReply]] = set()  # The event loop holds its tasks only weakly.

    @app.get("/api/providers", **schemas.of(Providers))
    def list_providers() -> Response:
        """The providers to chat with, and their default models."""
        return json_response(model_choice.providers(settings, database))

    @app.get("/api/spaces", **schemas.of(Page[Space]))
    def list_spaces(limit: int = DEFAULT_LIMIT, cursor: str | None = None) -> Response:
        return json_response(sessions.list_spaces(database, limit, cursor))

    @app.post("/api/spaces", **schemas.of(Space, NewSpace))
    async def create_space(request: Request) -> Response:
        body = await read_body(request, NewSpace)
        return json_response(await asyncio.to_thread(sessions.create_space, database, body.name))

    @app.get("/api/spaces/{name}", **schemas.of(SpaceView))
    def show_space(name: str, branch: str = sessions.MAIN) -> Response:
        """Its checkpoints and sessions, and a brief of that branch's state."""
        return json_response(sessions.show_space(database, name, branch))

    @app.patch("/api/spaces/{name}", **schemas.of(Space, SpaceChange))
    async def rename_space(name: str, request: Request) -> Response:
        body = await read_body(request, SpaceChange)
        return json_response(await asyncio.to_thread(sessions.rename_space, database, name, body.name))

    @app.delete("/api/spaces/{name}/branches/{branch}", **schemas.of(Space))
    def remove_branch(name: str, branch: str) -> Response:
        """Only one that has no checkpoint of its own, and that no session is on."""
        return json_response(sessions.remove_branch(database, name, branch))

    @app.delete("/api/spaces/{name}", **schemas.of(Space))
    def remove_space(name: str, yes: bool = False) -> Response:
        """`yes` is needed when it has checkpoints."""
        return json_response(sessions.remove_space(database, name, yes))

    @app.get("/api/sessions", **schemas.of(Page[Session]))
    def list_sessions(
        space: str | None = None, author: str | None = None, limit: int = DEFAULT_LIMIT, cursor: str | None = None
    ) -> Response:
        return json_response(sessions.list_sessions(database, space, limit, cursor, author=author))

    @app.get("/api/search/sessions", **schemas.of(Page[SessionHit]))
    def search_sessions(
        q: str, space: str | None = None, limit: int = DEFAULT_LIMIT, cursor: str | None = None
    ) -> Response:
        """Those that have the phrase in a turn, their title or their name."""
        return json_response(finding.search_sessions(database, q, space, limit, cursor))

    @app.get("/api/node/{ref}/session", **schemas.of(SessionTurn | None))
    def session_of_node(ref: str) -> Response:
        """The session and the turn in which the node was asked, or null."""
        return json_response(finding.session_of(database, ref))

    @app.get("/api/ui/sessions/{name}/turns", **schemas.of(Page[LinkedTurn]))
    def list_linked_turns(name: str, limit: int = DEFAULT_LIMIT, cursor: str | None = None) -> Response:
        return json_response(_linked_turns(database, name, limit, cursor))

    @app.get("/api/ui/spaces/fingerprint", **schemas.of(str))
    def spaces_fingerprint() -> Response:
        return json_response(sessions.fingerprint(database))

    @app.post("/api/sessions", **schemas.of(Session, NewSession))
    async def create_session(request: Request) -> Response:
        body = await read_body(request, NewSession)
        return json_response(
            await asyncio.to_thread(
                sessions.create_session, database, body.name, body.space, body.branch, author=author_of_request(request)
            )
        )

    @app.get("/api/sessions/{name}", **schemas.of(Session))
    def get_session(name: str) -> Response:
        return json_response(sessions.get_session(database, name))

    @app.patch("/api/sessions/{name}", **schemas.of(Session, SessionChange))
    async def update_session(name: str, request: Request) -> Response:
        """Attach a space or a branch, set the memory scope, or rename it."""
        body = await read_body(request, SessionChange)
        return json_response(
            await asyncio.to_thread(
                sessions.update_session, database, name, body.space, body.branch, body.scope, body.name
            )
        )

    @app.delete("/api/sessions/{name}", **schemas.of(Session))
    def remove_session(name: str, yes: bool = False) -> Response:
        """`yes` is needed when it has turns."""
        return json_response(sessions.remove_session(database, name, yes))

    @app.get("/api/sessions/{name}/turns", **schemas.of(Page[ChatTurn]))
    def list_turns(name: str, limit: int = DEFAULT_LIMIT, cursor: str | None = None) -> Response:
        """Newest first."""
        return json_response(sessions.list_turns(database, name, limit, cursor))

    @app.get("/api/sessions/{name}/context", **schemas.of(SessionContext))
    def get_session_context(
        name: str, message: str | None = None, provider: str | None = None, model: str | None = None
    ) -> Response:
        """Exactly what would be sent."""
        return json_response(chatting.preview(settings, database, name, message, provider, model))

    @app.put("/api/sessions/{name}/mount", **schemas.of(Session, Mounting))
    async def mount(name: str, request: Request) -> Response:
        body = await read_body(request, Mounting)
        return json_response(await asyncio.to_thread(sessions.mount, database, name, body.checkpoint))

    @app.delete("/api/sessions/{name}/mount", **schemas.of(Session))
    def unmount(name: str) -> Response:
        return json_response(sessions.unmount(database, name))

    @app.post("/api/sessions/{name}/chat", **schemas.of(ChatReply, ChatRequest))
    async def chat(name: str, request: Request) -> Response:
        """One turn. The server decides what the model sees."""
        body = await read_body(request, ChatRequest)
        dispatcher = dispatcher_of(request, settings, database, sender)

        async def take_turn(on_text: OnText | None) -> ChatReply:
            reply = await chatting.take_turn(dispatcher, name, body.message, body.provider, body.model, on_text)
            if body.wait_for_title:
                return await chatting.add_title(dispatcher, reply)
            titling = asyncio.create_task(chatting.add_title(dispatcher, reply))
            titlings.add(titling)
            titling.add_done_callback(titlings.discard)
            return reply

        if body.stream:
            return StreamingResponse(_chat_events(take_turn), media_type="text/event-stream")
        return json_response(await while_token_lasts(request, take_turn(None)))
