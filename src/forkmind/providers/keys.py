"""Which key, and which account, a call that ForkMind makes itself may carry.

A key from the environment never goes to an origin that only a node, a header or a project's file named.
"""

from contextlib import suppress
from dataclasses import dataclass, field

from forkmind.errors import InputError
from forkmind.providers.aws import is_users_bedrock
from forkmind.providers.credentials import account_headers
from forkmind.providers.registry import BEDROCK, BUILT_IN, Provider, Registry
from forkmind.providers.sdks import ALL_SDKS, AZURE_SDK, DEFAULT_SDKS, GEMINI_SDK
from forkmind.providers.urls import check_base_url, origin
from forkmind.settings import Settings

GENERAL_KEY = "FORKMIND_API_KEY"


@dataclass(frozen=True)
class Keys:
    """The keys that came with a request to fork, replay, test or chat."""

    explicit: str | None = field(default=None, repr=False)  # --key, or `key=` in Python
    from_header: str | None = field(default=None, repr=False)  # The auth header of a request to the API
    names_upstream: bool = True  # The caller is the user, so an upstream in its edit is the user's choice.


def key_for(provider: Provider, keys: Keys, settings: Settings, *, named_by_edit: bool) -> str | None:
    """The key to send to this provider, if any. `named_by_edit` says that an edit chose it, and not a stored node."""
    known = _known_providers_at(provider, settings)
    is_in_environment = any(origin(url) == provider.origin for url in base_urls_in(settings))
    is_users_choice = named_by_edit and keys.names_upstream
    is_trusted = bool(known) or is_in_environment or is_users_choice

    candidates = [keys.explicit]
    if is_trusted:
        candidates.append(settings.env.get(GENERAL_KEY))
    candidates.append(keys.from_header)
    has_configured_key = bool(known) and known[0].name in settings.providers and known[0].key_env
    if _is_users_azure(provider, settings) and not has_configured_key:
        candidates.append(settings.env.get(AZURE_SDK.key_variable))
    if known and known[0].key_env:
        candidates.append(settings.env.get(known[0].key_env))
        if known[0].key_env == GEMINI_SDK.key_variable:
            candidates += map(settings.env.get, GEMINI_SDK.token_variables)
    if provider.speaks(BEDROCK.dialect) and is_users_bedrock(provider, settings):  # Each region has its own host.
        candidates.append(settings.env.get(BEDROCK.key_env or ""))
    for key in candidates:
        if key:
            return _check_key(key)
    return None


def given_key(keys: Keys) -> str | None:
    """The key that the user gave for this very call, if any. Nothing is taken from the environment."""
    key = keys.explicit or keys.from_header
    return _check_key(key) if key else None


def _is_users_azure(provider: Provider, settings: Settings) -> bool:
    """Whether this is the endpoint that the environment gives Azure's SDK. Anyone can own another one at Azure."""
    try:
        endpoint = check_base_url(settings.env.get(AZURE_SDK.url_variable, ""), AZURE_SDK.url_variable)
    except InputError:
        return False
    return origin(endpoint) == provider.origin


def account_for(provider: Provider, recorded: dict[str, str], settings: Settings) -> dict[str, str]:
    """The account headers for this provider: the recorded ones, or else those that its SDK's variables give.

    A variable that is set but empty removes its header, for a recording that was made in someone else's account.
    """
    account = account_headers(list(recorded.items()))  # An imported attempt can have any.
    known_names = {known.name for known in _known_providers_at(provider, settings)}
    for sdk in DEFAULT_SDKS:
        if sdk.provider not in known_names:
            continue
        for header, variable in sdk.account_variables.items():
            value = settings.env.get(variable)
            if value == "":
                account.pop(header, None)
            elif value:
                account.setdefault(header, value.strip())
    return {header: value for header, value in account.items() if value.isascii() and value.isprintable()}


def _known_providers_at(provider: Provider, settings: Settings) -> list[Provider]:
    """The configured and built-in providers at this one's origin. Its namesake is first, as a server can be two."""
    all_known = (*Registry(settings).providers, *BUILT_IN)
    at_origin = [known for known in all_known if known.origin == provider.origin]
    return sorted(at_origin, key=lambda known: known.name != provider.name)


def _check_key(key: str) -> str:
    key = key.strip()
    if not (key.isascii() and key.isprintable()):
        raise InputError("The key holds a character that no key has. Check how it was copied.")
    return key


def base_urls_in(settings: Settings) -> list[str]:
    """The usable base URLs that the environment gives to SDKs."""
    urls = []
    for sdk in ALL_SDKS:
        for name in sdk.url_variables:
            with suppress(InputError):
                urls.append(check_base_url(settings.env.get(name, ""), name))
    return urls
