"""Masking the keys in a run's command before it is stored, and putting them back for a rerun."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence

from forkmind.errors import InputError
from forkmind.masking.bodies import quotable_credentials
from forkmind.masking.formats import IN_COMMANDS, IN_TEXT
from forkmind.masking.names import SHORTEST_SECRET, is_secret_field, is_secret_flag
from forkmind.masking.rules import Rule, known_values, mask_text

_REDACTED = "{{redacted}}"
_PLACEHOLDER = r"\{\{(?:env:(?P<variable>\w+)|redacted)\}\}"
_FILE_NAME = r"[\w./~-]*\.(?:py|[mc]?js|ts|sh|json|toml|ya?ml|txt|md|pem|key)|[\w./~-]*\bid_(?:rsa|ecdsa|ed25519)"


def mask_command(command: Sequence[str], secrets: Mapping[str, str]) -> list[str]:
    """The command as it may be stored. `secrets` has each secret value in the environment, with its variable.

    Such a value becomes `{{env:NAME}}`, which a rerun can fill in. Any other key becomes `{{redacted}}`.
    """
    variables = known_values({value: "{{env:" + name + "}}" for value, name in secrets.items()})
    other_keys = [Rule(find=re.compile(pattern).finditer, mask=_REDACTED, group=1) for pattern in IN_COMMANDS]
    masked: list[str] = []
    for word in command:
        word = mask_text(word, [variables])
        if masked and _is_secret_argument(masked[-1], word):
            masked.append(_REDACTED)
        else:
            masked.append(_mask_as_text(mask_text(_mask_json_fields(word), other_keys)))
    return masked


def _is_secret_argument(flag: str, word: str) -> bool:
    if not flag.startswith("--") or word.startswith(("-", "{{")):
        return False
    if is_secret_flag(flag):
        return True
    return "=" not in flag and is_secret_field(flag.removeprefix("--"), word) and not re.fullmatch(_FILE_NAME, word)


def _mask_json_fields(word: str) -> str:
    """In a word that is a JSON object, mask the strings that their fields make secrets. The rest stays as typed."""
    try:
        document = json.loads(word)
        secrets = {json.dumps(secret, ensure_ascii=False) for secret in _secret_fields(document, "")}
    except (ValueError, RecursionError):
        return word
    masks = dict.fromkeys(secrets, f'"{_REDACTED}"') | dict.fromkeys(quotable_credentials(document), _REDACTED)
    unmasked = {secret: mask for secret, mask in masks.items() if not re.search(_PLACEHOLDER, secret)}
    return mask_text(word, [known_values(unmasked)])


def _secret_fields(value: object, name: str) -> Iterator[str]:
    if isinstance(value, dict):
        for inner_name, inner in value.items():
            yield from _secret_fields(inner, inner_name)
    elif isinstance(value, list):
        for item in value:
            yield from _secret_fields(item, name)
    elif isinstance(value, str) and is_secret_field(name, value) and not value.startswith("$"):
        yield value


def _mask_as_text(word: str) -> str:
    """Mask what an export would, except the name of a file or a variable, which a rerun needs."""
    if len(word) < SHORTEST_SECRET or re.fullmatch(_FILE_NAME, word):
        return word
    for pattern in IN_TEXT:
        # `re` has no \K, so an empty group marks where the secret starts.
        word = re.sub(pattern.replace(r"\K", "()"), _masked_match, word)
    return word


def _masked_match(match: re.Match[str]) -> str:
    label_length = match.start(match.lastindex) - match.start() if match.lastindex else 0
    secret = match[0][label_length:]
    if secret.startswith("$") or re.search(_PLACEHOLDER, secret) or re.fullmatch(_FILE_NAME, secret):
        return match[0]
    return match[0][:label_length] + _REDACTED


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
