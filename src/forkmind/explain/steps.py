"""A run as the breakdown and the findings read it."""

from collections.abc import Callable
from dataclasses import dataclass

from forkmind.explain.context import ContextPiece, Group
from forkmind.history.records import AttemptMeta
from forkmind.wire.dialect import Dialect
from forkmind.wire.jsontext import Json
from forkmind.wire.neutral import Reply, State


@dataclass(frozen=True, kw_only=True)
class Rates:
    """Dollars for one token."""

    input: float
    cache_read: float
    cache_write: float
    output: float


@dataclass(kw_only=True, eq=False, repr=False)
class ExplainedStep:
    """One attempt: what it sent, what came back and what that cost."""

    number: int
    ref: str
    node_id: str
    meta: AttemptMeta
    dialect: Dialect
    model: str | None
    window: int | None
    previous: "ExplainedStep | None"  # The step whose reply this one continues.
    same_request: "ExplainedStep | None"  # The latest earlier step that sent this very request.
    conversation: int  # The number of its conversation's first step.

    tools: Group
    history: Group  # Without the system field, and with what the provider holds.
    context: Group  # The whole request, in the order of a prompt cache: tools, system prompt, history.
    added: list[
        ContextPiece
    ]  # The end of the history that `previous` lacked: its reply, and what the client put after it.
    lacks_history: bool  # The provider holds earlier history that is not among these steps.

    state: State
    problem: str | None
    error_code: str | None
    reply: Reply

    tokens: int  # Of its input. Estimated, if the provider gave no count.
    scale: float  # Tokens for each unit of a piece's `size`.
    cost: float | None  # Zero for a served answer, and for an error without counts.
    rates: Rates | None  # Fitted to `cost`, so None where that is.

    @property
    def is_served(self) -> bool:
        """Whether ForkMind gave the answer, and no provider did."""
        return bool(self.meta.served_from or self.meta.dictated)

    @property
    def is_counted(self) -> bool:
        """Whether the provider counted its input. Some servers write zero where they have not."""
        return bool(self.reply.usage.input)

    @property
    def was_read(self) -> bool:
        """Whether a model read the request, which a refused one was not. Only these steps are in the sums."""
        return self.is_counted or self.state == "complete" or bool(self.reply.parts or self.cost)


@dataclass(frozen=True, kw_only=True)
class RunContext:
    """The steps of a run or of one conversation, in order, and their distinct pieces in order of appearance."""

    steps: list[ExplainedStep]
    pieces: list[ContextPiece]
    read_request: Callable[[ExplainedStep], Json]  # As it was sent. Each takes time in proportion to the whole request.
