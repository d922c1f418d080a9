"""OpenAI Responses."""

from forkmind.wire.dialect import Dialect
from forkmind.wire.responses.read import ResponsesReader
from forkmind.wire.responses.render import ResponsesRenderer
from forkmind.wire.responses.stream import ResponsesAssembler

RESPONSES = Dialect(
    name="responses",
    endpoint="/responses",
    default_provider="openai",
    history_field="input",
    system_field="instructions",
    reader=ResponsesReader(),
    assembler=ResponsesAssembler,
    renderer=ResponsesRenderer(),
)
