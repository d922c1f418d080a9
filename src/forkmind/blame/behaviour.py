"""The behaviour that is blamed: how it is named, and how an answer is graded for it."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from forkmind.blame.judging import BehaviourJudge
from forkmind.blame.options import BlameOptions
from forkmind.blame.search import ProbeOutcome
from forkmind.blame.subject import Subject
from forkmind.errors import InputError
from forkmind.history.models import Turn
from forkmind.regression import textchecks
from forkmind.regression.assertions import Assertions, ExpectedCall, Pattern
from forkmind.regression.checking import fits
from forkmind.regression.model import BaselineAnswer
from forkmind.regression.toolchecks import listed, parse_expected
from forkmind.wire.jsontext import dumps
from forkmind.wire.limits import FILTER_REASONS, OUTPUT_LIMIT_REASONS, WINDOW_FULL_REASON

_SHOWN_CHARACTERS = 100
_OUT_OF_TOKENS = (*OUTPUT_LIMIT_REASONS, WINDOW_FULL_REASON)
_STOPPED = (*FILTER_REASONS, "refusal", "pause_turn", "error")
_NAMING_OPTIONS = ("tool", "contains", "regex", "judge")


class Effect(Protocol):
    """Something that an answer may do, and whose cause is looked for."""

    @property
    def wanted(self) -> Pattern | None:
        """What should happen instead, if that is known."""

    def in_words(self) -> str: ...

    async def is_shown_by(self, turn: Turn) -> bool: ...


@dataclass(frozen=True, kw_only=True)
class Behaviour:
    """What the user asks about. With `is_own_call` they named nothing, and it is the recorded answer's tool calls."""

    pattern: Pattern
    rubric: str | None
    wanted: Pattern | None
    is_own_call: bool
    judge: BehaviourJudge | None = None

    def in_words(self) -> str:
        judged = f"meets {self.rubric!r}" if self.rubric else ""
        return " and ".join(phrase for phrase in (self.pattern.in_words(), judged) if phrase)

    async def is_shown_by(self, turn: Turn) -> bool:
        if not await asyncio.to_thread(_fits, self.pattern, turn):
            return False
        return await self.judge.agrees(turn) if self.judge else True

    def without_free_arguments(self, turns: Sequence[Turn]) -> "Behaviour":
        """Drop the arguments that the model words anew each time, since no probe would repeat those."""
        calls = [_without_free_arguments(call, turns) for call in self.pattern.called]
        return replace(self, pattern=Pattern(called=calls))


def _fits(pattern: Pattern, turn: Turn) -> bool:
    does_fit = fits(pattern, BaselineAnswer.of(turn))
    if does_fit is None:
        raise InputError(f"A regex {textchecks.GAVE_UP}.", options=("regex",))
    return does_fit


def _without_free_arguments(expected: ExpectedCall, turns: Sequence[Turn]) -> ExpectedCall:
    sampled = [call.args for turn in turns for call in turn.tool_calls if call.name == expected.name]
    kept = {}
    for name, value in (expected.args or {}).items():
        values = [dumps(args.get(name)) for args in sampled]
        is_rare = values.count(dumps(value)) * 3 < len(values)
        is_scattered = len(set(values)) * 2 > len(values) > 1
        if not (is_rare and is_scattered):
            kept[name] = value
    return ExpectedCall(expected.name, kept or None)


def pattern_of(tools: Sequence[str], contains: Sequence[str], regex: Sequence[str] = ()) -> Pattern:
    textchecks.validate(Assertions(regex=list(regex)))
    return Pattern(called=[parse_expected(tool) for tool in tools], contains=list(contains), regex=list(regex))


def named_behaviour(subject: Subject, options: BlameOptions) -> Behaviour:
    """Read the behaviour from the options. It is refused unless the recorded answer shows it, judges aside."""
    turn = subject.turn
    pattern = pattern_of(options.tool, options.contains, options.regex)
    is_own_call = pattern == Pattern() and not options.judge
    if is_own_call:
        if not turn.tool_calls:
            raise InputError(
                f"{subject.ref} calls no tool. Say what is wrong with its answer.", options=_NAMING_OPTIONS[1:]
            )
        pattern = Pattern(called=[ExpectedCall(call.name, call.args or None) for call in turn.tool_calls])
    elif not _fits(pattern, turn):
        raise not_shown_error(subject, pattern.in_words())

    wanted = None
    if options.instead_tool or options.instead_contains:
        wanted = pattern_of(options.instead_tool, options.instead_contains)
    return Behaviour(pattern=pattern, rubric=options.judge, wanted=wanted, is_own_call=is_own_call)


def not_shown_error(subject: Subject, behaviour: str) -> InputError:
    turn = subject.turn
    text = BaselineAnswer.of(turn).text
    did = f"calls {listed(turn.tool_calls)}" if turn.tool_calls else f"says {text[:_SHOWN_CHARACTERS]!r}"
    return InputError(
        f"The answer of {subject.ref} does not show the behaviour ({behaviour}): it {did}. "
        "Name the call that did it, or what this one did.",
        options=_NAMING_OPTIONS,
    )


def was_cut_short(turn: Turn, recorded: Turn) -> bool:
    """Whether the provider ended an answer, by a limit, a filter or a fault, as it did not end the recorded one."""
    return any(turn.finish_reason in ends and recorded.finish_reason not in ends for ends in (_OUT_OF_TOKENS, _STOPPED))


async def grade(effect: Effect, turn: Turn, recorded: Turn) -> ProbeOutcome:
    """Decide whether a probe's answer is the bad one, the wanted one, or neither.

    Where nothing is named as wanted, it is any other answer of the recorded kind: a tool call, or else text.
    """
    if await effect.is_shown_by(turn):
        return ProbeOutcome.BAD
    if was_cut_short(turn, recorded):
        return ProbeOutcome.NEITHER  # It may have been about to do it.
    if effect.wanted:
        is_wanted = _fits(effect.wanted, turn)
    elif recorded.tool_calls:
        is_wanted = bool(turn.tool_calls)
    else:
        is_wanted = bool(BaselineAnswer.of(turn).as_text().strip())
    return ProbeOutcome.WANTED if is_wanted else ProbeOutcome.NEITHER
