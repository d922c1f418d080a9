"""A pinned test in memory. A case is a path of one step."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from msgspec.structs import replace

from forkmind.history.models import Model, Strict, Turn
from forkmind.history.records import AttemptMeta
from forkmind.providers.credentials import storable_query, storable_request_headers
from forkmind.providers.urls import without_secrets
from forkmind.regression.assertions import Assertions, RouteAssertions
from forkmind.regression.results import Kind
from forkmind.wire.dialect import Dialect
from forkmind.wire.dialects import dialect_named
from forkmind.wire.jsontext import Json, dumps
from forkmind.wire.neutral import Head, ToolCall, describe


class Target(Strict, frozen=True, kw_only=True, omit_defaults=True):
    """Where a request was sent, and how."""

    provider: str | None = None
    upstream: str | None = None
    dialect: Literal["chat", "responses", "messages"] | None = None
    route: Literal["provider", "url", "exact"] = "provider"
    path: str = ""
    query: str = ""
    headers: dict[str, str] = {}

    @staticmethod
    def of(meta: AttemptMeta, dialect: Dialect) -> "Target":
        return Target(
            provider=meta.provider or None,
            upstream=meta.upstream or None,
            dialect=dialect.name,  # type: ignore[arg-type]
            route=meta.route,
            path="" if meta.path == dialect.paths.make(Head()) else meta.path,
            query=meta.query,
            headers=meta.headers,
        )

    def applied_to(self, meta: AttemptMeta) -> AttemptMeta:
        """A file is written by hand, so it gets through no more than a recording would."""
        return replace(
            meta,
            provider=self.provider or "",
            upstream=without_secrets(self.upstream) if self.upstream else "",
            route=self.route,
            path=self.path,
            query=storable_query(self.query),
            headers=storable_request_headers([(name.lower(), value) for name, value in self.headers.items()]),
        )


@dataclass(frozen=True)
class BaselineAnswer:
    text: str
    calls: list[ToolCall]

    @staticmethod
    def of(turn: Turn) -> "BaselineAnswer":
        return BaselineAnswer(turn.text or turn.refusal, turn.tool_calls)

    def as_text(self, npm_style: bool = False) -> str:
        """What text checks read: the text or, where there is none, the calls without their ids."""
        if self.text.strip() or not self.calls:
            return self.text
        if npm_style:
            functions = ({"name": call.name, "arguments": dumps(call.args).decode()} for call in self.calls)
            return "[tool_calls] " + dumps([{"type": "function", "function": one} for one in functions]).decode()
        return "\n".join(map(describe, self.calls))


@dataclass(frozen=True)
class Step:
    """A request that stands on its own, and the baseline's answer to it."""

    target: Target
    request: Json
    answer: BaselineAnswer
    node_id: str | None
    attempt_id: str | None

    @property
    def dialect(self) -> Dialect:
        return dialect_named(self.target.dialect or "chat")


class Pin(Model, frozen=True):
    """A pinned test in a list. `route` has the baseline's tool names for each step, and `file` is within the store."""

    name: str
    kind: Kind
    id: str
    file: str
    description: str | None
    created_at: str | None
    node_id: str | None
    provider: str | None
    model: str | None
    system_file: str | None
    route: list[list[str]]
    baseline: str
    checks: list[str]
    notes: list[str]


@dataclass(frozen=True)
class Pinned:
    name: str
    id: str
    path: Path
    steps: list[Step]
    assertions: Assertions | RouteAssertions
    created_at: str | None = None
    description: str | None = None
    system_file: str | None = None
    from_npm: bool = False

    @property
    def kind(self) -> Kind:
        return "case" if isinstance(self.assertions, Assertions) else "trajectory"

    @property
    def banned(self) -> list[str]:
        """The tools that must not be called."""
        wanted = self.assertions.tools if isinstance(self.assertions, Assertions) else self.assertions
        return wanted.not_called if wanted else []

    @property
    def model(self) -> str | None:
        last = self.steps[-1]
        return last.dialect.head(last.target.path, last.request).model

    def summary(self, notes: list[str]) -> Pin:
        last = self.steps[-1]
        return Pin(
            name=self.name,
            kind=self.kind,
            id=self.id,
            file=f"{self.path.parent.name}/{self.path.name}",
            description=self.description,
            created_at=self.created_at,
            node_id=last.node_id,
            provider=last.target.provider,
            model=self.model,
            system_file=self.system_file,
            route=[[call.name for call in step.answer.calls] for step in self.steps],
            baseline=last.answer.as_text()[:500],
            checks=_in_words(self.assertions, self.banned),
            notes=notes,
        )


def _in_words(wanted: Assertions | RouteAssertions, never: list[str]) -> list[str]:
    if isinstance(wanted, RouteAssertions):
        words = [f"sequence {wanted.sequence}{', any arguments' * wanted.ignore_args}"]
        words += [f"{before} before {after}" for before, after in wanted.before]
    else:
        words = [f"contains {one!r}" for one in wanted.contains] + [f"not {one!r}" for one in wanted.not_contains]
        words += [f"/{pattern}/" for pattern in wanted.regex]
        words += [f"similarity {wanted.min_similarity:g}"] if wanted.min_similarity else []
        words += ["JSON schema"] * (wanted.json_schema is not None)
        words += [f"calls {call.name}" for call in wanted.tools.called] if wanted.tools else []
        words += ["no other tool"] * bool(wanted.tools and wanted.tools.exact)
    return words + [f"never {name}" for name in never] + ([f"judge {wanted.judge.threshold:g}"] if wanted.judge else [])
