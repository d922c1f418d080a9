"""Fixed results: the text with which a trajectory answers a tool, where its baseline has no result.

A tool that has one, and that the baseline never calls, is no part of the route. An exact sequence passes over it.
"""

from collections.abc import Iterable, Mapping, Sequence

from forkmind.regression.model import Step
from forkmind.timetravel.resend.cursor import ToolAnswer
from forkmind.wire.neutral import Text, ToolCall, ToolResult


class FixedResults:
    """The fixed results of one trajectory, by the tool's name."""

    def __init__(self, steps: Sequence[Step], texts: Mapping[str, str]) -> None:
        self._texts = texts
        baseline_tools = {call.name for step in steps for call in step.answer.calls}
        self._new_tools = texts.keys() - baseline_tools

    def answer_to(self, call: ToolCall) -> ToolAnswer | None:
        if call.name not in self._texts:
            return None
        return ToolAnswer(result=ToolResult(None, (Text(self._texts[call.name]),)))

    def on_route(self, calls: Sequence[ToolCall]) -> list[ToolCall]:
        """Return the calls that count as the route."""
        return [call for call in calls if call.name not in self._new_tools]

    def is_aside(self, calls: Sequence[ToolCall]) -> bool:
        """Return whether a step made calls, and none that counts as the route."""
        return bool(calls) and not self.on_route(calls)

    def notes(self) -> list[str]:
        """Point out the fixed results that do not take the place of recorded ones, as the user may expect."""
        return [
            f"The baseline calls {name} itself. Its recorded results come first, and the sequence counts its calls."
            for name in self._texts
            if name not in self._new_tools
        ]


def fixed_notes(calls: Iterable[ToolCall]) -> list[str]:
    """Point out the tools that were answered with a fixed result, since no real one was behind the steps after them."""
    names = dict.fromkeys(call.name for call in calls)
    return [f"The model called {name}, and got its fixed result." for name in names]
