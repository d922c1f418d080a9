"""A test's calls: recorded as a test run's, limited in time, and retried as the provider asks."""

import asyncio
import itertools
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime

from forkmind.capture.call import Call
from forkmind.errors import ForkMindError
from forkmind.history.records import AttemptMeta, NewAttempt
from forkmind.regression.options import RunOptions
from forkmind.timetravel.edit.destination import Destination
from forkmind.timetravel.edit.dispatch import Branch, Dispatcher

_MAX_WAIT_S = 300
_FIRST_WAIT_S = 0.5


class NoAnswerError(ForkMindError):
    """A call gave no complete answer, so whatever depends on it fails."""


def _asked_wait_s(headers: dict[str, str]) -> float | None:
    with suppress(KeyError, ValueError):
        return float(headers["retry-after-ms"]) / 1000
    with suppress(KeyError, ValueError):
        return float(headers["retry-after"])
    with suppress(KeyError, ValueError, OverflowError):
        return parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time()
    return None


def _wait_s(meta: AttemptMeta, retried: int) -> float | None:
    """None when trying again is of no use."""
    status, advice = meta.status or 0, meta.response_headers.get("x-should-retry")
    passing = status in (408, 409, 429) or status >= 500 or status < 300  # A 200 can be cut, or hold an error.
    if advice == "false" or not (passing or advice == "true"):
        return None
    asked = _asked_wait_s(meta.response_headers)
    wait_s = min(_FIRST_WAIT_S * 2**retried, 30) if asked is None else asked
    return max(wait_s, 0) if wait_s <= _MAX_WAIT_S else None


@dataclass
class RetryingSender:
    """Belongs to one trial. `sent` holds each of its calls, retries and the judge's included."""

    context: Dispatcher
    options: RunOptions
    test: str
    run: str
    steps: Iterator[int]
    notes: list[str]
    sent: list[Branch] = field(default_factory=list)

    async def ask(self, to: Destination, make: Callable[[], Call]) -> tuple[NewAttempt, Branch]:
        for retried in itertools.count():
            call = make()
            call.labels.test = self.test
            call.labels.run = self.run
            call.labels.step = next(self.steps)
            try:
                async with asyncio.timeout(self.options.timeout_s):
                    made, branch = await self.context.send(to, call, None, self.notes)
            except TimeoutError:
                raise NoAnswerError(f"no answer within {self.options.timeout_s:g} s; raise --timeout") from None
            self.sent.append(branch)
            if branch.turn.state == "complete":
                break
            if retried == self.options.retries or (wait_s := _wait_s(made.meta, retried)) is None:
                status = f"HTTP {branch.status}: " if (branch.status or 0) >= 300 else ""
                raise NoAnswerError(f"{status}{branch.turn.error}")
            await asyncio.sleep(wait_s)
        return made, branch
