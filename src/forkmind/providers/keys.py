"""Which key a call that ForkMind makes itself may carry.

A key from the environment never goes to an origin that only a node, a header or a project's file named.
"""

from contextlib import suppress
from dataclasses import dataclass, field

from forkmind.errors import InputError
from forkmind.providers.registry import BUILT_IN, Provider, Registry
from forkmind.providers.urls import check_base_url, origin
from forkmind.settings import Settings

GENERAL_KEY = "FORKMIND_API_KEY"
_BASE_URL_VARIABLES = ("OPENAI_BASE_URL", "OPENAI_API_BASE", "ANTHROPIC_BASE_URL", "AZURE_OPENAI_ENDPOINT")


@dataclass(frozen=True)
class Keys:
    """What the caller brought."""

    explicit: str | None = field(default=None, repr=False)  # --key, or `key=` in Python
    from_header: str | None = field(default=None, repr=False)  # The auth header of a request to the API
    names_upstream: bool = True  # The caller is the user, so an upstream in its edit is the user's choice.


def key_for(provider: Provider, keys: Keys, settings: Settings, *, named_by_edit: bool) -> str | None:
    there = origin(provider.url)
    owners = [known for known in (*Registry(settings).providers, *BUILT_IN) if origin(known.url) == there]
    owners.sort(key=lambda known: known.name != provider.name)  # One server can stand in for two providers.
    in_environment = any(origin(url) == there for url in base_urls_in(settings))
    trusted = bool(owners) or in_environment or (named_by_edit and keys.names_upstream)
    usual = settings.env.get(owners[0].key_env or "") if owners else None
    key = keys.explicit or (settings.env.get(GENERAL_KEY) if trusted else None) or keys.from_header or usual
    if key and not (key.strip().isascii() and key.strip().isprintable()):
        raise InputError("The key holds a character that no key has. Check how it was copied.")
    return key.strip() if key else None


def base_urls_in(settings: Settings) -> list[str]:
    """The usable ones that the environment gives to SDKs."""
    found = []
    for name in _BASE_URL_VARIABLES:
        with suppress(InputError):
            found.append(check_base_url(settings.env.get(name, ""), name))
    return found
