"""Finds the call that started each subagent of a run.

There are two kinds of evidence: the subagent's first request quotes an argument of the call (its task), or the call's
result quotes the subagent's last reply (its report). Where they are weak, or fit unrelated calls equally, there is no
link.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from forkmind.history.read.steps.exchanges import Exchange, Returned
from forkmind.history.read.steps.models import SubagentLink
from forkmind.wire.jsontext import loads_or_text

_DISTINCTIVE_BYTES = 16
_DISTINCTIVE_WORDS = 3
_MAX_WAITING_CALLS = 256  # Only the newest are compared with a conversation, which bounds the time for each.
_WORD = re.compile(r"\w+")


@dataclass(frozen=True, kw_only=True, eq=False)
class _Call:
    """A call that may have started a subagent. Without an index, it is a reply that was followed by an observation."""

    exchange: Exchange
    index: int | None
    returned: Returned | None
    tasks: list[str]

    @cached_property
    def result_texts(self) -> list[str]:
        """The result, and the strings in it if it is JSON."""
        if self.returned is None:
            return []
        decoded = loads_or_text(self.returned.text.encode(errors="replace"))
        return [_words(text) for text in {self.returned.text, *_strings_in(decoded)}]

    def waits_at(self, number: int) -> bool:
        return self.returned is None or self.returned.step > number


@dataclass(frozen=True, kw_only=True)
class _Conversation:
    """The two ends of a conversation, as words."""

    first_step: int
    last_step: int
    opening: list[str]
    reports: list[str]


class _Evidence(NamedTuple):
    """How well a call fits a conversation. Earlier fields count for more."""

    task_length: int
    report_quoted: bool
    was_waiting: bool


def find_subagents(exchanges: list[Exchange]) -> dict[int, SubagentLink]:
    """The link of each conversation that a call started, by the number of its first step."""
    last_exchanges = {exchange.conversation: exchange for exchange in exchanges}
    if len(last_exchanges) < 2:
        return {}
    linker = _Linker()
    for exchange in exchanges:
        if exchange.conversation == exchange.number:
            linker.add_conversation(_conversation(exchange, last_exchanges[exchange.number]))
        linker.add_calls(exchange)
    return linker.links


class _Linker:
    """Is told a run's steps in order, and links each conversation to a call that came before it."""

    def __init__(self) -> None:
        self.links: dict[int, SubagentLink] = {}
        self._openings: dict[int, list[str]] = {}
        self._caller_of: dict[int, int] = {}  # Both are conversations.
        self._waiting: list[_Call] = []
        self._by_task: dict[str, list[_Call]] = defaultdict(list)
        self._started: Counter[_Call] = Counter()

    def add_calls(self, exchange: Exchange) -> None:
        for call in _calls_of(exchange):
            self._waiting.append(call)
            for task in call.tasks:
                self._by_task[task].append(call)

    def add_conversation(self, conversation: _Conversation) -> None:
        first_step = conversation.first_step
        self._openings[first_step] = conversation.opening
        self._waiting = [call for call in self._waiting if call.waits_at(first_step)][-_MAX_WAITING_CALLS:]
        # A call that starts a subagent in the background has its result at once, so only its whole task can show it.
        with_task = [
            call for text in conversation.opening for call in self._by_task.get(text, [])[-_MAX_WAITING_CALLS:]
        ]
        candidates = dict.fromkeys([*self._waiting, *with_task])
        fits = {call: evidence for call in candidates if (evidence := self._evidence(call, conversation))}
        if not fits:
            return
        best = max(fits.values())
        call = self._choose([call for call, evidence in fits.items() if evidence == best])
        if call is None:
            return
        self._started[call] += 1
        self._caller_of[first_step] = call.exchange.conversation
        self.links[first_step] = SubagentLink(
            step=call.exchange.number,
            call=call.index,
            task_quoted=best.task_length > 0,
            report_step=conversation.last_step if best.report_quoted else None,
        )

    def _evidence(self, call: _Call, conversation: _Conversation) -> _Evidence | None:
        was_waiting = call.waits_at(conversation.first_step)
        tasks = [task for task in call.tasks if _quotes(conversation.opening, task)]
        reports = _quoted_reports(call, conversation)
        if any(map(_is_distinctive, reports)):
            is_enough = True
        elif was_waiting:
            is_enough = any(self._is_handed_over(task, call, conversation) for task in tasks)
        else:
            whole_tasks = [task for task in tasks if task in conversation.opening and _is_distinctive(task)]
            is_enough = not self._started[call] and any(not self._was_asked(call, task) for task in whole_tasks)
        if not is_enough:
            return None
        return _Evidence(task_length=sum(map(len, tasks)), report_quoted=bool(reports), was_waiting=was_waiting)

    def _is_handed_over(self, task: str, call: _Call, conversation: _Conversation) -> bool:
        """Whether a quoted argument shows a subagent without the help of a report."""
        if self._was_asked(call, task):
            return False
        if task in conversation.opening:
            return _is_distinctive(task) or call.returned is not None
        # A summary or a review of the caller's history quotes its arguments too, along with what the caller was asked.
        callers_opening = self._openings.get(call.exchange.conversation, [])
        retells_caller = bool(callers_opening) and all(_quotes(conversation.opening, text) for text in callers_opening)
        is_most_of_a_text = any(task in text and 2 * len(task) >= len(text) for text in conversation.opening)
        caller_went_on = call.returned is not None
        return _is_distinctive(task) and not retells_caller and (caller_went_on or is_most_of_a_text)

    def _was_asked(self, call: _Call, task: str) -> bool:
        """Whether the caller got this text from its user. A call for a title would quote it as well."""
        return _quotes(self._openings.get(call.exchange.conversation, []), task)

    def _choose(self, calls: list[_Call]) -> _Call | None:
        """Of calls that fit equally, the innermost. Equal calls of one step get their subagents in turn."""
        latest = max((call.exchange for call in calls), key=lambda exchange: exchange.number)
        enclosing = {latest.conversation, *self._callers(latest.conversation)}
        if any(call.exchange.conversation not in enclosing for call in calls):
            return None
        of_latest = [call for call in calls if call.exchange is latest]
        return min(of_latest, key=lambda call: (self._started[call], call.index or 0))

    def _callers(self, conversation: int) -> Iterator[int]:
        """The conversations above this one."""
        while conversation in self._caller_of:
            conversation = self._caller_of[conversation]
            yield conversation


