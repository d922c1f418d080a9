"""What a test run or a blame has spent, and whether it may send another call."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from forkmind.timetravel.edit.dispatch import Branch


class BudgetSpent(Exception):
    """A call may not be sent. Whoever wanted it stops, and reports what there is."""


@dataclass(kw_only=True)
class Budget:
    """Counts every call that is sent, and refuses the one that would pass a limit.

    A call's cost is known only afterwards, so each call in flight counts as the dearest so far.
    """

    max_calls: int = sys.maxsize
    max_cost: float | None = None
    dearest_call: float = 0.0
    held_back: int = 0  # Calls that are kept for later.
    calls: int = 0
    failed: int = 0
    unpriced: int = 0
    cost: float | None = None
    refusal: str | None = None  # Why the latest call that was refused was not sent.
    _in_flight: int = 0

    @contextmanager
    def spending(self) -> Iterator[None]:
        """Count the call that the block sends. Raises BudgetSpent if there is no room for it."""
        if refusal := self._reason_to_refuse():
            self.refusal = refusal
            raise BudgetSpent(refusal)
        self.calls += 1
        self._in_flight += 1
        try:
            yield
        finally:
            self._in_flight -= 1

    def add(self, branch: Branch) -> None:
        """Take note of how a call ended."""
        if branch.turn.state != "complete":
            self.failed += 1
        if branch.cost is not None:
            self.cost = (self.cost or 0) + branch.cost
            self.dearest_call = max(self.dearest_call, branch.cost)
        elif branch.turn.state != "error":
            self.unpriced += 1

    def has_room_for(self, calls: int) -> bool:
        return self._reason_to_refuse(calls) is None

    def _reason_to_refuse(self, calls: int = 1) -> str | None:
        if self.calls + self.held_back + calls > self.max_calls:
            return f"It reached the limit of {self.max_calls:,} calls."
        if self.max_cost is None:
            return None
        unknown_calls = self.unpriced + self._in_flight + self.held_back + calls
        if (self.cost or 0) + unknown_calls * self.dearest_call > self.max_cost:
            return f"Another call could pass the limit of ${self.max_cost:g}."
        return None
