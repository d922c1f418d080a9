"""How streamed tool calls are told apart."""

from forkmind.wire.chat import CHAT
from forkmind.wire.neutral import ToolCall


def test_a_blank_function_does_not_hide_a_custom_call():
    assembler = CHAT.assembler()
    for call_id in "ab":
        call = {"id": call_id, "function": {"name": "", "arguments": ""}, "custom": {"name": "sql", "input": "x"}}
        assembler.add("", {"choices": [{"delta": {"tool_calls": [call]}}]})
    reply = CHAT.reader.reply(assembler.response())
    assert reply.parts == (ToolCall("a", "sql", {"_raw": "x"}), ToolCall("b", "sql", {"_raw": "x"}))