def _conversation(first: Exchange, last: Exchange) -> _Conversation:
    """Its report is its last text, or an argument of a last call such as `final_answer`."""
    reports = [last.text, *_strings_in([call.args for call in last.calls])]
    return _Conversation(
        first_step=first.number, last_step=last.number, opening=_as_words(first.opening), reports=_as_words(reports)
    )


def _calls_of(exchange: Exchange) -> Iterator[_Call]:
    for index, call in enumerate(exchange.calls):
        returned = exchange.results.get(index) or exchange.observation
        yield _Call(exchange=exchange, index=index, returned=returned, tasks=_as_words(list(_strings_in(call.args))))
    if exchange.observation and not exchange.calls:
        yield _Call(exchange=exchange, index=None, returned=exchange.observation, tasks=[])


def _quoted_reports(call: _Call, conversation: _Conversation) -> list[str]:
    """Those of its reports that the call's result quotes, if the conversation had ended by then."""
    if call.returned is None or call.returned.step <= conversation.last_step:
        return []
    return [report for report in conversation.reports if _quotes(call.result_texts, report)]


def _strings_in(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _strings_in(inner)


def _words(text: str) -> str:
    """A text's words, each between spaces. Clients indent and wrap what they quote, and a quotation is whole words."""
    return f" {' '.join(_WORD.findall(text))} "


def _as_words(texts: list[str]) -> list[str]:
    return [words for words in map(_words, texts) if words.strip()]


def _quotes(texts: list[str], quotation: str) -> bool:
    return any(quotation in text for text in texts)


def _is_distinctive(words: str) -> bool:
    """Whether these words are unlikely to be in two places by chance. Some scripts put no spaces between words."""
    has_enough_words = len(words.split()) >= _DISTINCTIVE_WORDS or not words.isascii()
    return has_enough_words and len(words.strip().encode(errors="replace")) >= _DISTINCTIVE_BYTES
