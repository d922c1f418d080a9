"""What a model reads of a request beside its messages, and how a request asks for a prompt cache."""

from typing import Any

from forkmind.wire.editing import is_cache_point
from forkmind.wire.gemini.fields import field, repeated
from forkmind.wire.jsontext import as_object, as_objects, as_text

TOOL_FIELDS = ("tools", "functions")
SCHEMA_FIELDS = ("response_format", "text", "output_config", "outputConfig", "output_format", "format")
_NAMES_IN_CALLS = {"computer_use_preview": "computer"}  # Of built-in tools whose calls do not bear their type.


def definitions_in(entry: Any) -> list[Any]:
    """The tools that one entry of a request's `tools` defines. Gemini and Bedrock list all functions in one."""
    if as_object(entry).keys() - {"toolChoice"} == {"tools"}:
        tools = as_objects(entry["tools"])
        return [tool.get("toolSpec", tool) for tool in tools if not is_cache_point(tool)]
    return repeated(field(entry, "functionDeclarations")) or [entry]


def tool_name(definition: Any) -> str:
    """The name of a tool of any type. One that is built into the provider may have only its type."""
    fields = as_object(definition)
    wire_type = as_text(fields.get("type"))
    inner = as_object(fields.get(wire_type or "function"))
    name = as_text(fields.get("name") or inner.get("name") or fields.get("server_label"))
    return name or _NAMES_IN_CALLS.get(wire_type, wire_type) or "unnamed"


def is_deferred(definition: Any) -> bool:
    """Whether a tool stays out of the context until the model has searched for it."""
    return as_object(definition).get("defer_loading") is True


def without_cache_mark(definition: Any) -> Any:
    """A tool's definition without the mark, which clients move from one call to the next."""
    if not isinstance(definition, dict):
        return definition
    return {name: value for name, value in definition.items() if name != "cache_control"}


def has_cache_mark(json_text: bytes) -> bool:
    """Whether compact JSON asks for a cache. Within a string, the quotes would be escaped."""
    return b'"cache_control":{' in json_text or b'"cachePoint":{' in json_text
