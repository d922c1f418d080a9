"""Masking the keys in a run's command before it is stored, and putting them back for a rerun."""

import re
from collections.abc import Mapping, Sequence

from forkmind.errors import InputError
from forkmind.masking.formats import IN_COMMANDS
from forkmind.masking.names import is_secret_flag
from forkmind.masking.rules import Rule, known_values, mask_text

_REDACTED = "{{redacted}}"
_PLACEHOLDER = r"\{\{(?:env:(?P<variable>\w+)|redacted)\}\}"


def mask_command(command: Sequence[str], secrets: Mapping[str, str]) -> list[str]:
    """The command as it may be stored. `secrets` has each secret value in the environment, with its variable.

    Such a value becomes `{{env:NAME}}`, which a rerun can fill in. Any other key becomes `{{redacted}}`.
    """
    variables = known_values({value: "{{env:" + name + "}}" for value, name in secrets.items()})
    other_keys = [Rule(find=re.compile(pattern).finditer, mask=_REDACTED, group=1) for pattern in IN_COMMANDS]
    masked: list[str] = []
    for word in command:
        word = mask_text(word, [variables])
        follows_secret_flag = bool(masked) and is_secret_flag(masked[-1])
        if follows_secret_flag and not word.startswith(("-", "{{")):
            masked.append(_REDACTED)
        else:
            masked.append(mask_text(word, other_keys))
    return masked


def unmask_command(command: Sequence[str], env: Mapping[str, str], *, need_keys: bool) -> list[str]:
    """A stored command with its variables filled in. A missing key is an error if `need_keys`, and else "unset"."""

    def value_of(placeholder: re.Match[str]) -> str:
        variable = placeholder["variable"]
        if variable and variable in env:
            return env[variable]
        if not need_keys:
            return "unset"
        reason = f"{variable} is not set" if variable else "a key in it was not stored"
        raise InputError(f"The recorded command cannot be repeated, because {reason}. Give the command again.")

    return [re.sub(_PLACEHOLDER, value_of, word) for word in command]
