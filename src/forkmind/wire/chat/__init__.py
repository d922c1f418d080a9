"""The `chat` dialect: OpenAI chat completions, and the many servers that imitate them."""

from forkmind.wire.chat.edit import ChatEditor
from forkmind.wire.chat.read import ChatReader
from forkmind.wire.chat.render import ChatRenderer
from forkmind.wire.chat.slots import ChatSlotFinder
from forkmind.wire.chat.stream import ChatAssembler
from forkmind.wire.chat.translate import ChatTranslator
from forkmind.wire.dialect import Dialect
from forkmind.wire.endpoints import OpenAIPaths, openai_key_headers

CHAT = Dialect(
    name="chat",
    paths=OpenAIPaths(endpoint="/chat/completions", distinctive=True),
    default_provider="openai",
    history_field="messages",
    system_field=None,
    reader=ChatReader(),
    assembler=ChatAssembler,
    renderer=ChatRenderer(),
    editor=ChatEditor(),
    translator=ChatTranslator(),
    key_headers=openai_key_headers,
    slot_finder=ChatSlotFinder(),
    volatile_fields=("prompt_cache_key",),
)
