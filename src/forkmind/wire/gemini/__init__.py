"""The `gemini` dialect: Google's generateContent, on the Gemini API and on Vertex."""

from forkmind.wire.dialect import Dialect
from forkmind.wire.gemini.edit import GeminiEditor
from forkmind.wire.gemini.paths import GeminiPaths
from forkmind.wire.gemini.read import GeminiReader
from forkmind.wire.gemini.render import GeminiRenderer
from forkmind.wire.gemini.settings import setting_path
from forkmind.wire.gemini.slots import GeminiSlotFinder
from forkmind.wire.gemini.stream import GeminiAssembler
from forkmind.wire.gemini.translate import GeminiTranslator

KEY_HEADER = "x-goog-api-key"
_ACCESS_TOKEN_STARTS = ("ya29.", "eyJ")  # An OAuth token, and a service account's JWT.


def _key_headers(key: str | None, base_url: str, path: str) -> list[tuple[str, str]]:
    if not key:
        return []
    if key.startswith(_ACCESS_TOKEN_STARTS):
        return [("authorization", f"Bearer {key}")]
    return [(KEY_HEADER, key)]


GEMINI = Dialect(
    name="gemini",
    paths=GeminiPaths(),
    default_provider="gemini",
    history_field="contents",
    system_field="systemInstruction",
    system_aliases=("system_instruction",),
    assistant_role="model",
    implied_role="user",
    model_field=None,
    reader=GeminiReader(),
    assembler=GeminiAssembler,
    renderer=GeminiRenderer(),
    editor=GeminiEditor(),
    translator=GeminiTranslator(),
    key_headers=_key_headers,
    setting_path=setting_path,
    slot_finder=GeminiSlotFinder(),
    stream_query="alt=sse",
    streams_arrays=True,
    echoes_fragments=True,
)
