"""Getting answers to probes: first those that earlier blames recorded, and then new ones.

Only a complete answer is ever given out, and `take` gives none twice. So a cause is confirmed on fresh answers.
"""

import asyncio
import copy
import dataclasses
from collections.abc import Callable
from dataclasses import dataclass, field

from forkmind.blame.options import BlameOptions
from forkmind.blame.search import BudgetSpent
from forkmind.blame.subject import Probe
from forkmind.history.models import Turn
from forkmind.history.read.nodes import read_attempt, turn_of
from forkmind.history.records import NewAttempt
from forkmind.regression.budget import Budget
from forkmind.regression.retry import NoAnswerError, until_complete
from forkmind.store import graph
from forkmind.timetravel.edit.dispatch import Branch, Dispatcher

# One answer of a hundred that is lost must not end a blame, so a sample whose retries ran out is begun again.
_FAILURES_PER_SAMPLE = 6


@dataclass(kw_only=True)
class _Answers:
    """The answers to one request: the recorded ones, and after them those that were asked for."""

    recorded: list[Turn]
    sent: list[asyncio.Task[Turn]] = field(default_factory=list)
    taken: int = 0
    reused: int = 0


class Prober:
    """Sends the probes of one blame, within its budget. Whatever stops it is raised as BudgetSpent."""

    def __init__(self, dispatcher: Dispatcher, options: BlameOptions, budget: Budget) -> None:
        self.notes: list[str] = []
        self.stopped_because: str | None = None
        self._dispatcher = dispatcher
        self._options = options
        self._budget = budget
        self._answers: dict[tuple[str, str, str], _Answers] = {}
        self._in_order = asyncio.Lock()  # Callers get their answers in the order asked, as a later blame's will.
        self._jobs = asyncio.Semaphore(options.jobs)

    @property
    def reused(self) -> int:
        return sum(answers.reused for answers in self._answers.values())

    async def take(self, make_probe: Callable[[], Probe], count: int) -> list[Turn]:
        """Return answers that have not been taken before. `make_probe` is called in a thread."""
        async with self._in_order:
            probe, answers = await self._answers_to(make_probe)
            start = answers.taken
            answers.taken += count
        return await self._between(probe, answers, start, start + count)

    async def peek(self, make_probe: Callable[[], Probe], count: int) -> list[Turn]:
        """Return a request's first answers, and leave them to be taken."""
        async with self._in_order:
            probe, answers = await self._answers_to(make_probe)
        return await self._between(probe, answers, 0, count)

    def stop(self, reason: str) -> None:
        """Send nothing more, and give up the calls in flight."""
        self.stopped_because = self.stopped_because or reason
        for task in self._tasks():
            task.cancel()

    async def close(self) -> None:
        """Return when every call is over, and recorded as far as it got."""
        for task in self._tasks():
            if not task.cancelling():
                task.cancel()
        await asyncio.gather(*self._tasks(), return_exceptions=True)

    def _tasks(self) -> list[asyncio.Task[Turn]]:
        return [task for answers in self._answers.values() for task in answers.sent]

    async def _answers_to(self, make_probe: Callable[[], Probe]) -> tuple[Probe, _Answers]:
        probe = await asyncio.to_thread(make_probe)
        key = (probe.node_key, probe.call.provider.upstream, probe.call.path)
        if key not in self._answers:
            recorded = [] if self._options.fresh else await asyncio.to_thread(self._recorded, probe)
            self._answers[key] = _Answers(recorded=recorded)
        return probe, self._answers[key]

    def _recorded(self, probe: Probe) -> list[Turn]:
        """Read the answers that this host gave to earlier probes with this request, oldest first."""
        with self._dispatcher.database.read() as connection:
            node_seq = graph.node_seqs(connection, [probe.node_key]).get(probe.node_key)
            if node_seq is None:
                return []
            node = graph.node_at(connection, node_seq)
            rows = graph.attempts_of(connection, node_seq)
        turns = []
        for row in rows:
            meta, outcome = read_attempt(node, row)
            went_there = (meta.upstream, meta.path) == (probe.call.provider.upstream, probe.call.path)
            is_sample = meta.probe and not meta.served_from  # A bisect's reruns are served copies of one answer.
            is_trusted = probe.call.labels.received or not meta.received
            if is_sample and is_trusted and went_there and outcome.state == "complete":
                turns.append(turn_of(outcome))
        return turns

    async def _between(self, probe: Probe, answers: _Answers, start: int, end: int) -> list[Turn]:
        recorded_count = len(answers.recorded)
        answers.reused = max(answers.reused, min(end, recorded_count))
        first_sent = max(start - recorded_count, 0)
        end_sent = max(end - recorded_count, 0)
        # Places that an ended budget left empty are filled again, since calls may have been held back.
        for index, task in enumerate(answers.sent[first_sent:end_sent], first_sent):
            if task.done() and (task.cancelled() or task.exception()):
                answers.sent[index] = asyncio.create_task(self._answer(probe))
        while len(answers.sent) < end_sent:
            answers.sent.append(asyncio.create_task(self._answer(probe)))

        turns = answers.recorded[start:end]
        for result in await asyncio.gather(*answers.sent[first_sent:end_sent], return_exceptions=True):
            if isinstance(result, asyncio.CancelledError):
                raise BudgetSpent(self.stopped_because)
            if isinstance(result, BaseException):
                raise result
            turns.append(result)
        return turns

    async def _answer(self, probe: Probe) -> Turn:
        failures = 0
        async with self._jobs:
            while True:
                try:
                    _, branch = await until_complete(lambda: self._send_once(probe), self._options.retries)
                    return branch.turn
                except NoAnswerError as error:
                    failures += self._options.retries + 1
                    if not error.may_pass or failures >= _FAILURES_PER_SAMPLE:
                        reason = f"A probe got no answer: {str(error).rstrip('.')}."
                        self.stopped_because = self.stopped_because or reason
                        raise BudgetSpent(reason) from error

    async def _send_once(self, probe: Probe) -> tuple[NewAttempt, Branch]:
        if self.stopped_because:
            raise BudgetSpent(self.stopped_because)
        call = dataclasses.replace(probe.call, placement=copy.copy(probe.call.placement), notes=list(probe.call.notes))
        timeout_s = self._options.timeout_s
        with self._budget.spending():
            try:
                async with asyncio.timeout(timeout_s):
                    attempt, branch = await self._dispatcher.send(probe.destination, call, None, self.notes)
            except TimeoutError:
                self._budget.failed += 1
                raise NoAnswerError(f"none came within {timeout_s:g} s; raise the timeout") from None
            self._budget.add(branch)
        return attempt, branch
