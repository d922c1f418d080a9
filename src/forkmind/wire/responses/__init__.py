"""The `responses` dialect: OpenAI's Responses API."""

from forkmind.wire.dialect import Dialect
from forkmind.wire.endpoints import OpenAIPaths, openai_key_headers
from forkmind.wire.responses.edit import ResponsesEditor
from forkmind.wire.responses.read import ResponsesReader
from forkmind.wire.responses.render import ResponsesRenderer
from forkmind.wire.responses.slots import ResponsesSlotFinder
from forkmind.wire.responses.stream import ResponsesAssembler
from forkmind.wire.responses.translate import ResponsesTranslator

RESPONSES = Dialect(
    name="responses",
    paths=OpenAIPaths(endpoint="/responses"),
    default_provider="openai",
    history_field="input",
    system_field="instructions",
    allows_system_messages=True,
    reader=ResponsesReader(),
    assembler=ResponsesAssembler,
    renderer=ResponsesRenderer(),
    editor=ResponsesEditor(),
    translator=ResponsesTranslator(),
    key_headers=openai_key_headers,
    slot_finder=ResponsesSlotFinder(),
    held_fields=("previous_response_id", "conversation"),
    volatile_fields=("prompt_cache_key", "client_metadata"),
)
