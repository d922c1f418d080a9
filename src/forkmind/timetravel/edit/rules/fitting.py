"""Applying the table of rules to one request.

Two things outrank the table: what the user set, and what this model at this host is known to have accepted.
"""

from collections.abc import Iterable, Sequence

from forkmind.providers.registry import Provider
from forkmind.timetravel.edit.rules.fields import Change
from forkmind.timetravel.edit.rules.table import RULES, RequestRule
from forkmind.timetravel.jsonpath import steps_of
from forkmind.wire.dialect import Dialect
from forkmind.wire.editing import HintRole
from forkmind.wire.jsontext import Json


class ModelRules:
    """The rules for one model at one provider, in one dialect."""

    def __init__(self, dialect: Dialect, provider: Provider, model: str | None) -> None:
        self._name = model or provider.name
        self._rules = [
            rule
            for rule in RULES
            if dialect.name in rule.dialects and rule.audience.includes(provider, str(model or ""))
        ]

    @property
    def hint_role(self) -> HintRole:
        roles = [rule.hint_role for rule in self._rules if rule.hint_role]
        return roles[-1] if roles else "user"

    @property
    def default_max_tokens(self) -> int | None:
        """The limit to send where one is required and none was given. None leaves it to the dialect."""
        limits = [rule.default_max_tokens for rule in self._rules if rule.default_max_tokens]
        return max(limits, default=None)

    def with_default_limit(self, request: Json) -> Json:
        """For a request that was written with no token limit. If its dialect put one in, that must hold thinking."""
        if "max_tokens" in request and self.default_max_tokens:
            return {**request, "max_tokens": self.default_max_tokens}
        return request

    def fit(
        self, request: Json, notes: list[str], *, users_paths: Sequence[str] = (), accepted: Json | None = None
    ) -> Json:
        """The request as the model takes it. It shares its parts with the old one, which is left as it was.

        Parameters at `users_paths` stay as they are. `accepted` is a request that this model at this host took.
        """
        for rule in self._rules:
            if rule.when and not rule.when(request):
                continue
            for change in rule.changes:
                changed = change.apply(request)
                if changed == request or _touches(change, users_paths) or _is_disproved(rule, change, accepted):
                    continue
                request = changed
                if change.note:
                    notes.append(f"{self._name} {change.note}.")
        return request

    def fit_new(self, request: Json) -> Json:
        """Fit a request that ForkMind wrote from nothing, with no token limit. It has nothing of the user's to lose."""
        return self.fit(self.with_default_limit(request), notes=[])


def _touches(change: Change, paths: Iterable[str]) -> bool:
    """Whether one of the paths is the changed parameter, lies inside it, or holds it."""
    if change.path is None:
        return False
    for path in paths:
        shared_steps = zip(steps_of(change.path), steps_of(path), strict=False)
        if all(step == other for step, other in shared_steps):
            return True
    return False


def _is_disproved(rule: RequestRule, change: Change, accepted: Json | None) -> bool:
    """Whether the host took a request that the rule says it refuses. A gateway may be laxer than the model's maker."""
    if accepted is None or (rule.when and not rule.when(accepted)):
        return False
    return change.apply(accepted) != accepted
