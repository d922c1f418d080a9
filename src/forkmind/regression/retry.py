"""Sending a test's calls: recorded as a test run's, limited in time, and retried as the provider asks."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime

from forkmind.capture.call import Call
from forkmind.errors import ForkMindError
from forkmind.history.records import AttemptMeta, NewAttempt
from forkmind.regression.budget import Budget
from forkmind.regression.options import RunOptions
from forkmind.timetravel.edit.destination import Destination
from forkmind.timetravel.edit.dispatch import Branch, Dispatcher

_MAX_WAIT_S = 300  # A provider that asks for more is not waited for.
_FIRST_BACKOFF_S = 0.5
_MAX_BACKOFF_S = 30


class NoAnswerError(ForkMindError):
    """A call gave no complete answer, so whatever depends on it fails."""

    may_pass = False  # The retries ran out, and the fault is of a kind that passes.
    status: int | None = None  # Of the last response.


def _asked_wait_s(headers: dict[str, str]) -> float | None:
    """Return how long the provider asks us to wait, which it may give in milliseconds, in seconds or as a date."""
    with suppress(KeyError, ValueError):
        return float(headers["retry-after-ms"]) / 1000
    with suppress(KeyError, ValueError):
        return float(headers["retry-after"])
    with suppress(KeyError, ValueError, OverflowError):
        return parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time()
    return None


def _is_worth_retrying(meta: AttemptMeta) -> bool:
    advice = meta.response_headers.get("x-should-retry")
    if advice in ("true", "false"):
        return advice == "true"
    status = meta.status or 0
    return status in (408, 409, 429) or status >= 500 or status < 300  # A 200 can be cut, or hold an error.


def _wait_s(meta: AttemptMeta, retries_so_far: int) -> float | None:
    """Return how long to wait after a failed attempt, or None when trying again is of no use."""
    if not _is_worth_retrying(meta):
        return None
    wait_s = _asked_wait_s(meta.response_headers)
    if wait_s is None:
        wait_s = min(_FIRST_BACKOFF_S * 2**retries_so_far, _MAX_BACKOFF_S)
    return max(wait_s, 0) if wait_s <= _MAX_WAIT_S else None


async def until_complete(
    send_once: Callable[[], Awaitable[tuple[NewAttempt, Branch]]], max_retries: int
) -> tuple[NewAttempt, Branch]:
    """Send until the answer is complete, waiting as the provider asks. Raises NoAnswerError when it gives up."""
    retries = 0
    while True:
        attempt, branch = await send_once()
        if branch.turn.state == "complete":
            return attempt, branch
        wait_s = _wait_s(attempt.meta, retries)
        if wait_s is None or retries >= max_retries:
            status = f"HTTP {branch.status}: " if (branch.status or 0) >= 300 else ""
            error = NoAnswerError(f"{status}{branch.turn.error}{_advice(branch)}")
            error.may_pass = wait_s is not None
            error.status = branch.status
            raise error
        await asyncio.sleep(wait_s)
        retries += 1


@dataclass(kw_only=True)
class RetryingSender:
    """Sends the calls of one trial."""

    dispatcher: Dispatcher
    options: RunOptions
    test_name: str
    run_id: str
    step_numbers: Iterator[int]  # Shared by all the trials of the run.
    notes: list[str]
    budget: Budget = field(default_factory=Budget)  # Shared too.
    sent: list[Branch] = field(default_factory=list)  # Every call, with the retries and the judge's.

    async def send(self, destination: Destination, make_call: Callable[[], Call]) -> tuple[NewAttempt, Branch]:
        """Send a call until its answer is complete. Raises NoAnswerError when it gives up."""
        return await until_complete(lambda: self._send_once(destination, make_call()), self.options.retries)

    async def _send_once(self, destination: Destination, call: Call) -> tuple[NewAttempt, Branch]:
        call.labels.test = self.test_name
        call.labels.run = self.run_id
        call.labels.step = next(self.step_numbers)
        try:
            with self.budget.spending():
                async with asyncio.timeout(self.options.timeout_s):
                    attempt, branch = await self.dispatcher.send(destination, call, None, self.notes)
        except TimeoutError:
            raise NoAnswerError(f"no answer within {self.options.timeout_s:g} s; raise the timeout") from None
        self.budget.add(branch)
        self.sent.append(branch)
        return attempt, branch


def _advice(branch: Branch) -> str:
    if not branch.refused_parameter:
        return ""
    return f" (unset `{branch.refused_parameter}` to send the call without it)"
