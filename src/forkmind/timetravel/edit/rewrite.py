"""The one place where a request is edited and made fit for its host. Forks, replays and reruns all come here.

`RequestRewriter.rewrite` tells the steps in order. `finish` comes last and apart, with the hint and the rules of the
model and host. A replay keeps its history without those, and adds them to each request anew.
"""

from dataclasses import dataclass
from typing import Any

from forkmind.providers.registry import Provider
from forkmind.timetravel.edit.edits import Edit, edit_settings
from forkmind.timetravel.edit.rules.fitting import ModelRules
from forkmind.timetravel.histories import editable, same_request
from forkmind.timetravel.jsonpath import steps_of
from forkmind.wire.dialect import Dialect
from forkmind.wire.editing import without_cache_markers
from forkmind.wire.jsontext import Json

_REASONING_NOTE = "Earlier reasoning was left out, because the provider would refuse it after this edit."


@dataclass(frozen=True, kw_only=True, repr=False)
class HistorySource:
    """Where a request's history came from. That decides which of the reasoning in it a provider still accepts."""

    request: Json | None  # The request that had this history. None after a translation, which carries no reasoning.
    model: str | None
    foreign: bool  # It came from another provider than the one that it goes to.


@dataclass(frozen=True, kw_only=True, repr=False)
class RequestRewriter:
    """Makes the user's edit in requests that go to one provider and path.

    A request and its history's list are rewritten in place. The items in that list are replaced, and never changed.
    """

    dialect: Dialect
    provider: Provider
    path: str  # Where a path names the model, this one names the new model already.
    edit: Edit
    notes: list[str]  # Gets what the user should be told of changes that they did not ask for.
    typed_fields: tuple[str, ...] = ()  # Those that the user changed by editing the whole request.

    def model_of(self, request: Json) -> str | None:
        """The model that will answer, whether the body or the path names it."""
        return self.dialect.head(self.path, request).model

    def rewrite(
        self,
        request: Json,
        source: HistorySource,
        *,
        live_from: int | None = None,
        recorded: Json | None = None,
        note_reasoning: bool = False,
    ) -> None:
        """Make the edit's settings, and then take out what they have made invalid.

        `live_from` is for a rerun: the messages from this index on were made under the edit, so it leaves their
        reasoning valid. `recorded` is for a fork: a request that still equals it is not made fit, so that it is
        another attempt of its node. With `note_reasoning`, the user is told when reasoning is left out.
        """
        # 1. Change the prompt, the model and other fields. That can change the number of system messages.
        live_count = 0 if live_from is None else len(self._history(request)[live_from:])
        edit_settings(self.dialect, request, self.edit)

        # 2. Set aside the messages that this provider has seen under this edit.
        older_count = max(0, len(self._history(request)) - live_count)
        live_items = self._history(request)[older_count:]
        del self._history(request)[older_count:]

        # 3. Take out of the older history what this model and provider would refuse.
        dropped = self._drop_stale_reasoning(request, source)
        if dropped and note_reasoning:
            self.notes.append(_REASONING_NOTE)
        if source.foreign:
            self._fit_to_dialect(request, foreign=True)

        # 4. Put the newer history back.
        self._drop_reasoning_after_hint(live_items, 0)
        self._history(request).extend(live_items)

        # 5. Meet the dialect's rules.
        if source.foreign or recorded is None or not same_request(request, recorded):
            self._fit_to_dialect(request, foreign=False)

    def refit(self, request: Json, source: HistorySource, *, reply_at: int) -> None:
        """Mend a rewritten request that has since been given another history, with a new reply at `reply_at`.

        The settings are not made again, since removing `tools.0` twice would remove two tools.
        """
        self._drop_stale_reasoning(request, source)
        self._drop_reasoning_after_hint(self._history(request), reply_at)
        self._fit_to_dialect(request, foreign=False)

    def finish(self, request: Json, hint: str | None, notes: list[str], *, accepted: Json | None) -> Json:
        """A rewritten request as it is sent: with the hint, and as its model and host take it. `request` is unchanged.

        `accepted` is the request before the edit, if this provider took it or its client meant it for this provider.
        """
        model = self.model_of(request)
        rules = ModelRules(self.dialect, self.provider, model)
        if hint:
            request = editable(self.dialect, request)
            self.dialect.editor.add_hint(request, hint, rules.hint_role)
        if accepted is not None and self.model_of(accepted) != model:
            accepted = None
        users_paths = (*self.edit.set, *self.edit.unset, *self.typed_fields)
        return rules.fit(request, notes, users_paths=users_paths, accepted=accepted)

    def _fit_to_dialect(self, request: Json, *, foreign: bool) -> None:
        """Remove what the dialect does not allow beside the rest, unless the user set it."""
        users_names = [steps_of(path)[0] for path in (*self.edit.set, *self.typed_fields)]
        users_fields = {name: request[name] for name in users_names if name in request}
        self.dialect.editor.fit(request, foreign=foreign)
        request.update(users_fields)

    def _drop_stale_reasoning(self, request: Json, source: HistorySource) -> int:
        """Remove reasoning that was signed by another model, or that followed other text. Returns how much."""
        if source.request is None:
            return 0
        history = self._history(request)
        if source.foreign or self.model_of(request) != source.model:
            return self.dialect.editor.drop_signed_reasoning(history)
        return self.dialect.editor.drop_bound_reasoning(history, _first_change(self.dialect, source.request, request))

    def _drop_reasoning_after_hint(self, items: list[Any], start: int) -> None:
        """The replies from `start` on followed the hint, which has since moved to the end."""
        if self.edit.hint:
            self.dialect.editor.drop_bound_reasoning(items, start)

    def _history(self, request: Json) -> list[Any]:
        items: list[Any] = request[self.dialect.history_field]
        return items


def _first_change(dialect: Dialect, before: Json, after: Json) -> int:
    """The index of the first message that is different, or that follows different tools or instructions."""
    if before.get(dialect.tools_field) != after.get(dialect.tools_field):
        return 0
    if dialect.system_field and before.get(dialect.system_field) != after.get(dialect.system_field):
        return 0
    new_items = dialect.history(after)
    for index, (old, new) in enumerate(zip(dialect.history(before), new_items, strict=False)):
        if old is not new and old != new and without_cache_markers(old) != without_cache_markers(new):
            return index
    return len(new_items)
