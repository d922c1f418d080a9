"""A run's command as it is stored: a key on the command line is a credential too."""

import re
from collections.abc import Mapping, Sequence

from forkmind.providers.credentials import SECRET_NAME, SHORTEST_SECRET

REDACTED = "{{redacted}}"

_KEY = r"[\w.~+/=-]{8,}"
_LOOKS_LIKE_KEY = re.compile(
    rf"(?P<before>Bearer |api[-_]?key[:=] ?|[?&]key=|--[\w-]*(?:token|secret|password)=){_KEY}"
    r"|\b(?:sk-|gsk_)[\w-]{12,}",
    re.IGNORECASE,
)
_TAKES_KEY = re.compile(r"--(?:[\w-]*[-_])?(?:api-?key|key|token|secret|password)", re.IGNORECASE)


def mask_command(command: Sequence[str], env: Mapping[str, str]) -> list[str]:
    """A secret variable's value becomes `{{env:NAME}}`; anything else like a key is redacted."""
    secrets = {
        value: name
        for name, value in env.items()
        if len(value) >= SHORTEST_SECRET and SECRET_NAME.search(name.rpartition("_")[2]) and not value.startswith("/")
    }
    masked: list[str] = []
    for word in command:
        for value in sorted(secrets, key=len, reverse=True):
            word = word.replace(value, f"{{{{env:{secrets[value]}}}}}")
        if masked and _TAKES_KEY.fullmatch(masked[-1]) and re.fullmatch(_KEY, word):
            word = REDACTED
        masked.append(_LOOKS_LIKE_KEY.sub(lambda found: (found["before"] or "") + REDACTED, word))
    return masked
