"""Masking a call's own credentials in its reply. Some providers quote the key that they refuse."""

from collections.abc import Iterable, Mapping
from urllib.parse import quote

from forkmind.masking.rules import known_values, mask_text

MASK = "[credential]"


def mask_reply(body: bytes, secrets: Iterable[str]) -> bytes:
    """The body with each secret masked, also where it is escaped for JSON or a URL. Other bytes stay as they are.

    `secrets` may be a mapping, which gives each a mask of its own.
    """
    masks = {}
    for secret in secrets:
        mask = secrets[secret] if isinstance(secrets, Mapping) else MASK
        for spelling in (secret, secret.replace("/", "\\/"), quote(secret, safe="")):
            masks[spelling] = mask
    text = body.decode(errors="surrogateescape")
    return mask_text(text, [known_values(masks)]).encode(errors="surrogateescape")
