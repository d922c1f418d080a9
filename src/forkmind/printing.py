"""Making recorded text safe to show in a terminal, or to write into a file that will be shown in one."""

import re

# Control characters but for tab and newline, those that reorder text, and lone surrogates.
UNSAFE_CHARACTER = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Escape the characters that could steer a terminal."""
    text = text.replace("\r\n", "\n")
    return UNSAFE_CHARACTER.sub(lambda match: match[0].encode("unicode_escape").decode(), text)
