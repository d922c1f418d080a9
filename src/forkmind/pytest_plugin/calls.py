"""What the `forkmind` fixture gives a test."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from forkmind.providers.sdks import ANTHROPIC_SDK, OPENAI_SDK
from forkmind.pytest_plugin.made_call import MadeCall
from forkmind.pytest_plugin.marked_test import MarkedTest
from forkmind.regression import toolchecks
from forkmind.regression.long_texts import dumps_whole
from forkmind.regression.results import Check
from forkmind.wire.decoding import RequestDecoder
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


def _turn_of(attempt: MadeCall, decoder: RequestDecoder | None) -> RecordedTurn:
    body = attempt.request if isinstance(attempt.request, bytes) else dumps_whole(attempt.request)
    request = decoder.decode(body, attempt.dialect.history_field) if decoder else loads_or_text(body)
    outcome = attempt.outcome
    return RecordedTurn(
        dialect=attempt.dialect.name,
        request=request,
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
        attempts = self._test.answered_attempts()
        is_long = sum(attempt.request_size for attempt in attempts) > _SEPARATE_REQUESTS_BYTES
        decoder = RequestDecoder() if is_long else None
        return [_turn_of(attempt, decoder) for attempt in attempts]

    @property
    def requests(self) -> list[Any]:
        return [turn.request for turn in self.turns]

    @property
    def tool_calls(self) -> list[ToolCall]:
        """The tools that the model called, but not in a reply that broke off, which the client's retry would repeat."""
        outcomes = [attempt.outcome for attempt in self._test.answered_attempts()]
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
