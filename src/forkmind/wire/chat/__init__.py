"""OpenAI chat completions, and the many servers that imitate them."""

from forkmind.wire.chat.read import ChatReader
from forkmind.wire.chat.render import ChatRenderer
from forkmind.wire.chat.stream import ChatAssembler
from forkmind.wire.dialect import Dialect

CHAT = Dialect(
    name="chat",
    endpoint="/chat/completions",
    default_provider="openai",
    history_field="messages",
    system_field=None,
    reader=ChatReader(),
    assembler=ChatAssembler,
    renderer=ChatRenderer(),
)
