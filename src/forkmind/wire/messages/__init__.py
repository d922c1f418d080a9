"""Anthropic messages."""

from forkmind.wire.dialect import Dialect
from forkmind.wire.messages.read import MessagesReader
from forkmind.wire.messages.render import MessagesRenderer
from forkmind.wire.messages.stream import MessagesAssembler

MESSAGES = Dialect(
    name="messages",
    endpoint="/messages",
    default_provider="anthropic",
    history_field="messages",
    system_field="system",
    reader=MessagesReader(),
    assembler=MessagesAssembler,
    renderer=MessagesRenderer(),
)
