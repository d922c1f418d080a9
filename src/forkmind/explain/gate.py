"""Checks an explanation against limits, for CI."""

import math
from collections.abc import Iterable
from typing import get_args

from forkmind.errors import InputError
from forkmind.explain.models import Explanation, FindingKind

KINDS: tuple[str, ...] = get_args(FindingKind)
_ANY = "any"


class Gate:
    """The kinds of finding that fail a run, and the most that it may cost in dollars."""

    def __init__(self, *, fail_on: Iterable[str] = (), max_cost: float | None = None) -> None:
        """Each of `fail_on` is a kind, several with commas between them, or `any`."""
        names = {name.strip() for listed in fail_on for name in listed.split(",")}
        if unknown := sorted(names - {*KINDS, _ANY}):
            raise InputError(f"{unknown[0]!r} is no kind of finding. Choose from {', '.join(KINDS)}, or {_ANY}.")
        if max_cost is not None and not (math.isfinite(max_cost) and max_cost >= 0):
            raise InputError(f"{max_cost} cannot be a limit on cost. Give dollars, from 0 up.")
        self._kinds = set(KINDS) if _ANY in names else names
        self._max_cost = max_cost

    def failures(self, explanation: Explanation) -> list[str]:
        """Why the run fails. A run without steps fails any check, since nothing of it could be checked."""
        if not explanation.steps and (self._kinds or self._max_cost is not None):
            return ["No call to a model was recorded, so there is nothing to check."]
        failures = [f"{found.kind}: {found.title}" for found in explanation.findings if found.kind in self._kinds]
        if self._max_cost is None:
            return failures
        if explanation.cost is not None and round(explanation.cost, 9) > self._max_cost:
            failures.append(f"It cost ${explanation.cost:.6g}, which is over the limit of ${self._max_cost:g}.")
        elif explanation.unpriced:
            failures.append(
                f"The cost of {explanation.unpriced:,} of its calls is unknown, so it may be over the limit. A call "
                "needs token counts from its provider, and a listed price or a [prices.MODEL] table in config.toml."
            )
        return failures
