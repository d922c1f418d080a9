"""The routes of push and pull. Their bodies are the messages of `sync/messages.py`."""

import asyncio
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from typing import TypeVar

from fastapi import FastAPI, Request, Response
from fastapi.responses import StreamingResponse
from starlette.background import BackgroundTask

from forkmind.server.route_support import Schemas, json_response, user_of
from forkmind.settings import Settings
from forkmind.sharing.selection import select_run
from forkmind.store.database import Database
from forkmind.sync import messages
from forkmind.sync.arrival import finish_push
from forkmind.sync.messages import PartsRequest, PullRequest, PushedParts, PushEnd, PushOffer, SyncStatus, Wanted
from forkmind.sync.offers import offer_of_selection
from forkmind.sync.parts import Outgoing, in_batches, outgoing
from forkmind.sync.screening import Terms, screen
from forkmind.sync.staging import stage

_Message = TypeVar("_Message")
_AT_ONCE = 4  # It bounds what is decoded, packed or stored at one time.
_HEADERS = {"x-content-type-options": "nosniff"}


def add_sync_routes(app: FastAPI, schemas: Schemas, settings: Settings, database: Database) -> None:
    turns = asyncio.Semaphore(_AT_ONCE)
    binary = schemas.of(str, media_type=messages.MEDIA_TYPE)

    async def handle(request: Request, kind: type[_Message], answer: Callable[[_Message], Response]) -> Response:
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            if len(body) > messages.MAX_MESSAGE_BYTES:
                raise messages.message_too_large()
        async with turns:
            return await asyncio.to_thread(lambda: answer(messages.decode(bytes(body), kind)))

    def send_parts(wanted: Wanted, choose: Callable[[Outgoing], Iterable[bytes]]) -> Response:
        files = ExitStack()
        packed = files.enter_context(outgoing(settings, database, select_run(database, wanted.run), wanted))
        closing = BackgroundTask(files.close)
        return StreamingResponse(_stream(choose(packed)), 200, _HEADERS, messages.MEDIA_TYPE, closing)

    @app.get("/api/sync", **schemas.of(SyncStatus))
    def get_sync_status(request: Request) -> Response:
        """The version of push and pull that this server speaks, and whether the caller may push."""
        user = user_of(request)
        return json_response(SyncStatus(messages.VERSION, may_push=user is None or user.may_act_as("member")))

    @app.post("/api/sync/push/offer", **binary)
    async def answer_push(request: Request) -> Response:
        """Take the ids of what a run holds, and say which are wanted."""

        def answer(pushed: PushOffer) -> Response:
            with database.read() as connection:
                return _reply(screen(connection, pushed.offer, _terms(request, pushed.force)))

        return await handle(request, PushOffer, answer)

    @app.post("/api/sync/push/parts", **binary)
    async def stage_parts(request: Request) -> Response:
        """Keep some parts of a run until its push is finished."""

        def answer(pushed: PushedParts) -> Response:
            stage(database, pushed.run, pushed.parts)
            return _reply(True)

        return await handle(request, PushedParts, answer)

    @app.post("/api/sync/push/finish", **binary)
    async def store_push(request: Request) -> Response:
        """Store a run whose parts have arrived, or name those that are missing."""
        return await handle(
            request, PushEnd, lambda end: _reply(finish_push(database, end, _terms(request, end.force)))
        )

    @app.post("/api/sync/pull/offer", **binary)
    async def offer_run(request: Request) -> Response:
        """The ids of what a run holds."""

        def answer(asked: PullRequest) -> Response:
            selection = select_run(database, asked.run)
            with database.read() as connection:
                return _reply(offer_of_selection(connection, selection, files=asked.files))

        return await handle(request, PullRequest, answer)

    @app.post("/api/sync/pull/index", **binary)
    async def send_index(request: Request) -> Response:
        """The index of what is wanted of a run."""
        return await handle(request, Wanted, lambda wanted: send_parts(wanted, Outgoing.index_parts))

    @app.post("/api/sync/pull/parts", **binary)
    async def send_missing_parts(request: Request) -> Response:
        """Some of the parts that an index refers to."""
        return await handle(
            request, PartsRequest, lambda asked: send_parts(asked.wanted, lambda packed: packed.parts(asked.digests))
        )


def _terms(request: Request, force: bool) -> Terms:
    return Terms(force=force, is_push=True, user=user_of(request))


def _reply(message: object) -> Response:
    return Response(messages.encode(message), headers=_HEADERS, media_type=messages.MEDIA_TYPE)


def _stream(parts: Iterable[bytes]) -> Iterator[bytes]:
    for batch in in_batches(parts):
        yield messages.with_length(messages.encode(batch))
    yield messages.with_length(b"")
