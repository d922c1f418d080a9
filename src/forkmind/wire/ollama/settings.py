"""Where Ollama keeps the settings that other APIs have at a request's top. It ignores them there, with no error."""

from forkmind.wire.jsontext import Json

_OWN_NAMES = ("temperature", "top_p", "top_k", "seed", "stop", "num_predict", "presence_penalty", "frequency_penalty")
_SETTINGS = {name: name for name in _OWN_NAMES} | {"max_tokens": "num_predict"}


def setting_path(request: Json, path: str) -> str:
    """The place that is meant by a bare name such as `temperature`."""
    return f"options.{_SETTINGS[path]}" if path in _SETTINGS else path
