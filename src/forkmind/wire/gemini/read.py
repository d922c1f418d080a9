"""Gemini requests and responses, read into neutral form."""

from typing import Any

from forkmind.wire.gemini.fields import field, is_thought, parts_of, repeated, spellings, text_key
from forkmind.wire.gemini.usage import read_bill, read_usage
from forkmind.wire.jsontext import Json, as_object, as_objects, as_text, dumps, first_object
from forkmind.wire.limits import FILTER_REASONS
from forkmind.wire.neutral import (
    Head,
    Media,
    Message,
    Opaque,
    Part,
    Reasoning,
    Refusal,
    Reply,
    Text,
    Tool,
    ToolCall,
    ToolResult,
    read_arguments,
    read_error,
    read_id,
    read_role,
)

_ANNOTATIONS = ("thought", *spellings("thoughtSignature"), *spellings("partMetadata"))
_STANDARD_BASE64 = str.maketrans("-_", "+/")  # Google's Python client sends the alphabet for URLs.


class GeminiReader:
    """The `Reader` of the gemini dialect."""

    def head(self, request: Json) -> Head:
        return Head()

    def message(self, item: Any) -> Message:
        return Message(read_role(as_object(item).get("role")), _content(item))

    def system(self, value: Any) -> Message:
        return Message("system", _content(value))

    def tools(self, request: Json) -> list[Tool]:
        return [
            Tool(
                name=as_text(declaration.get("name")),
                description=as_text(declaration.get("description")),
                schema=read_schema(declaration, "parametersJsonSchema", "parameters") or {},
            )
            for tool in repeated(request.get("tools"))
            for declaration in as_objects(repeated(field(tool, "functionDeclarations")))
        ]

    def reply(self, response: Json) -> Reply:
        candidates = as_objects(response.get("candidates"))
        choices = tuple(map(_choice, candidates))
        block_reason = read_block_reason(response)
        if block_reason and not choices:
            choices = ((Refusal(f"The provider blocked the prompt: {block_reason}."),),)
        return Reply(
            choices=choices,
            usage=read_usage(response),
            bill=read_bill(response),
            model=as_text(response.get("modelVersion")).removeprefix("models/") or None,
            finish_reason=as_text(first_object(candidates).get("finishReason")) or block_reason or None,
            error=read_error(response.get("error")),
        )


def _choice(candidate: Json) -> tuple[Part, ...]:
    """A candidate's parts. Google's filters leave none, and give no words of their own."""
    parts = _content(candidate.get("content"))
    reason = as_text(candidate.get("finishReason"))
    if not parts and reason in FILTER_REASONS:
        return (Refusal(f"The provider blocked the answer: {reason}."),)
    return parts


def read_block_reason(response: Json) -> str:
    """Why the provider blocked the prompt. Empty if it did not."""
    return as_text(as_object(response.get("promptFeedback")).get("blockReason"))


def read_schema(holder: Json, json_schema_field: str, own_schema_field: str) -> Json | None:
    """A JSON schema, which a request gives as it is, or in Google's own form."""
    if isinstance(schema := field(holder, json_schema_field), dict):
        return schema
    if isinstance(schema := field(holder, own_schema_field), dict):
        return _as_json_schema(schema)
    return None


def _as_json_schema(schema: Json) -> Json:
    """Google's form has its types in capitals, and `nullable` for the type null."""
    converted: Json = {}
    for name, value in schema.items():
        if name == "type":
            kind = as_text(value).lower()
            converted[name] = [kind, "null"] if schema.get("nullable") else kind
        elif name == "items":
            converted[name] = _as_json_schema(as_object(value))
        elif name == "properties":
            converted[name] = {key: _as_json_schema(as_object(inner)) for key, inner in as_object(value).items()}
        elif name in spellings("anyOf"):
            converted["anyOf"] = list(map(_as_json_schema, as_objects(value)))
        elif name not in ("nullable", *spellings("propertyOrdering")):
            converted[name] = value
    return converted


def _content(content: Any) -> tuple[Part, ...]:
    if as_object(content).get("role") == "system" and "content" in content:  # As a transcript holds the system field.
        content = content["content"]
    if isinstance(content, str):
        return (Text(content),) if content else ()
    return tuple(read_part(part) for part in parts_of(content) if not _is_empty(part))


def _is_empty(part: Any) -> bool:
    """Whether a part says nothing. A stream's last one often holds only a signature."""
    if not isinstance(part, dict) or is_thought(part):
        return False
    return all(value in (None, "") for name, value in part.items() if name not in _ANNOTATIONS)


def read_part(part: Any) -> Part:
    if isinstance(part, str):
        return Text(part)
    fields = as_object(part)
    if isinstance(call := field(fields, "functionCall"), dict):
        return ToolCall(read_id(call.get("id")), as_text(call.get("name")), read_arguments(call.get("args") or {}))
    if isinstance(result := field(fields, "functionResponse"), dict):
        return _result(result)
    if is_thought(fields):
        return Reasoning(as_text(fields.get("text")))
    if isinstance(fields.get("text"), str):
        return Text(fields["text"])
    if isinstance(inline := field(fields, "inlineData"), dict):
        media_type = as_text(field(inline, "mimeType"))
        data = as_text(inline.get("data")).translate(_STANDARD_BASE64)
        return _media(media_type, f"data:{media_type};base64,{data}")
    if isinstance(file := field(fields, "fileData"), dict):
        uri = as_text(field(file, "fileUri"))
        # An uploaded file has a URL, but only Google can read it. So it is given as an id.
        uri = uri.removeprefix("https://generativelanguage.googleapis.com/")
        return _media(as_text(field(file, "mimeType")), uri)
    names = [name for name, value in fields.items() if name not in _ANNOTATIONS and value is not None]
    return Opaque(names[0] if names else "unknown", part)


def _result(result: Json) -> ToolResult:
    response = as_object(result.get("response"))
    key = text_key(response)
    text = response[key] if key else dumps(response).decode()
    parts: list[Part] = [Text(text)] if text else []
    parts += map(read_part, parts_of(result))
    return ToolResult(read_id(result.get("id")), tuple(parts), is_error=bool(response.get("error")))


def _media(media_type: str, url: str) -> Media:
    if media_type.startswith("image/"):
        return Media("image", url)
    if media_type.startswith("audio/"):
        return Media("audio", url)
    return Media("file", url)
