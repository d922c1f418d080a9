"""The `messages` dialect: Anthropic's Messages API."""

from forkmind.wire.dialect import Dialect
from forkmind.wire.endpoints import EndpointPaths
from forkmind.wire.messages.edit import MessagesEditor
from forkmind.wire.messages.read import MessagesReader
from forkmind.wire.messages.render import MessagesRenderer
from forkmind.wire.messages.slots import MessagesSlotFinder
from forkmind.wire.messages.stream import MessagesAssembler
from forkmind.wire.messages.translate import MessagesTranslator


def _key_headers(key: str | None, base_url: str, path: str) -> list[tuple[str, str]]:
    version = ("anthropic-version", "2023-06-01")
    return [version, ("x-api-key", key)] if key else [version]


MESSAGES = Dialect(
    name="messages",
    paths=EndpointPaths(endpoint="/messages"),
    default_provider="anthropic",
    history_field="messages",
    system_field="system",
    reader=MessagesReader(),
    assembler=MessagesAssembler,
    renderer=MessagesRenderer(),
    editor=MessagesEditor(),
    translator=MessagesTranslator(),
    key_headers=_key_headers,
    slot_finder=MessagesSlotFinder(),
    held_fields=("thread",),
    inherited_fields=("system", "tools"),
    volatile_fields=("metadata.user_id",),
)
