"""Content parts, functions and errors, which OpenAI's two dialects nearly share."""

from typing import Any

from forkmind.wire.jsontext import Json, as_object, as_text
from forkmind.wire.neutral import Media, Opaque, Part, Reasoning, Refusal, Text, Tool, text_of


def read_content(content: Any) -> list[Part]:
    """The parts of a `content` field, which is a string, one part or a list of them."""
    if content is None or content == "":
        return []
    if isinstance(content, list):
        return [_read_part(part) for part in content]
    return [_read_part(content)]


def _read_part(part: Any) -> Part:
    if isinstance(part, str):
        return Text(part)
    fields = as_object(part)
    wire_type = as_text(fields.get("type"))
    match wire_type:
        case "text" | "input_text" | "output_text" | "summary_text" | "reasoning_text":
            return Text(as_text(fields.get("text")))
        case "refusal":
            return Refusal(as_text(fields.get("refusal")))
        case "thinking":  # Mistral
            return Reasoning(text_of(read_content(fields.get("thinking"))))
        case "image_url" | "input_image" | "computer_screenshot":
            image = fields.get("image_url")
            return Media("image", as_text(as_object(image).get("url") or image or fields.get("file_id")))
        case "file" | "input_file":
            file = as_object(fields.get("file")) or fields
            return Media("file", as_text(file.get("file_data") or file.get("file_url") or file.get("file_id")))
        case "input_audio":
            audio = as_object(fields.get("input_audio"))
            return Media("audio", f"data:audio/{audio.get('format')};base64,{audio.get('data')}")
        case _:
            return Opaque(wire_type or "unknown", part)


def read_function(function: Json) -> Tool:
    return Tool(
        name=as_text(function.get("name")),
        description=as_text(function.get("description")),
        schema=as_object(function.get("parameters")),
    )


def render_error(status: int, code: str, message: str) -> Json:
    kind = "server_error" if status >= 500 else "invalid_request_error"
    return {"error": {"message": message, "type": kind, "param": None, "code": code}}
