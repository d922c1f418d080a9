"""Responses requests and responses, read into neutral form."""

from typing import Any

from forkmind.wire.jsontext import Json, as_object, as_objects, as_text, dumps
from forkmind.wire.neutral import (
    TOOL_SEARCH,
    Head,
    Message,
    Opaque,
    Reasoning,
    Reference,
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
from forkmind.wire.openai_parts import read_content, read_function
from forkmind.wire.responses.usage import read_bill, read_usage

# Built-in tools that the client runs, as opposed to those the provider runs (web search, MCP).
_CLIENT_TOOLS = ("computer_call", "local_shell_call", "shell_call", "apply_patch_call")


class ResponsesReader:
    """The `Reader` of the responses dialect."""

    def head(self, request: Json) -> Head:
        conversation = request.get("conversation")
        return Head(
            model=as_text(request.get("model")) or None,
            stream=request.get("stream") is True,
            previous_response_id=read_id(request.get("previous_response_id")),
            conversation_id=read_id(as_object(conversation).get("id") or conversation),
            reply_is_held=True,
        )

    def message(self, item: Any) -> Message:
        if not isinstance(item, dict):
            return Message("user", tuple(read_content(item)))
        wire_type = as_text(item.get("type"))
        if not wire_type:  # These two kinds of item may leave it out.
            wire_type = "message" if "role" in item else "item_reference"
        call_id = read_id(item.get("call_id"))
        name = as_text(item.get("name"))
        match wire_type:
            case "message":
                return Message(read_role(item.get("role", "assistant")), tuple(read_content(item.get("content"))))
            case "agent_message":  # A task or a report from another of Codex's agents.
                return Message("user", tuple(read_content(item.get("content"))))
            case "reasoning":
                parts = read_content(item.get("content")) or read_content(item.get("summary"))
                texts = [part.text for part in parts if isinstance(part, Text) and part.text]
                return Message("assistant", (Reasoning("\n\n".join(texts)),))
            case "function_call":
                return Message("assistant", (ToolCall(call_id, name, read_arguments(item.get("arguments"))),))
            case "custom_tool_call":
                return Message("assistant", (ToolCall(call_id, name, {"_raw": as_text(item.get("input"))}),))
            case "tool_search_call" if item.get("execution") == "client":
                return Message("assistant", (ToolCall(call_id, TOOL_SEARCH, read_arguments(item.get("arguments"))),))
            case "tool_search_output" if call_id and item.get("execution") != "server":
                found_tools = Text(dumps(as_objects(item.get("tools"))).decode())
                return Message("tool", (ToolResult(call_id, (found_tools,)),))
            case "item_reference":
                return Message("assistant", (Reference(as_text(item.get("id"))),))
            case _ if wire_type in _CLIENT_TOOLS:
                args = as_object(item.get("action") or item.get("operation") or {"actions": item.get("actions")})
                return Message("assistant", (ToolCall(call_id, wire_type.removesuffix("_call"), args),))
            case _ if wire_type.endswith("_call_output"):
                return Message("tool", (ToolResult(call_id, tuple(read_content(item.get("output")))),))
            case _:
                return Message(read_role(item.get("role", "assistant")), (Opaque(wire_type, item),))

    def system(self, value: Any) -> Message:
        return Message("system", tuple(read_content(value)))

    def tools(self, request: Json) -> list[Tool]:
        return [read_function(tool) for tool in as_objects(request.get("tools")) if tool.get("type") == "function"]

    def reply(self, response: Json) -> Reply:
        output = as_objects(response.get("output"))
        parts = tuple(part for item in output for part in self.message(item).parts)
        item_ids = [read_id(item.get("id")) for item in output]
        is_reply = response.get("object") == "response" or isinstance(response.get("output"), list)
        status = as_text(response.get("status"))
        why_incomplete = as_text(as_object(response.get("incomplete_details")).get("reason"))
        error = read_error(response.get("error"))
        if status == "failed" and not error:
            error = "The response failed."
        return Reply(
            choices=(parts,) if is_reply else (),
            usage=read_usage(response),
            bill=read_bill(response),
            model=as_text(response.get("model")) or None,
            finish_reason=why_incomplete or status or None,
            error=error,
            pending=status in ("queued", "in_progress", "cancelled"),
            response_id=read_id(response.get("id")),
            item_ids=tuple(item_id for item_id in item_ids if item_id),
        )
