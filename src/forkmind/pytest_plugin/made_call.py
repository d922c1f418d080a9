"""What is kept of a call that a test has made, until the test is over."""

from dataclasses import dataclass
from functools import cached_property

from forkmind.history.records import AttemptMeta, NewAttempt
from forkmind.regression.request_pool import RequestPool
from forkmind.store.packing import CompressedBody
from forkmind.wire.dialect import Dialect
from forkmind.wire.jsontext import Json
from forkmind.wire.replies import ReplyOutcome


@dataclass(kw_only=True)
class MadeCall:
    """An attempt whose request is in the test's pool, and so costs only what is new in it."""

    dialect: Dialect
    request: Json | bytes  # The body itself, if that is no JSON object.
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
            request=sent.body() if decoded is None else decoded,
            request_size=sent.size,
            meta=attempt.meta,
            body=attempt.body,
        )

    @cached_property
    def outcome(self) -> ReplyOutcome:
        return self.meta.outcome(self.dialect, bytes(self.body))
