"""Tools that the user gives for a request: reading them from a file, and writing them in the request's dialect."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from forkmind.errors import InputError
from forkmind.files import read_text
from forkmind.wire.dialect import Dialect
from forkmind.wire.jsontext import Json, NotJsonError, as_object, as_objects, as_text, loads
from forkmind.wire.neutral import Options, Tool

_SCHEMA_FIELDS = (
    "parameters",
    "input_schema",
    "inputSchema",
    "parametersJsonSchema",
)  # OpenAI, Anthropic, MCP, Gemini.


def read_tools(path: Path) -> list[Json]:
    """The tools in a JSON file, which holds their list or an object with `tools`."""
    remedy = "Give a JSON list of tools, as a request holds them."
    try:
        value = loads(read_text(path).encode())
    except NotJsonError as error:
        raise InputError(f"The tools file {path} is not valid JSON ({error}). {remedy}") from error
    tools = value.get("tools") if isinstance(value, dict) else value
    if not isinstance(tools, list) or not tools or not all(isinstance(tool, dict) for tool in tools):
        raise InputError(f"The tools file {path} holds no list of tools. {remedy}")
    return tools


def set_tools(dialect: Dialect, request: Json, tools: Sequence[Json]) -> None:
    """Replace the request's tools. Those in the dialect's own form stay as they are written."""
    if not tools:
        raise InputError("The list of tools is empty. Give some, or remove the request's field.", options=("unset",))
    own = dialect.reader.tools({"tools": list(tools)})
    if own and all(tool.name for tool in own):
        request["tools"] = list(tools)
        return
    neutral = tuple(_neutral(tool, number) for number, tool in enumerate(_declarations(tools), 1))
    without_tools = dialect.translator.request([], Options(), [])
    with_tools = dialect.translator.request([], Options(tools=neutral), [])
    request.update({name: value for name, value in with_tools.items() if name not in without_tools})


def _declarations(tools: Sequence[Json]) -> Iterator[Json]:
    """The objects that name a function, out of the wrappers that OpenAI, Bedrock and Gemini put around them."""
    for tool in tools:
        if declared := as_objects(tool.get("functionDeclarations") or tool.get("function_declarations")):
            yield from declared
        elif spec := as_object(tool.get("toolSpec")):
            yield {**spec, "inputSchema": as_object(spec.get("inputSchema")).get("json")}
        else:
            yield as_object(tool.get("function")) or tool


def _neutral(function: Json, number: int) -> Tool:
    name = as_text(function.get("name"))
    if not name:
        raise InputError(f"Tool {number} has no name. Write it as OpenAI, Anthropic or MCP does.")
    schemas = [function[field] for field in _SCHEMA_FIELDS if as_object(function.get(field))]
    schema = schemas[0] if schemas else {"type": "object", "properties": {}}
    return Tool(name, as_text(function.get("description")), schema)
