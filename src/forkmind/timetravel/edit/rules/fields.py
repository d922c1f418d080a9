"""Changes to a request's parameters. Each returns a new request, and leaves the one that it was given alone."""

from dataclasses import dataclass
from typing import Any, Protocol

from forkmind.wire.editing import without_fields
from forkmind.wire.jsontext import Json, as_count, as_object

_ANSWER_TOKENS = 4096


class Change(Protocol):
    """One thing that is done to a request for the sake of its model or host."""

    @property
    def path(self) -> str | None:
        """The dotted path of the parameter that it changes. None for a change to the history."""

    @property
    def note(self) -> str | None:
        """What the user is told, after the name of the model or host. None if the model would see no difference."""

    def apply(self, request: Json) -> Json:
        """The changed request, which equals the old one if there was nothing to change."""


@dataclass(frozen=True)
class Drop:
    """Leaves out a parameter."""

    path: str

    @property
    def note(self) -> str:
        return f"would refuse `{self.path}` in this request, so it was left out"

    def apply(self, request: Json) -> Json:
        name, _, inner_path = self.path.partition(".")
        if not inner_path:
            return without_fields(request, name)
        inner = as_object(request.get(name))
        if inner_path not in inner:
            return request
        remainder = without_fields(inner, inner_path)
        return {**request, name: remainder} if remainder else without_fields(request, name)


@dataclass(frozen=True)
class Rename:
    """Gives a parameter another name. A value that is already under that name wins."""

    path: str
    new_name: str

    @property
    def note(self) -> str:
        return f"takes `{self.path}` as `{self.new_name}`, so it was renamed"

    def apply(self, request: Json) -> Json:
        if self.path not in request:
            return request
        renamed = without_fields(request, self.path)
        if renamed.get(self.new_name) is None:
            renamed[self.new_name] = request[self.path]
        return renamed


@dataclass(frozen=True)
class Set:
    """Gives a parameter one value."""

    path: str
    value: Any
    note: str

    def apply(self, request: Json) -> Json:
        return {**request, self.path: self.value}


class UnforceTool:
    """Lets the model choose whether to call a tool."""

    path = "tool_choice"
    note = "would refuse a forced `tool_choice` in this request, so it became auto"

    def apply(self, request: Json) -> Json:
        choice = request.get(self.path)
        kind = as_object(choice).get("type")
        if kind in ("any", "tool"):  # Anthropic's form, which may also forbid parallel calls.
            return {**request, self.path: {**without_fields(as_object(choice), "name"), "type": "auto"}}
        if choice == "required" or kind == "function":
            return {**request, self.path: "auto"}
        return request


@dataclass(frozen=True)
class DropBlankStops:
    """Leaves out stop sequences that are only whitespace."""

    path: str

    @property
    def note(self) -> str:
        return f"refuses a stop sequence of only whitespace, so that was left out of `{self.path}`"

    def apply(self, request: Json) -> Json:
        value = request.get(self.path) or []
        stops = value if isinstance(value, list) else [value]
        kept = [stop for stop in stops if str(stop).strip()]
        if kept == stops:
            return request
        return {**request, self.path: kept} if kept else without_fields(request, self.path)


class HoldThinkingBudget:
    """Raises Anthropic's token limit above the thinking budget, which is spent within it."""

    path = "max_tokens"
    note = "needs `max_tokens` to exceed the thinking budget, so it was raised"

    def apply(self, request: Json) -> Json:
        budget = as_count(as_object(request.get("thinking")).get("budget_tokens"))
        limit = as_count(request.get(self.path))
        if budget and limit and limit <= budget:
            return {**request, self.path: budget + _ANSWER_TOKENS}
        return request
