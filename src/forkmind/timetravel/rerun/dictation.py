"""Dictated answers: a text or tool calls that the user puts in the model's mouth at a step of a rerun."""

import logging
import secrets
from collections.abc import Sequence
from dataclasses import dataclass

import msgspec

from forkmind.capture.call import Call
from forkmind.errors import InputError
from forkmind.providers.answer import rendered_answer
from forkmind.timetravel.rerun.options import GivenCall, RerunOptions
from forkmind.wire.jsontext import as_object, loads_or_text
from forkmind.wire.neutral import Part, Text, ToolCall, Usage

log = logging.getLogger("forkmind")

_NOTE = "This answer was dictated for a rerun. No model gave it."


@dataclass(frozen=True, kw_only=True)
class Dictation:
    """What the model is made to say at one step. The calls get their ids when it is said."""

    text: str
    calls: Sequence[GivenCall]

    def answer(self, call: Call) -> None:
        """Answer the call in its own dialect, streamed if it asks for that, and mark its attempt."""
        request = as_object(loads_or_text(call.content))
        self._warn_of_unknown_tools(call, {tool.name for tool in call.dialect.reader.tools(request)})
        parts: list[Part] = [Text(self.text)] if self.text else []
        parts += [ToolCall(f"call_{secrets.token_hex(12)}", tool.name, tool.arguments) for tool in self.calls]
        head = call.dialect.head(call.path, request)
        reply_id = f"dictated{secrets.token_hex(12)}"
        response = call.dialect.renderer.response(reply_id, head.model or "", parts, Usage(input=0, output=0))
        call.answer = rendered_answer(call.dialect, response, stream=head.stream, query=call.query)
        mark_dictated(call)

    def _warn_of_unknown_tools(self, call: Call, offered: set[str]) -> None:
        for tool in self.calls:
            if tool.name not in offered:
                known = ", ".join(sorted(offered)) or "none"
                log.warning("Step %s offers no tool %r. Its tools are: %s.", call.labels.step, tool.name, known)


def mark_dictated(call: Call) -> None:
    call.labels.dictated = True
    call.notes.append(_NOTE)


def read_dictations(options: RerunOptions, steps: int) -> dict[int, Dictation]:
    """Check the answers that the user gives for a run of this many steps. They may go on past its end."""
    dictated_steps = {*options.replies, *options.calls}
    dictations = {}
    for step in [*options.replies, *options.calls]:
        option = "reply" if step in options.replies else "call"
        is_step = isinstance(step, int) and (1 <= step <= steps or (step > 1 and step - 1 in dictated_steps))
        if not is_step:
            raise InputError(f"The run has no step {step!r} to answer. Name one from 1 to {steps}.", options=(option,))
        try:
            text = msgspec.convert(options.replies.get(step, ""), str)
            calls = msgspec.convert(msgspec.to_builtins(options.calls.get(step, [])), list[GivenCall])
        except (TypeError, ValueError) as error:
            raise InputError(
                f"The answer for step {step} is not usable: {error}. "
                "Give a text, or a list of calls that each have a name and an object of arguments.",
                options=(option,),
            ) from error
        if not (text or calls) or not all(call.name for call in calls):
            raise InputError(f"The answer for step {step} is empty. Give a text or a tool's name.", options=(option,))
        dictations[step] = Dictation(text=text, calls=calls)
    return dictations
