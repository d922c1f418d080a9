"""Ollama's own API, as two dialects: `ollama` for /api/chat, and `ollama-generate` for /api/generate.

https://docs.ollama.com/api
"""

from forkmind.wire.dialect import Dialect
from forkmind.wire.framing import JSON_LINES
from forkmind.wire.ollama.edit import GenerateEditor, OllamaEditor
from forkmind.wire.ollama.paths import OllamaPaths, ollama_key_headers
from forkmind.wire.ollama.read import OllamaReader
from forkmind.wire.ollama.render import GenerateRenderer, OllamaRenderer
from forkmind.wire.ollama.settings import setting_path
from forkmind.wire.ollama.slots import OllamaSlotFinder
from forkmind.wire.ollama.stream import OllamaAssembler
from forkmind.wire.ollama.translate import GenerateTranslator, OllamaTranslator

OLLAMA = Dialect(
    name="ollama",
    paths=OllamaPaths(endpoint="/api/chat"),
    default_provider="ollama",
    history_field="messages",
    system_field=None,
    reader=OllamaReader(),
    assembler=OllamaAssembler,
    renderer=OllamaRenderer(),
    editor=OllamaEditor(),
    translator=OllamaTranslator(),
    key_headers=ollama_key_headers,
    setting_path=setting_path,
    slot_finder=OllamaSlotFinder(),
    framing=JSON_LINES,
)

OLLAMA_GENERATE = Dialect(
    name="ollama-generate",
    paths=OllamaPaths(endpoint="/api/generate"),
    default_provider="ollama",
    history_field="prompt",
    system_field="system",
    reader=OllamaReader(),
    assembler=OllamaAssembler,
    renderer=GenerateRenderer(),
    editor=GenerateEditor(),
    translator=GenerateTranslator(),
    key_headers=ollama_key_headers,
    setting_path=setting_path,
    slot_finder=OllamaSlotFinder(),
    framing=JSON_LINES,
    is_single_prompt=True,
)
