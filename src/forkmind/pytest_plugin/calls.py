"""What the `forkmind` fixture gives a test."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from forkmind.history.records import NewAttempt
from forkmind.providers.sdks import ANTHROPIC_SDK, OPENAI_SDK
from forkmind.pytest_plugin.marked_test import MarkedTest
from forkmind.regression import toolchecks
from forkmind.regression.request_pool import RequestPool
from forkmind.regression.results import Check
from forkmind.wire.jsontext import loads_or_text
from forkmind.wire.neutral import State, ToolCall, calls_in, describe, text_of

_SEPARATE_REQUESTS_BYTES = 20 << 20  # Requests that are larger in all share their equal messages.


@dataclass(frozen=True, kw_only=True)
class RecordedTurn:
    """One call and its answer. A stream's `response` has the shape of one that was not streamed."""

    dialect: str
    request: Any
    response: Any
    state: State
    text: str
    tool_calls: list[ToolCall]


def _turn_of(attempt: NewAttempt, pool: RequestPool | None) -> RecordedTurn:
    body = attempt.request.body()
    shared = pool.decode(attempt.request.dialect, body) if pool else None
    outcome = attempt.outcome
    return RecordedTurn(
        dialect=attempt.request.dialect.name,
        request=shared or loads_or_text(body),
        response=outcome.response,
        state=outcome.state,
        text=text_of(outcome.reply.parts),
        tool_calls=calls_in(outcome.reply.parts),
    )


class Calls:
    """The calls that this test has made so far, whether they were recorded or answered from the recording."""

    def __init__(self, test: MarkedTest, url: str) -> None:
        self._test = test
        self.openai_base_url = url + OPENAI_SDK.url_suffix
        self.anthropic_base_url = url + ANTHROPIC_SDK.url_suffix
        self.offline: bool = test.offline
        self.path: Path = test.path

    @property
    def turns(self) -> list[RecordedTurn]:
        attempts = self._test.attempts()
        is_long = sum(attempt.request.size for attempt in attempts) > _SEPARATE_REQUESTS_BYTES
        pool = RequestPool() if is_long else None
        return [_turn_of(attempt, pool) for attempt in attempts]

    @property
    def requests(self) -> list[Any]:
        return [turn.request for turn in self.turns]

    @property
    def tool_calls(self) -> list[ToolCall]:
        """The tools that the model called, but not in a reply that broke off, which the client's retry would repeat."""
        outcomes = [attempt.outcome for attempt in self._test.attempts()]
        return [call for outcome in outcomes if outcome.state == "complete" for call in calls_in(outcome.reply.parts)]

    def assert_called(self, *tools: str | tuple[str, dict[str, Any]], exact: bool = False) -> None:
        """Fail unless each tool was called, and with `exact` no other.

        A tool is `name`, `name:{json}` or `(name, args)`.
        """
        __tracebackhide__ = True
        if not tools and not exact:
            raise TypeError("Name a tool, or give exact=True to assert that none was called.")
        expected = [toolchecks.parse_expected(_as_text(tool)) for tool in tools]
        calls = self.tool_calls
        _require(toolchecks.check_called(calls, expected, exact), calls)

    def assert_not_called(self, name: str, *names: str) -> None:
        """Fail if any of these tools was called."""
        __tracebackhide__ = True
        toolchecks.require_names([name, *names], "assert_not_called")
        calls = self.tool_calls
        _require(toolchecks.check_not_called(calls, [name, *names]), calls)

    def assert_order(self, before: str, after: str) -> None:
        """Fail unless the model called these two tools in this order."""
        __tracebackhide__ = True
        calls = self.tool_calls
        _require([toolchecks.check_order(calls, before, after)], calls)


def _as_text(tool: str | tuple[str, dict[str, Any]]) -> str:
    if isinstance(tool, str):
        return tool
    return f"{tool[0]}:{json.dumps(tool[1])}"


def _require(checks: Iterable[Check], calls: Sequence[ToolCall]) -> None:
    __tracebackhide__ = True
    failures = [f"{check.name}: {check.detail}" for check in checks if check.status == "fail"]
    if failures:
        described = ", ".join(map(describe, calls)) or "none"
        raise AssertionError("\n".join([*failures, f"The tool calls were: {described}"]))
