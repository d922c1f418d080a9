"""Reading recorded attempts as a test's steps, whose requests share their messages."""

from forkmind.errors import InputError
from forkmind.history.read.nodes import read_attempt, turn_of
from forkmind.history.read.refs import Located
from forkmind.history.read.request_reader import RequestReader
from forkmind.history.records import Reconstructed
from forkmind.regression.limits import PaidAnswer
from forkmind.regression.model import BaselineAnswer, Step, Target
from forkmind.regression.request_pool import RequestPool, is_same_request
from forkmind.store.database import Connection
from forkmind.timetravel.edit.prepare import Source
from forkmind.wire.jsontext import Json


class StepReader:
    """Reads the steps of one path. It holds each message once, so nothing may change what it returns."""

    def __init__(self, *, system: str | None = None, tools: list[Json] | None = None, model: str | None = None) -> None:
        """`system` and `tools` take the place of each request's own. `model` is for an import that names none."""
        self._system = system
        self._tools = tools
        self._model = model or None
        self.marks: list[Reconstructed] = []  # Of the reconstructed steps that were read.
        self.answers: list[PaidAnswer] = []  # Of all the steps that were read.
        self._requests = RequestReader()
        self._pool = RequestPool()

    def says_same(self, connection: Connection, located: Located, step: Step) -> bool:
        """Return whether a recorded attempt has this step's request and answer."""
        request = self._pool.share(step.dialect, step.request)  # First, so that its long texts are not saved again.
        recorded = self.step(connection, located)
        if recorded.dialect is not step.dialect or recorded.answer != step.answer:
            return False
        return is_same_request(step.dialect, recorded.request, request)

    def step(self, connection: Connection, located: Located) -> Step:
        """Make a test's step from a recorded attempt. Its request still holds any credentials."""
        _, outcome = read_attempt(located.node, located.attempt)
        turn = turn_of(outcome)
        if turn.state != "complete":
            raise InputError(
                f"Node {located.node.id} has no complete answer to pin ({turn.error}). Choose another node."
            )
        source = Source.load(connection, self._requests, located)
        source = source.filled(system=self._system, tools=self._tools, model=self._model)
        if source.meta.reconstructed:
            self.marks.append(source.meta.reconstructed)
        self.answers.append(PaidAnswer(turn=turn, cost=source.meta.cost, duration_ms=source.meta.duration_ms))
        # A fork to another provider is pinned there. A served answer is pinned where it first came from.
        meta = source.route if source.meta.served_from else source.meta
        return Step(
            target=Target.of(meta, source.dialect),
            request=self._pool.share_next(source.dialect, source.request),
            answer=BaselineAnswer.of(turn),
            node_id=located.node.id,
            attempt_id=located.attempt.id,
        )
