"""Masking a call's own credentials in its reply. Some providers quote the key that they refuse."""

from collections.abc import Iterable
from urllib.parse import quote

from forkmind.masking.rules import known_values, mask_text

MASK = "[credential]"


def mask_reply(body: bytes, secrets: Iterable[str]) -> bytes:
    """The body with each secret masked, also where it is escaped for JSON or a URL. Other bytes stay as they are."""
    masks = {}
    for secret in secrets:
        for spelling in (secret, secret.replace("/", "\\/"), quote(secret, safe="")):
            masks[spelling] = MASK
    text = body.decode(errors="surrogateescape")
    return mask_text(text, [known_values(masks)]).encode(errors="surrogateescape")
