"""Shares each step's tokens and cost out among its pieces, and sums them over the run.

A step charges its groups, and not each piece. Every group then passes its sum on to its members once, so the time is
in proportion to the number of distinct groups.
"""

from collections import defaultdict
from collections.abc import Iterable

from forkmind.explain.context import Carried, ContextPiece, Group
from forkmind.explain.rates import cache_counts
from forkmind.explain.steps import ExplainedStep


def fill_in_carried(steps: Iterable[ExplainedStep]) -> None:
    """Set `carried` on each piece of these steps."""
    ledger = _Ledger()
    for step in steps:
        ledger.add_step(step)
    ledger.pass_down()


class _Ledger:
    """What groups have been charged for each unit of their size, and have not yet passed on."""

    def __init__(self) -> None:
        self._by_height: dict[int, dict[Group, Carried]] = defaultdict(lambda: defaultdict(Carried))

    def add_step(self, step: ExplainedStep) -> None:
        if not step.was_read:
            self._charge(step.context, Carried(last_step=step.number))
            return
        rates = step.rates
        scale = step.scale
        cost = rates.input * scale if rates else None
        self._charge(step.context, Carried(times=1, tokens=scale, cost=cost, last_step=step.number))

        # A cache holds a request's start. What was written to it follows what was read from it.
        read, written = cache_counts(step.reply.usage, step.tokens)
        if rates:
            surcharge = Carried(cost=(rates.cache_write - rates.input) * scale)
            self._charge_start(step.context, (read + written) / scale, surcharge)
        discount = (rates.cache_read - rates.cache_write) * scale if rates else None
        self._charge_start(step.context, read / scale, Carried(cached_tokens=scale, cost=discount))

    def pass_down(self) -> None:
        for height in range(max(self._by_height, default=0), 0, -1):
            for group, charge in self._by_height.pop(height, {}).items():
                for member in group.members:
                    self._charge(member, charge)

    def _charge(self, member: ContextPiece | Group, charge: Carried) -> None:
        if isinstance(member, ContextPiece):
            _add(member.carried, charge, member.size)
        else:
            _add(self._by_height[member.height][member], charge, 1)

    def _charge_start(self, group: Group, size: float, charge: Carried) -> None:
        """Charge only the first `size` units of a group."""
        members = list(reversed(group.members))
        while members and size > 0:
            member = members.pop()
            if member.size <= size:
                self._charge(member, charge)
                size -= member.size
            elif isinstance(member, Group):
                members = list(reversed(member.members))
            else:
                _add(member.carried, charge, size)
                return


def _add(total: Carried, charge: Carried, units: float) -> None:
    total.times += charge.times
    total.tokens += charge.tokens * units
    total.cached_tokens += charge.cached_tokens * units
    total.last_step = max(total.last_step, charge.last_step)
    if charge.cost is not None:
        total.cost = (total.cost or 0) + charge.cost * units
