"""Tells which files hold keys or passwords, and so are never stored in a snapshot."""

import re

_NAMES = frozenset(
    {
        ".aws",
        ".dev.vars",
        ".env",
        ".envrc",
        ".flaskenv",
        ".forkmind-keys",
        ".git-credentials",
        ".gnupg",
        ".htpasswd",
        ".netrc",
        ".npmrc",
        ".pgpass",
        ".pypirc",
        ".ssh",
        "_netrc",
        "credentials.json",
        "id_dsa",
        "id_ecdsa",
        "id_ecdsa_sk",
        "id_ed25519",
        "id_ed25519_sk",
        "id_rsa",
        "secrets.toml",
    }
)
_SUFFIXES = (".env", ".jks", ".kdbx", ".key", ".keystore", ".p12", ".p8", ".pem", ".pfx", ".ppk")
_ENV_PREFIXES = (".env.", ".env-", ".env_")
_TEMPLATE_SUFFIXES = (".example", ".sample", ".template")
_BACKUP_MARKS = re.compile(r"^#|(?:[#~]|\.(?:bak|backup|old|orig|save))+$")  # As editors name their copies.

# The header with key material after it, also in a JSON string. Code that only mentions the header does not match.
_PRIVATE_KEY = re.compile(
    rb"-----BEGIN [A-Z ]*PRIVATE KEY(?: BLOCK)?-----(?:\s|\\[rn])+(?:[\w+/]{40}|Proc-Type|Version)"
)
_SEARCHED_BYTES = 4096


def has_secret_name(name: str) -> bool:
    """Whether a file or a folder of this name usually holds secrets."""
    name = _BACKUP_MARKS.sub("", name.lower())
    if name in _NAMES or name.endswith(_SUFFIXES):
        return True
    return name.startswith(_ENV_PREFIXES) and not name.endswith(_TEMPLATE_SUFFIXES)


def holds_private_key(content: bytes) -> bool:
    """Whether a private key stands near the start, as in an SSH key of any name or a service account's file."""
    return _PRIVATE_KEY.search(content, 0, _SEARCHED_BYTES) is not None
