"""The `gemini` dialect: Google's generateContent, on the Gemini API and on Vertex."""

from typing import Any

from forkmind.wire.dialect import Dialect
from forkmind.wire.gemini.edit import GeminiEditor
from forkmind.wire.gemini.fields import field
from forkmind.wire.gemini.paths import GeminiPaths
from forkmind.wire.gemini.read import GeminiReader
from forkmind.wire.gemini.render import GeminiRenderer
from forkmind.wire.gemini.slots import GeminiSlotFinder
from forkmind.wire.gemini.stream import GeminiAssembler
from forkmind.wire.gemini.translate import GeminiTranslator
from forkmind.wire.jsontext import Json

KEY_HEADER = "x-goog-api-key"
_ACCESS_TOKEN_STARTS = ("ya29.", "eyJ")  # An OAuth token, and a service account's JWT.


def _key_headers(key: str | None, base_url: str, path: str) -> list[tuple[str, str]]:
    if not key:
        return []
    if key.startswith(_ACCESS_TOKEN_STARTS):
        return [("authorization", f"Bearer {key}")]
    return [(KEY_HEADER, key)]


class _GeminiDialect(Dialect):
    """A dialect whose system field has two spellings."""

    def system(self, request: Json) -> Any:
        return field(request, "systemInstruction")


GEMINI: Dialect = _GeminiDialect(
    name="gemini",
    paths=GeminiPaths(),
    default_provider="gemini",
    history_field="contents",
    system_field="systemInstruction",
    model_field=None,
    reader=GeminiReader(),
    assembler=GeminiAssembler,
    renderer=GeminiRenderer(),
    editor=GeminiEditor(),
    translator=GeminiTranslator(),
    key_headers=_key_headers,
    slot_finder=GeminiSlotFinder(),
    stream_query="alt=sse",
    streams_arrays=True,
    echoes_fragments=True,
)
