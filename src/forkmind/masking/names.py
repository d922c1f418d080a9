"""Knowing a secret by the name of what holds it. Every check is built from the words at the top."""

import re
from collections.abc import Collection, Iterable, Mapping
from urllib.parse import parse_qsl

SHORTEST_SECRET = 8  # A shorter value would be found in ordinary text.

# These are regular expressions. Callers match them in any case.
_API_KEY = r"api[-_]?key"
_ANY_KEY = r"(?:api|access|account|private|secret)[-_]?key"
_TOKEN = r"token|secret"
_PASSWORD = r"passw(?:or)?d|passphrase"

# In text and JSON. `_KEY` and `_PASS` count only in capitals, as in a variable's name.
KEY_NAME = rf"(?:{_ANY_KEY}|{_TOKEN}|(?-i:_KEY))"
PASSWORD_NAME = rf"(?:{_PASSWORD}|(?-i:_PASS))"

# In a command, where a needless mask prevents a rerun. Flags such as `private-key` often take a file's name.
FLAG_NAME = rf"(?:{_API_KEY}|{_TOKEN}|{_PASSWORD})"

_VARIABLE_WORD = rf"{_ANY_KEY}s?|{_TOKEN}|{_PASSWORD}"
_HEADER_NAME = rf"(?i)auth|key|{_TOKEN}|{_PASSWORD}|cookie|^sig$|^code$"
_FIELD_NAME = rf"(?i)(?:{KEY_NAME}|{PASSWORD_NAME}|{_API_KEY}s)$"


def secrets_in_environment(env: Mapping[str, str], key_variables: Collection[str | None]) -> dict[str, str]:
    """Each secret value, with the name of its variable. `key_variables` are secret whatever they are called."""
    secrets = {}
    for name, value in env.items():
        if len(value) < SHORTEST_SECRET:
            continue
        if name in key_variables or _is_secret_variable(name, value):
            secrets[value] = name
    return secrets


def variables_by_value(env: Mapping[str, str]) -> dict[str, str]:
    """Each value long enough to be a secret, with its variable. Of several, one named like a secret is chosen."""
    plain_names = {name: value for name, value in sorted(env.items()) if re.fullmatch(r"\w+", name)}
    variables = {value: name for name, value in plain_names.items() if len(value) >= SHORTEST_SECRET}
    return variables | secrets_in_environment(plain_names, ())


def _is_secret_variable(name: str, value: str) -> bool:
    if re.search(rf"(?i)(?:{_VARIABLE_WORD}|_pass)$", name):
        return True
    if value.startswith("/"):  # A path, as in TOKEN_FILE or SSH_KEY.
        return False
    if re.search(rf"(?i)(?:^|_)(?:{_VARIABLE_WORD})(?:_|$)", name):
        return True
    if re.fullmatch(r"[A-Za-z_.-]{,19}", value):  # Plain words, as in SORT_KEY.
        return False
    return bool(re.search(r"(?i)(?:^|_)key(?:_|$)", name))


def secrets_in_request(headers: Iterable[tuple[str, str]], *queries: str) -> set[str]:
    """The credentials in a request's headers and queries."""
    pairs = list(headers)
    for query in queries:
        pairs += parse_qsl(query)
    secrets = set()
    for name, value in pairs:
        credential = value.rpartition(" ")[2]  # Without a scheme such as Bearer.
        if len(credential) >= SHORTEST_SECRET and is_secret_header(name):
            secrets.add(credential)
    return secrets


def is_secret_header(name: str) -> bool:
    """Whether a header or a query's parameter of this name holds a credential."""
    return bool(re.search(_HEADER_NAME, name))


def is_secret_flag(word: str) -> bool:
    """Whether this word of a command is a flag whose value is a secret."""
    return bool(re.fullmatch(rf"(?i)--(?:[\w-]*[-_])?{FLAG_NAME}", word))


def is_secret_field(name: str, value: object) -> bool:
    """Whether a JSON field of this name makes the whole of this value a secret."""
    if type(value) not in (str, int) or not value:
        return False
    if re.search(rf"(?i)(?:{_PASSWORD})$", name):  # Of any length, and even a number.
        return True
    if not isinstance(value, str):
        return False
    if name.lower() in ("cookie", "cookies", "set-cookie") and "=" in value:
        return True
    if value.startswith("<|"):  # A tokenizer's special token, such as <|endoftext|>.
        return False
    return len(value) >= SHORTEST_SECRET and bool(re.search(_FIELD_NAME, name))
