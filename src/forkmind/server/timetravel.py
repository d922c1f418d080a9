"""The routes that fork a node, replay a path and compare the results."""

from fastapi import FastAPI, Request, Response

from forkmind.capture.recorder.sender import Sender
from forkmind.errors import NotFoundError
from forkmind.server.cancelling import while_connected
from forkmind.server.dispatching import dispatcher_of
from forkmind.server.resending import ForkRequest, add_resending_routes
from forkmind.server.route_support import Problem, Schemas, json_response, read_body
from forkmind.settings import Settings
from forkmind.store.database import Database
from forkmind.timetravel.compare import Comparison, compare
from forkmind.timetravel.edit.dispatch import Dispatcher
from forkmind.timetravel.edit.edits import Edit
from forkmind.timetravel.edit.prepare import editable_request
from forkmind.timetravel.resend.fork import Fork, fork
from forkmind.timetravel.resend.replay import Replay, replay
from forkmind.wire.jsontext import Json

# npm ForkMind's words for a replay that has no node to start from.
_NPM_REPLAY_ERROR = "fromNodeId (existing) and request are required"


class ReplayRequest(Edit, frozen=True, kw_only=True):
    """An edit, and the path to send again. Without `leafId` it runs to the newest leaf."""

    from_node_id: str = ""
    leaf_id: str | None = None
    ignore_args: bool = False


def add_timetravel_routes(
    app: FastAPI, schemas: Schemas, settings: Settings, database: Database, sender: Sender
) -> None:
    add_resending_routes(app, schemas, settings, database, sender)

    def dispatcher_for(request: Request) -> Dispatcher:
        return dispatcher_of(request, settings, database, sender)

    @app.get("/api/node/{ref}/request", **schemas.of(Json))
    def get_editable_request(ref: str) -> Response:
        """A node's request with the history that its provider holds filled in."""
        return json_response(editable_request(database, ref))

    @app.post("/api/fork", **schemas.of(Fork, ForkRequest))
    async def fork_node(request: Request) -> Response:
        """Send a node's request again, `samples` times for each edit. A failed branch makes `ok` false."""
        body = await read_body(request, ForkRequest)
        forking = fork(dispatcher_for(request), body.ref, body.edits, body.samples)
        return json_response(await while_connected(request, forking))

    @app.post("/api/replay", **schemas.of(Replay, ReplayRequest))
    async def replay_path(request: Request) -> Response:
        """Send a path again after an edit. A failed call gives 502, with the nodes made so far."""
        body = await read_body(request, ReplayRequest)
        if not body.from_node_id:
            return json_response(Problem(_NPM_REPLAY_ERROR, "Name the first node to replay in `fromNodeId`."), 400)
        edit_fields = {name: getattr(body, name) for name in Edit.__struct_fields__}
        edit = Edit(**edit_fields)
        replaying = replay(dispatcher_for(request), body.from_node_id, body.leaf_id, edit, ignore_args=body.ignore_args)
        try:
            result = await while_connected(request, replaying)
        except NotFoundError as error:
            return json_response(Problem(_NPM_REPLAY_ERROR, str(error)), 400)
        return json_response(result, 502 if result.error else 200)

    @app.get("/api/diff", **schemas.of(Comparison))
    def diff(a: str, b: str) -> Response:
        """Compare two nodes, two attempts or two runs."""
        return json_response(compare(database, a, b))
