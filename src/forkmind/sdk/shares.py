"""The keywords with which Python shares a run."""

from collections.abc import Sequence
from typing import TypedDict

from forkmind.errors import InputError
from forkmind.sharing.models import ShareOptions


class ShareKeywords(TypedDict, total=False):
    """Without `files` the workspace stays behind. `redact_patterns` mask more, and turn `redact` on."""

    files: bool
    redact: bool
    redact_patterns: Sequence[str]


def share_options(keywords: ShareKeywords) -> ShareOptions:
    """A misspelt keyword is refused, since it would leave a secret unmasked."""
    if unknown := sorted(keywords.keys() - ShareKeywords.__optional_keys__):
        raise InputError(f"A share has no option {unknown[0]!r}. Use files, redact or redact_patterns.")
    patterns = keywords.get("redact_patterns", ())
    return ShareOptions(
        files=keywords.get("files", True),
        redact=keywords.get("redact", False),
        patterns=[patterns] if isinstance(patterns, str) else patterns,
    )
