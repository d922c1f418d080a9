"""A run's command as it is stored: a key on the command line is a credential too."""

import re
from collections.abc import Mapping, Sequence

from forkmind.errors import InputError

REDACTED = "{{redacted}}"

_SECRET = r"(?:api[-_]?key|token|secret|password|passwd)"
_TAKES_SECRET = re.compile(rf"--(?:[\w-]*[-_])?{_SECRET}", re.IGNORECASE)
_VALUE = r"""(?!\{\{|\$)[^\s"'&]{8,}"""  # Not a placeholder of ours, nor a shell's variable.
_SECRETS = re.compile(
    rf"(?P<label>authorization: *\w+ +|bearer +|(?:{_SECRET}|[?&]key)=|api-key: *){_VALUE}"
    r"|(?P<user>://[^\s/:@]*:)(?!\{\{|\$)[^\s/]+(?=@)"
    r"|\b(?:sk-|gsk_|hf_)[\w-]{16,}",
    re.IGNORECASE,
)


def unmask_command(command: Sequence[str], env: Mapping[str, str], *, need_keys: bool) -> list[str]:
    def restored(found: re.Match[str]) -> str:
        if need_keys and found[1] not in env:
            missing = f"{found[1]} is not set" if found[1] else "a key in it was not stored"
            raise InputError(f"The recorded command cannot be repeated, because {missing}. Give it after `--`.")
        return env.get(found[1] or "", "unset")

    return [re.sub(r"\{\{(?:env:(\w+)|redacted)\}\}", restored, word) for word in command]


def mask_command(command: Sequence[str], secrets: Mapping[str, str]) -> list[str]:
    """A secret variable's value becomes `{{env:NAME}}`; anything else that looks like a key is redacted."""
    masked: list[str] = []
    for word in command:
        for value in sorted(secrets, key=len, reverse=True):
            word = word.replace(value, f"{{{{env:{secrets[value]}}}}}")
        if masked and _TAKES_SECRET.fullmatch(masked[-1]) and not word.startswith(("-", "{{")):
            word = REDACTED
        masked.append(_SECRETS.sub(lambda found: (found["label"] or found["user"] or "") + REDACTED, word))
    return masked
