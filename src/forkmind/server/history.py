"""The routes that read the history (nodes, runs, search and totals), and those that tag its nodes."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Annotated

from fastapi import Depends, FastAPI, Header, Query, Request, Response
from fastapi.responses import StreamingResponse
from starlette.concurrency import iterate_in_threadpool, run_in_threadpool

from forkmind.errors import DatabaseAwayError
from forkmind.history.maintenance import verify
from forkmind.history.models import Hit, Model, Node, Page, Run, Stats, Summary, Tag, Verification
from forkmind.history.paging import DEFAULT_LIMIT
from forkmind.history.read import conversations, listing, nodes, runs, search, stats, tags
from forkmind.history.read.listing import Where
from forkmind.server.route_support import Schemas, json_response, read_body
from forkmind.store.database import Database
from forkmind.wire.jsontext import dumps

_POLL_S = 0.1
_KEEP_ALIVE_POLLS = 150
_CHUNK_BYTES = 64 << 10


class Graph(Model, frozen=True):
    """Every node in the store."""

    nodes: list[Node]


class TagTarget(Model, frozen=True):
    """The node to name. `force` moves a tag that is in use."""

    ref: str
    force: bool = False


async def _where(
    run: str | None = None,
    model: str | None = None,
    tool: str | None = None,
    state: str | None = None,
    author: str | None = None,
    since: str | None = None,
    until: str | None = None,
) -> Where:
    """Gather the query parameters that filter attempts. It is `async` so that FastAPI needs no thread for it."""
    return Where(run=run, model=model, tool=tool, state=state, author=author, since=since, until=until)


WhereQuery = Annotated[Where, Depends(_where)]


def _graph_chunks(database: Database) -> Iterator[bytes]:
    """Yield the JSON of a `Graph` in pieces, so that the store need not fit in memory."""
    chunk = bytearray(b'{"nodes":[')
    for number, node in enumerate(nodes.all_nodes(database)):
        if number > 0:
            chunk += b","
        chunk += dumps(node)
        if len(chunk) >= _CHUNK_BYTES:
            yield bytes(chunk)
            chunk.clear()
    yield bytes(chunk + b"]}")


async def _node_events(database: Database, cursor: int, is_stopping: Callable[[], bool]) -> AsyncIterator[bytes]:
    """Yield a server-sent event for each attempt after the cursor, and now and then a comment as a keep-alive."""
    quiet_polls = 0
    while not is_stopping():
        with suppress(DatabaseAwayError):  # It goes on from the cursor when that is back.
            arrivals = iterate_in_threadpool(nodes.arrivals(database, cursor))
            async for cursor, node in arrivals:
                yield b"data: %s\nid: %d\n\n" % (dumps(node), cursor)
                quiet_polls = 0
        quiet_polls += 1
        if quiet_polls % _KEEP_ALIVE_POLLS == 0:
            yield b": waiting\nid: %d\n\n" % cursor
        await asyncio.sleep(_POLL_S)


def add_history_routes(app: FastAPI, schemas: Schemas, database: Database, is_stopping: Callable[[], bool]) -> None:
    @app.get("/api/node/{ref}", **schemas.of(Node))
    def get_node(ref: str) -> Response:
        """A node, with its request, its response and every attempt."""
        return json_response(nodes.get_node(database, ref))

    @app.get("/api/node/{ref}/lineage", **schemas.of(Page[Summary]))
    def get_lineage(ref: str, limit: int = DEFAULT_LIMIT, cursor: str | None = None) -> Response:
        """The path from the root down to a node."""
        return json_response(listing.lineage(database, ref, limit, cursor))

    @app.get("/api/graph", **schemas.of(Graph))
    def get_graph() -> Response:
        """Every node, whole, streamed."""
        return StreamingResponse(_graph_chunks(database), media_type="application/json")

    @app.get("/api/stream", **schemas.of(Node, media_type="text/event-stream"))
    def get_stream(
        after: Annotated[int | None, Query(ge=0, lt=1 << 62)] = None,
        last_event_id: Annotated[int | None, Header(ge=0, lt=1 << 62)] = None,
    ) -> Response:
        """The node of each new attempt, from any process. Resume with Last-Event-ID or `after`."""
        newest = nodes.newest_cursor(database)
        resume_after = after if last_event_id is None else last_event_id
        cursor = newest if resume_after is None else min(resume_after, newest)
        headers = {"cache-control": "no-cache", "x-forkmind-cursor": str(cursor)}
        return StreamingResponse(
            _node_events(database, cursor, is_stopping), headers=headers, media_type="text/event-stream"
        )

    @app.get("/api/nodes", **schemas.of(Page[Summary]))
    def list_nodes(
        where: WhereQuery, probes: bool = False, limit: int = DEFAULT_LIMIT, cursor: str | None = None
    ) -> Response:
        """The nodes that meet every condition, each at the attempt that it shows, newest first."""
        return json_response(listing.log(database, replace(where, probes=probes), limit, cursor))

    @app.get("/api/search", **schemas.of(Page[Hit]))
    def search_nodes(q: str, where: WhereQuery, limit: int = DEFAULT_LIMIT, cursor: str | None = None) -> Response:
        """The nodes that introduced this text, among the attempts that meet every condition."""
        return json_response(search.search(database, q, limit, cursor, where))

    @app.get("/api/ui/hits/{ref}", **schemas.of(list[Hit]))
    def list_hits(ref: str, q: str, where: WhereQuery) -> Response:
        return json_response(conversations.hits_in_conversation(database, ref, where, q))

    @app.get("/api/runs", **schemas.of(Page[Run]))
    def list_runs(author: str | None = None, limit: int = DEFAULT_LIMIT, cursor: str | None = None) -> Response:
        """Runs, newest first."""
        return json_response(runs.list_runs(database, limit, cursor, author=author))

    @app.get("/api/runs/{run:path}/steps", **schemas.of(Page[Summary]))
    def list_steps(run: str, limit: int = DEFAULT_LIMIT, cursor: str | None = None) -> Response:
        """Every attempt of a run, newest first."""
        return json_response(listing.log(database, Where(run=run), limit, cursor, steps=True))

    @app.get("/api/runs/{run:path}", **schemas.of(Run))
    def get_run(run: str) -> Response:
        """The run with this name, id or id prefix, or `last`."""
        return json_response(runs.get_run(database, run))

    @app.get("/api/tags", **schemas.of(Page[Tag]))
    def list_tags(limit: int = DEFAULT_LIMIT, cursor: str | None = None) -> Response:
        """Tags, by name."""
        return json_response(tags.list_tags(database, limit, cursor))

    @app.put("/api/tags/{name}", **schemas.of(Tag, TagTarget))
    async def set_tag(name: str, request: Request) -> Response:
        """Name a node."""
        target = await read_body(request, TagTarget)
        return json_response(await run_in_threadpool(tags.set_tag, database, name, target.ref, force=target.force))

    @app.delete("/api/tags/{name}", **schemas.of(Tag))
    def remove_tag(name: str) -> Response:
        """Remove a tag. The node stays."""
        return json_response(tags.remove_tag(database, name))

    @app.get("/api/stats", **schemas.of(Stats))
    def get_stats(where: WhereQuery) -> Response:
        """The store's size, and totals for the attempts that meet every condition."""
        return json_response(stats.stats(database, where))

    @app.post("/api/verify", **schemas.of(Verification))
    def verify_store() -> Response:
        """Read everything back and check it."""
        return json_response(verify.verify(database))
