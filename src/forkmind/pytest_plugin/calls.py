"""What the `forkmind` fixture gives a test."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from forkmind.history.records import NewAttempt
from forkmind.pytest_plugin.marked_test import MarkedTest
from forkmind.regression import toolchecks
from forkmind.regression.results import Check
from forkmind.wire.jsontext import loads_or_text
from forkmind.wire.neutral import State, ToolCall, calls_in, describe, text_of


@dataclass(frozen=True)
class Turn:
    """One call and its answer. A stream's `response` has the shape of one that was not streamed."""

    dialect: str
    request: Any
    response: Any
    state: State
    text: str
    tool_calls: list[ToolCall]


def _turn(recording: NewAttempt) -> Turn:
    request, outcome = recording.request, recording.outcome
    parts = outcome.reply.parts
    asked = loads_or_text(request.body())
    return Turn(request.dialect.name, asked, outcome.response, outcome.state, text_of(parts), calls_in(parts))


class Calls:
    """The calls that this test has made so far, whether they were recorded or answered from the recording."""

    def __init__(self, episode: MarkedTest, url: str) -> None:
        self._episode = episode
        self.openai_base_url = f"{url}/v1"
        self.anthropic_base_url = url
        self.offline: bool = episode.offline
        self.path: Path = episode.path

    @property
    def turns(self) -> list[Turn]:
        return list(map(_turn, self._episode.recordings()))

    @property
    def requests(self) -> list[Any]:
        return [turn.request for turn in self.turns]

    @property
    def tool_calls(self) -> list[ToolCall]:
        """Without those of a reply that broke off, which the client's retry would repeat."""
        return [call for turn in self.turns if turn.state == "complete" for call in turn.tool_calls]

    def assert_called(self, *tools: str | tuple[str, dict[str, Any]], exact: bool = False) -> None:
        """Each tool is `name`, `name:{json}` or `(name, args)`. With `exact`, no other call was made."""
        __tracebackhide__ = True
        if not tools and not exact:
            raise TypeError("Name a tool, or give exact=True to assert that none was called.")
        texts = (tool if isinstance(tool, str) else f"{tool[0]}:{json.dumps(tool[1])}" for tool in tools)
        calls = self.tool_calls
        _require(toolchecks.check_called(calls, list(map(toolchecks.parse_expected, texts)), exact), calls)

    def assert_not_called(self, name: str, *names: str) -> None:
        __tracebackhide__ = True
        toolchecks.require_names([name, *names], "assert_not_called")
        calls = self.tool_calls
        _require(toolchecks.check_not_called(calls, [name, *names]), calls)

    def assert_order(self, before: str, after: str) -> None:
        __tracebackhide__ = True
        calls = self.tool_calls
        _require([toolchecks.check_order(calls, before, after)], calls)


def _require(checks: Iterable[Check], calls: Sequence[ToolCall]) -> None:
    __tracebackhide__ = True
    if failed := [f"{check.name}: {check.detail}" for check in checks if check.status == "fail"]:
        raise AssertionError("\n".join([*failed, f"The tool calls were: {', '.join(map(describe, calls)) or 'none'}"]))
