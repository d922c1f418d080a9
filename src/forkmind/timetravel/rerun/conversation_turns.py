"""Following the conversations that a provider holds, whose requests do not repeat the turns before them."""

from typing import NamedTuple

from forkmind.capture.call import Call
from forkmind.history.records import NewAttempt
from forkmind.history.write.lineage import Parent
from forkmind.wire.dialect import Dialect
from forkmind.wire.jsontext import as_object, loads_or_text


def conversation_of(dialect: Dialect, body: bytes) -> str | None:
    """The id of the provider's conversation that this request continues, if it does."""
    if "conversation" not in dialect.held_fields:
        return None
    return dialect.reader.head(as_object(loads_or_text(body))).conversation_id


class LastTurn(NamedTuple):
    """A conversation's newest complete call."""

    as_parent: Parent
    served_from: str | None  # The recorded attempt whose answer it got.
    started_us: int


class ConversationTurns:
    """The last turn that one run has added to each conversation."""

    def __init__(self) -> None:
        self._last: dict[str, LastTurn] = {}

    def last(self, conversation: str) -> LastTurn | None:
        return self._last.get(conversation)

    def add(self, call: Call, attempt: NewAttempt) -> None:
        conversation = (attempt.original or attempt.request).head.conversation_id
        if not conversation or attempt.outcome.state != "complete":
            return
        last = self._last.get(conversation)
        if last and last.started_us > attempt.meta.started_us:  # Turns count in the order that they were sent.
            return
        as_parent = Parent(attempt.node_id, attempt.meta.id, "conversation")
        self._last[conversation] = LastTurn(as_parent, call.labels.served_from, attempt.meta.started_us)
