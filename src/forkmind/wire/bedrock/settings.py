"""Where Bedrock keeps the settings that other APIs have at a request's top."""

from forkmind.wire.jsontext import Json

_OWN_NAMES = ("temperature", "topP", "maxTokens", "stopSequences")
_SETTINGS = {name: name for name in _OWN_NAMES} | {"top_p": "topP", "max_tokens": "maxTokens"}


def setting_path(request: Json, path: str) -> str:
    """The place that is meant by a bare name such as `temperature`."""
    return f"inferenceConfig.{_SETTINGS[path]}" if path in _SETTINGS else path
