"""A pinned test in memory. A trajectory is a path of steps, and a case is a path of just one."""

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
from forkmind.wire.dialects import DialectName, dialect_named
from forkmind.wire.jsontext import Json, dumps
from forkmind.wire.neutral import Head, ToolCall, describe


class Target(Strict, frozen=True, kw_only=True, omit_defaults=True):
    """Where a request was sent, and how."""

    provider: str | None = None
    upstream: str | None = None
    dialect: DialectName | None = None
    route: Literal["provider", "url", "exact"] = "provider"
    path: str = ""
    query: str = ""
    headers: dict[str, str] = {}
    received: bool = False  # Someone else chose the upstream, so it gets no key from the environment.

    @staticmethod
    def of(meta: AttemptMeta, dialect: Dialect) -> "Target":
        """Return where an attempt went. The dialect's usual path is left out."""
        return Target(
            provider=meta.provider or None,
            upstream=meta.upstream or None,
            dialect=dialect.name,
            route=meta.route,
            path="" if meta.path == dialect.paths.make(Head()) else meta.path,
            query=meta.query,
            headers=meta.headers,
            received=meta.received,
        )

    def applied_to(self, meta: AttemptMeta) -> AttemptMeta:
        """Return `meta`, aimed at this target. A file is written by hand, so it is filtered as a recorded call is."""
        return replace(
            meta,
            provider=self.provider or "",
            upstream=without_secrets(self.upstream) if self.upstream else "",
            route=self.route,
            received=self.received,
            path=self.path,
            query=storable_query(self.query),
            headers=storable_request_headers([(name.lower(), value) for name, value in self.headers.items()]),
        )


@dataclass(frozen=True)
class BaselineAnswer:
    """An answer as a test sees it: its text and its tool calls."""

    text: str
    calls: list[ToolCall]

    @staticmethod
    def of(turn: Turn) -> "BaselineAnswer":
        return BaselineAnswer(turn.text or turn.refusal, turn.tool_calls)

    def as_text(self, npm_style: bool = False) -> str:
        """Return what text checks read: the text or, where there is none, the calls without their ids."""
        if self.text.strip() or not self.calls:
            return self.text
        if npm_style:
            functions = [{"name": call.name, "arguments": dumps(call.args).decode()} for call in self.calls]
            tool_calls = [{"type": "function", "function": function} for function in functions]
            return "[tool_calls] " + dumps(tool_calls).decode()
        return "\n".join(map(describe, self.calls))


@dataclass(frozen=True, kw_only=True)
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


@dataclass(frozen=True, kw_only=True)
class Pinned:
    """A pinned test: a case or a trajectory. `path` is its file."""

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
        if isinstance(self.assertions, RouteAssertions):
            return self.assertions.not_called
        return self.assertions.tools.not_called if self.assertions.tools else []

    @property
    def model(self) -> str | None:
        """The model of the last step."""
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
            checks=self._checks_in_words(),
            notes=notes,
        )

    def _checks_in_words(self) -> list[str]:
        if isinstance(self.assertions, RouteAssertions):
            words = _route_checks_in_words(self.assertions)
        else:
            words = _answer_checks_in_words(self.assertions)
        words += [f"never {name}" for name in self.banned]
        if self.assertions.judge:
            words.append(f"judge {self.assertions.judge.threshold:g}")
        if self.assertions.limits:
            words += self.assertions.limits.in_words().values()
        words += [check.in_words() for check in self.assertions.code]
        if sampling := self.assertions.sampling:
            words.append(f"in {sampling.min_pass_rate:.0%} of {sampling.repeat} trials")
        return words


def _route_checks_in_words(assertions: RouteAssertions) -> list[str]:
    sequence = f"sequence {assertions.sequence}"
    if assertions.ignore_args:
        sequence += ", any arguments"
    words = [sequence]
    words += [f"{before} before {after}" for before, after in assertions.before]
    words += [f"a fixed result for {name}" for name in assertions.results]
    return words


def _answer_checks_in_words(assertions: Assertions) -> list[str]:
    words = [f"contains {phrase!r}" for phrase in assertions.contains]
    words += [f"not {phrase!r}" for phrase in assertions.not_contains]
    words += [f"/{pattern}/" for pattern in assertions.regex]
    if assertions.min_similarity:
        words.append(f"similarity {assertions.min_similarity:g}")
    if assertions.json_schema is not None:
        words.append("JSON schema")
    if assertions.tools:
        words += [f"calls {call.name}" for call in assertions.tools.called]
        if assertions.tools.exact:
            words.append("no other tool")
    if assertions.never:
        words.append(f"never {assertions.never.in_words()}")
    return words
