"""The private routes of the dashboard's fork and replay forms, which show each call as soon as it is answered."""

from fastapi import FastAPI, Request, Response

from forkmind.capture.recorder.sender import Sender
from forkmind.history.models import Model, Summary
from forkmind.history.read.listing import summaries
from forkmind.history.read.refs import attempt_ref, resolve
from forkmind.server.cancelling import Emit, event_stream
from forkmind.server.dispatching import dispatcher_of
from forkmind.server.route_support import Problem, Schemas, json_response, read_body
from forkmind.settings import Settings
from forkmind.store import graph
from forkmind.store.database import Database
from forkmind.timetravel.edit.dispatch import Branch, Dispatcher
from forkmind.timetravel.edit.edits import Edit
from forkmind.timetravel.edit.prepare import editable_request
from forkmind.timetravel.resend.fork import fork
from forkmind.timetravel.resend.replay import Replay, replay
from forkmind.timetravel.resend.replay_path import possible_ends
from forkmind.wire.jsontext import dumps, indent

_MAX_ENDS = 50


class ForkRequest(Model, frozen=True, forbid_unknown_fields=True):
    """A node to fork, and an edit for each branch. With no edits, the request is sent again as it is."""

    ref: str
    edits: tuple[Edit, ...] = ()
    samples: int = 1


class ReplayForm(Model, frozen=True, forbid_unknown_fields=True):
    """The attempt to replay from, the edit, and where to end."""

    ref: str
    edit: Edit
    leaf: str | None = None
    ignore_args: bool = False


class ResendEvent(Model, frozen=True, omit_defaults=True):
    """Progress of a fork or a replay. The last event has `done` or `problem`.

    `branch` is the call at `index` in the order asked. `replay` comes before the first call, and again at the end.
    """

    index: int | None = None
    branch: Branch | None = None
    notes: list[str] | None = None
    replay: Replay | None = None
    done: bool = False
    problem: Problem | None = None


def add_resending_routes(
    app: FastAPI, schemas: Schemas, settings: Settings, database: Database, sender: Sender
) -> None:
    def dispatcher_for(request: Request) -> Dispatcher:
        return dispatcher_of(request, settings, database, sender)

    @app.post("/api/ui/fork", **schemas.of(ResendEvent, ForkRequest, "text/event-stream"))
    async def stream_fork(request: Request) -> Response:
        body = await read_body(request, ForkRequest)
        return event_stream(lambda emit: _report_fork(dispatcher_for(request), body, emit))

    @app.post("/api/ui/replay", **schemas.of(ResendEvent, ReplayForm, "text/event-stream"))
    async def stream_replay(request: Request) -> Response:
        body = await read_body(request, ReplayForm)
        return event_stream(lambda emit: _report_replay(dispatcher_for(request), body, emit))

    @app.get("/api/ui/request-text/{ref}", **schemas.of(str))
    def get_request_text(ref: str) -> Response:
        """The request to edit, as text, since a browser that parses it rounds numbers and reorders fields."""
        return json_response(indent(dumps(editable_request(database, ref))).decode())

    @app.get("/api/ui/replay-ends/{ref}", **schemas.of(list[Summary]))
    def list_replay_ends(ref: str) -> Response:
        """Where a replay from this attempt can end, the default first."""
        with database.read() as connection:
            ends = possible_ends(connection, resolve(connection, ref))[:_MAX_ENDS]
            return json_response(summaries(connection, [end.attempt for end in ends]))

    @app.get("/api/ui/attempt-refs", **schemas.of(dict[str, str]))
    def get_attempt_refs(ids: str) -> Response:
        """The ref of each stored attempt, by its id. A sample's number changes when an earlier one ends after it."""
        refs = {}
        with database.read() as connection:
            for attempt_id in ids.split(","):
                if attempt := graph.attempt_with_id(connection, attempt_id):
                    node = graph.node_at(connection, attempt.node_seq)
                    refs[attempt_id] = attempt_ref(connection, node.id, attempt_id)
        return json_response(refs)


async def _report_fork(dispatcher: Dispatcher, body: ForkRequest, emit: Emit) -> None:
    def report(index: int, branch: Branch, notes: list[str]) -> None:
        emit(ResendEvent(index=index, branch=branch, notes=notes))

    await fork(dispatcher, body.ref, body.edits, body.samples, on_branch=report)
    emit(ResendEvent(done=True))


async def _report_replay(dispatcher: Dispatcher, body: ReplayForm, emit: Emit) -> None:
    def report(so_far: Replay) -> None:
        if so_far.steps:
            emit(ResendEvent(index=len(so_far.steps) - 1, branch=so_far.steps[-1], notes=so_far.notes))
        else:
            emit(ResendEvent(replay=so_far, notes=so_far.notes))

    result = await replay(dispatcher, body.ref, body.leaf, body.edit, ignore_args=body.ignore_args, on_progress=report)
    emit(ResendEvent(replay=result, notes=result.notes, done=True))
