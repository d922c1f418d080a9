"""What is kept of a call that a test has made, until the test is over."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from forkmind.history.files.background_answers import finished_meta
from forkmind.history.other_calls import NewOtherCall
from forkmind.history.records import AttemptMeta, NewAttempt
from forkmind.regression.request_pool import FoldedRequest, RequestPool
from forkmind.store.packing import CompressedBody
from forkmind.wire.dialect import Dialect
from forkmind.wire.jsontext import Json
from forkmind.wire.replies import ReplyOutcome


@dataclass(kw_only=True)
class MadeCall:
    """An attempt whose request is in the test's pool, and so costs only what is new in it."""

    dialect: Dialect
    kept_request: FoldedRequest | bytes  # The body itself, if that is no JSON object.
    request_size: int  # In bytes.
    meta: AttemptMeta
    body: CompressedBody  # Of the response.

    @staticmethod
    def of(attempt: NewAttempt, pool: RequestPool, decoded: Json | None = None) -> "MadeCall":
        """`decoded` is the attempt's request, if the pool has decoded it already."""
        sent = attempt.request
        if decoded is None:
            decoded = pool.decode(sent.dialect, sent.body())
        return MadeCall(
            dialect=sent.dialect,
            kept_request=sent.body() if decoded is None else pool.fold(sent.dialect, decoded),
            request_size=sent.size,
            meta=attempt.meta,
            body=attempt.body,
        )

    @property
    def request(self) -> Json | bytes:
        return self.kept_request if isinstance(self.kept_request, bytes) else self.kept_request.whole()

    def finished_by(self, polls: Mapping[str, NewOtherCall]) -> "MadeCall":
        """This call with its final answer, if that came to one of the polls. They are given by the response's id."""
        if not polls or self.outcome.state != "incomplete":
            return self
        poll = polls.get(self.outcome.reply.response_id or "")
        return replace(self, meta=finished_meta(self.meta, poll), body=poll.body) if poll else self

    @cached_property
    def outcome(self) -> ReplyOutcome:
        return self.meta.outcome(self.dialect, bytes(self.body))
