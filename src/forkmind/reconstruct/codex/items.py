"""The items and counts in a rollout, which differ a little from those of the Responses API."""

from forkmind.wire.jsontext import Json, as_text
from forkmind.wire.neutral import text_of
from forkmind.wire.responses import RESPONSES

_NEVER_SENT = ("internal_chat_message_metadata_passthrough",)
# Codex writes user messages with these openings itself.
_CONTEXT_OPENINGS = (
    "# AGENTS.md instructions",
    "<environment_context>",
    "<user_instructions>",
    "<user_shell_command>",
    "<turn_aborted>",
    "<skill>",
    "<subagent_notification>",
)


def as_sent(item: Json) -> Json:
    return {name: value for name, value in item.items() if name not in _NEVER_SENT}


def is_from_model(item: Json) -> bool:
    kind = as_text(item.get("type"))
    return kind == "reasoning" or kind.endswith("_call") or (kind == "message" and item.get("role") == "assistant")


def with_aborted_calls_answered(history: list[Json]) -> list[Json]:
    """Codex gives a call that was cut short an output when it sends the history, and does not write that down."""
    answered = {as_text(item.get("call_id")) for item in history if as_text(item.get("type")).endswith("_output")}
    items = []
    for item in history:
        items.append(item)
        call_id = as_text(item.get("call_id"))
        if item.get("type") in ("function_call", "custom_tool_call") and call_id not in answered:
            items.append({"type": f"{item['type']}_output", "call_id": call_id, "output": "aborted"})
    return items


def before_last_turns(history: list[Json], turns: int) -> list[Json]:
    """What a rewind leaves. A turn starts with a message that the user typed."""
    starts = [index for index, item in enumerate(history) if _was_typed(item)]
    if not turns or not starts:
        return list(history)
    return history[: starts[-turns:][0]]


def after_summary(history: list[Json], summary: str) -> list[Json]:
    """What a compaction leaves, where an older version wrote down only the summary. Codex's own context is missing."""
    summary_item = {"type": "message", "role": "user", "content": [{"type": "input_text", "text": summary}]}
    return [*filter(_was_typed, history), summary_item]


def _was_typed(item: Json) -> bool:
    if item.get("role") != "user":
        return False
    return not text_of(RESPONSES.reader.message(item).parts).lstrip().startswith(_CONTEXT_OPENINGS)


def read_usage(counts: Json) -> Json:
    return {
        "input_tokens": counts.get("input_tokens"),
        "input_tokens_details": {
            "cached_tokens": counts.get("cached_input_tokens"),
            "cache_write_tokens": counts.get("cache_write_input_tokens"),
        },
        "output_tokens": counts.get("output_tokens"),
        "output_tokens_details": {"reasoning_tokens": counts.get("reasoning_output_tokens")},
        "total_tokens": counts.get("total_tokens"),
    }
