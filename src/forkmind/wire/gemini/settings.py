"""Where Gemini keeps the settings that other APIs have at a request's top."""

from forkmind.wire.gemini.fields import spelling_in, spellings
from forkmind.wire.jsontext import Json

_OWN_NAMES = ("temperature", "topP", "topK", "seed", "maxOutputTokens", "presencePenalty", "frequencyPenalty")
_SETTINGS = {spelling: name for name in _OWN_NAMES for spelling in spellings(name)} | {"max_tokens": "maxOutputTokens"}


def setting_path(request: Json, path: str) -> str:
    """The place that is meant by a bare name such as `temperature`, spelt as the request spells it."""
    if path not in _SETTINGS:
        return path
    config = spelling_in(request, "generationConfig")
    return f"{config}.{spelling_in(request.get(config), _SETTINGS[path])}"
