"""The keys that a request's last reply has if ForkMind stored it before it read two kinds of tool call.

Stored keys never change. A client's tool search once had no key, and a call beside a blank `custom` object had no name.
"""

from collections.abc import Iterator

from forkmind.history.lineage_keys import MessageKeys, PrefixKeys, ReplyEnd, key_of
from forkmind.history.requests import Request
from forkmind.wire.neutral import TOOL_SEARCH, ToolResult, calls_in


def ends_without_tool_searches(request: Request) -> tuple[ReplyEnd, ...]:
    """The history's reply ends when its tool searches are left out. Empty if it has none."""
    if not request.prefix_keys.has_tool_search:
        return ()
    search_ids = {call.id for piece in request.history for call in calls_in(piece.parts) if call.name == TOOL_SEARCH}
    messages = []
    for piece in request.history:
        is_result = any(isinstance(part, ToolResult) and part.call_id in search_ids for part in piece.parts)
        is_search = is_result or piece.keys.tool_names == (TOOL_SEARCH,)
        messages.append(MessageKeys(role="assistant") if is_search else piece.keys)
    return PrefixKeys().extended(messages).ends


def marks_of_nameless_calls(request: Request) -> Iterator[int]:
    """The marks of the last reply's tool calls when their names are left out."""
    for index in request.prefix_keys.last_reply:
        for call in calls_in(request.history[index].parts):
            if call.id:
                yield key_of("mark", key_of("call", call.id, ""))
