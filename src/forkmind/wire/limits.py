"""How providers say that a reply or a request reached a limit on tokens."""

import re

from forkmind.wire.jsontext import as_object, as_text

OUTPUT_LIMIT_REASONS = ("length", "max_tokens", "max_output_tokens", "MAX_TOKENS")  # Each dialect has its own.
WINDOW_FULL_REASON = "model_context_window_exceeded"
# The finish reasons of a prompt or an answer that the provider's filter stopped.
FILTER_REASONS = (
    "content_filter",
    "content_filtered",
    "guardrail_intervened",
    "SAFETY",
    "IMAGE_SAFETY",
    "PROHIBITED_CONTENT",
    "BLOCKLIST",
    "RECITATION",
    "SPII",
    "MODEL_ARMOR",
)

_OVERFLOW = re.compile(
    r"context[ _]length[ _]exceeded|maximum (context|prompt) length|(prompt|input) is too long"
    r"|exceeds? (the )?(\w+ )?context[ _](window|limit|size|length)|input token count .{0,20}exceeds",
    re.IGNORECASE,
)


def error_code(response: object) -> str | None:
    """The code of a response's error, which may say more than its message."""
    error = as_object(as_object(response).get("error"))
    return as_text(error.get("code")) or as_text(error.get("type")) or None


def says_window_is_full(error: str) -> bool:
    """Whether an error's code or message says that the request does not fit the model's context window."""
    return _OVERFLOW.search(error) is not None
