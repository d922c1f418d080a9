"""Tells what a conversation was asked to do."""

import re
from collections.abc import Sequence

from forkmind.wire.neutral import Message, Text

# Coding agents put such blocks of their own into the user's messages.
_CLIENT_CONTEXT = re.compile(
    r"\s*(<(system-reminder|environment_context|user_instructions)>|# AGENTS\.md instructions)"
)


def task_of(messages: Sequence[Message]) -> str:
    """The task in the messages of a conversation's first request, on one line. It is empty if the user wrote nothing.

    It is the user's last text, since what comes before that tends to be examples or context.
    """
    for message in reversed(messages):
        if message.role != "user":
            continue
        texts = [part.text for part in message.parts if isinstance(part, Text)]
        words = " ".join(text for text in texts if not _CLIENT_CONTEXT.match(text)).split()
        if words:
            return " ".join(words)
    return ""
