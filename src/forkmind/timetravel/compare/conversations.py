"""Sorts a run's steps into conversations, and reads what each was given."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from forkmind.history.read.request_reader import RequestReader
from forkmind.history.read.steps.exchanges import Exchange, read_exchanges
from forkmind.history.read.steps.subagents import find_subagents
from forkmind.store.database import Connection
from forkmind.timetravel.compare.fresh_values import GivenValues, without_values
from forkmind.timetravel.compare.nodes import show_part
from forkmind.timetravel.compare.run_steps import RunStep
from forkmind.timetravel.compare.tasks import task_of
from forkmind.timetravel.volatile_text import TextMasker
from forkmind.wire.dialects import dialect_named
from forkmind.wire.jsontext import as_object, dumps, loads_or_text
from forkmind.wire.neutral import Message


@dataclass(kw_only=True, eq=False)
class ComparedConversation:
    """The steps of one run that go on from one first request, with their retries."""

    task: str
    system: str
    opening: str  # All of the first request's messages but the system prompt.
    masker: TextMasker
    caller: "ComparedConversation | None" = None  # Set for a subagent.
    steps: list[RunStep] = field(default_factory=list)
    exchanges: dict[RunStep, Exchange] = field(default_factory=dict)

    @property
    def setting(self) -> str:
        """What sets it apart besides its task: its system prompt and, for a subagent, its caller's task."""
        return f"{self.system}\n{self.caller.task}" if self.caller else self.system

    @cached_property
    def later_turns(self) -> tuple[str, ...]:
        """What the user wrote after the first request."""
        observations = (exchange.observation for exchange in self.exchanges.values())
        return tuple(self.masker.mask(observation.text, False) for observation in observations if observation)

    @cached_property
    def given_values(self) -> GivenValues:
        return GivenValues(self._inputs())

    def _inputs(self) -> Iterator[tuple[str, str]]:
        yield "the system prompt", self.system
        yield "the task", self.opening
        for turn in self.later_turns:
            yield "a later turn", turn
        for exchange in self.exchanges.values():
            for index, result in exchange.results.items():
                yield exchange.calls[index].name, result.text


def read_conversations(
    connection: Connection, reader: RequestReader, masker: TextMasker, run_id: str, steps: list[RunStep]
) -> list[ComparedConversation]:
    """A run's conversations, in the order that they began."""
    exchanges = read_exchanges(connection, run_id)[: len(steps)]  # A run that is going on may have grown since.
    conversations = []
    conversation_at: dict[int, ComparedConversation] = {}  # By the number of a step.
    awaiting_retry: dict[tuple[str, str], list[ComparedConversation]] = defaultdict(list)
    for step, exchange in zip(steps, exchanges, strict=True):
        if exchange.parent:
            conversation = conversation_at[exchange.parent.number]
        else:
            conversation = _opened_by(connection, reader, masker, step)
            failed = awaiting_retry[without_values(conversation.system), conversation.opening]
            if retried := _take_retried(failed):
                conversation = retried
            else:
                conversations.append(conversation)
            if step.turn.state != "complete":
                failed.append(conversation)
        conversation.steps.append(step)
        conversation.exchanges[step] = exchange
        conversation_at[exchange.number] = conversation
    for first_step, link in find_subagents(exchanges).items():
        conversation_at[first_step].caller = conversation_at[link.step]
    return conversations


def _take_retried(failed: list[ComparedConversation]) -> ComparedConversation | None:
    """Remove and return a conversation whose first request failed, and that has not gone on all the same."""
    while failed:
        conversation = failed.pop()
        if not any(exchange.parent for exchange in conversation.exchanges.values()):
            return conversation
    return None


def _opened_by(
    connection: Connection, reader: RequestReader, masker: TextMasker, step: RunStep
) -> ComparedConversation:
    """An empty conversation with this step's request as its first."""
    dialect = step.meta.dialect(dialect_named(step.node.dialect))
    body = loads_or_text(reader.body(connection, step.node))
    messages = dialect.messages(as_object(body))
    system = _text_of([message for message in messages if message.role == "system"])
    opening = _text_of([message for message in messages if message.role != "system"])
    if not messages:
        opening = dumps(body).decode()
    return ComparedConversation(
        task=task_of(messages), system=masker.mask(system, True), opening=masker.mask(opening, False), masker=masker
    )


def _text_of(messages: list[Message]) -> str:
    return "\n".join(show_part(part) for message in messages for part in message.parts)
