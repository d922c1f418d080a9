"""The demo's wasteful agent, which gives `explain` something to find.

It has a clock in its system prompt, offers 24 tools that it never calls, reads a whole log, and then asks for a
service's status again and again.
"""

from collections.abc import Iterator
from typing import NamedTuple

from forkmind.wire.neutral import Message, Options, Part, Text, Tool, ToolCall, ToolResult

_INSTRUCTIONS = "You are the engineer on call for a web shop. Find the cause of an alert before you propose a change."
_TASK = "Checkout has been slow since this morning's deployment. Find out why."
_CONCLUSION = "The deployment cut checkout's connection pool from 50 to 5. Set `POOL_SIZE` back to 50."
_STATUS_CHECKS = 6


def _tool(name: str, description: str, *arguments: str) -> Tool:
    properties = {argument: {"type": "string", "description": f"The {argument}, in full."} for argument in arguments}
    return Tool(name, description, {"type": "object", "properties": properties, "required": list(arguments)})


def _tracker_tools() -> Iterator[Tool]:
    """What a ticket tracker's MCP server might add."""
    for subject in ("ticket", "comment", "sprint", "board", "label", "attachment"):
        for verb in ("create", "get", "update", "delete"):
            description = f"Use this to {verb} one {subject} in the tracker. It needs access to the project."
            yield _tool(f"{verb}_{subject}", description, "project", "identifier", "title", "reason")


OPTIONS = Options(
    model="mock-coder",
    tools=(
        _tool("read_log", "Read a service's log of today.", "service"),
        _tool("service_status", "Say how a service is doing.", "service"),
        _tool("read_settings", "Read a service's settings.", "service"),
        *_tracker_tools(),
    ),
)


class ScriptedExchange(NamedTuple):
    """One request's messages, and the model's reply to them."""

    messages: list[Message]
    reply: tuple[Part, ...]


def exchanges() -> Iterator[ScriptedExchange]:
    """The agent's calls, in order."""
    results = [
        ("read_log", _log()),
        *[("service_status", "checkout: degraded, 5 of 5 connections in use")] * _STATUS_CHECKS,
        ("read_settings", "POOL_SIZE=5  # Was 50.\nTIMEOUT_S=30"),
    ]
    history = [Message("user", (Text(_TASK),))]
    for index, (tool, result) in enumerate(results):
        call = ToolCall(f"call_incident{index}", tool, {"service": "checkout"})
        yield ScriptedExchange([_system_prompt(index), *history], (call,))
        history.append(Message("assistant", (call,)))
        history.append(Message("tool", (ToolResult(call.id, (Text(result),)),)))
    yield ScriptedExchange([_system_prompt(len(results)), *history], (Text(_CONCLUSION),))


def _system_prompt(index: int) -> Message:
    return Message("system", (Text(f"The time is 09:14:{index * 6:02}. {_INSTRUCTIONS}"),))


def _log() -> str:
    lines = []
    for order in range(700):
        lines.append(f"INFO checkout order={41_000 + order} waited_ms={order * 37 % 9000} for a database connection")
    return "\n".join(lines)
