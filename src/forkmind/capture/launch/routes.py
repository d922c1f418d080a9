"""Pointing a client at the proxy: which URL it is given, where that leads, and which key goes there.

A client's calls end up where they would have without ForkMind, unless the user chose a provider or an upstream. An
upstream gets the client's own key. A provider gets only its own, so that no key reaches a host that it is not for.
"""

import threading
from collections.abc import Mapping, MutableMapping
from dataclasses import replace

from forkmind.errors import InputError
from forkmind.providers.credentials import KEY_HEADERS
from forkmind.providers.registry import BUILT_IN, OLLAMA_PORT, Provider, Registry
from forkmind.providers.sdks import OPENAI_SDK, PLACEHOLDER_KEY, Sdk
from forkmind.providers.urls import check_base_url, origin
from forkmind.settings import Settings
from forkmind.wire.dialects import likely_dialect
from forkmind.wire.ollama import OLLAMA


def choose_provider(registry: Registry, provider: str | None, upstream: str | None, sdk: Sdk) -> Provider | None:
    """Where the user chose to send this SDK's calls, by name or by URL. None if they chose neither."""
    if provider is not None and upstream is not None:
        raise InputError(
            "A provider and an upstream both say where calls go. Give one of them.", options=("provider", "upstream")
        )
    if provider is not None:
        return registry.named(provider)
    if upstream is not None:
        return registry.at(upstream, "The upstream", sdk.provider)
    return None


def provider_path(name: str) -> str:
    """The path on a proxy that leads to the provider or the route of this name."""
    return f"/p/{name}"


def _may_be_ollama(chosen: Provider) -> bool:
    """A provider says which APIs it has. Of an upstream that was given as a URL, only that URL tells."""
    if chosen.speaks(OLLAMA.name):
        return True
    if chosen.route == "provider":
        return False
    if chosen.origin.port == OLLAMA_PORT or chosen.origin.host == "ollama.com":
        return True
    is_hosted_provider = any(chosen.origin == known.origin for known in BUILT_IN if not known.is_built_in_local)
    return not is_hosted_provider and not chosen.parts.path.endswith(OPENAI_SDK.url_suffix)


class Routes:
    """The upstreams of one run's proxy, by name. Any thread may add one while the proxy serves."""

    def __init__(self) -> None:
        self.overrides: dict[str, Provider] = {}  # The proxy's router looks here before it asks the registry.
        self._has_choice = False
        self._lock = threading.Lock()

    @property
    def chosen(self) -> Provider | None:
        """Where the user chose to send every call."""
        return self.overrides[OPENAI_SDK.provider] if self._has_choice else None

    @property
    def chosen_for_ollama(self) -> Provider | None:
        """The choice, unless it cannot be Ollama. It would only see prompts that were not for it, and refuse them."""
        chosen = self.chosen
        return chosen if chosen and _may_be_ollama(chosen) else None

    def choose(self, sdk: Sdk, provider: Provider) -> None:
        """Send this SDK's calls to the user's choice. Routes that are added later lead there too."""
        self.overrides[sdk.provider] = provider
        self._has_choice = True

    def add(self, name: str, provider: Provider) -> str:
        """Give an upstream a route of this name, and return its path on the proxy."""
        self.overrides[name] = self.chosen or provider
        return provider_path(name)

    def path_to(self, provider: Provider) -> str:
        """The path on the proxy that leads to this upstream. It gets a route if it has none."""
        with self._lock:
            for name, known in self.overrides.items():
                if known.url == provider.url and known.route == provider.route:
                    return provider_path(name)
            name = f"client-{len(self.overrides)}"
            self.overrides[name] = provider
            return provider_path(name)

    def change_swapped_keys(self, key: str) -> None:
        """Wherever the proxy replaces a client's key, have it use this one."""
        for name, provider in self.overrides.items():
            if provider.key is not None:
                self.overrides[name] = replace(provider, key=key)


def swap_key_variables(env: dict[str, str], sdk: Sdk, key: str | None, keep: str | None = None) -> None:
    """Make `key` the only one that this SDK finds in `env`. The variable `keep` is not removed."""
    for name in sdk.key_variables:
        if name != keep:
            env.pop(name, None)
    env[sdk.key_variable] = key or PLACEHOLDER_KEY


def swap_key_headers(
    headers: MutableMapping[str, str], intended_url: str, chosen: Provider, env: Mapping[str, str]
) -> None:
    """Give a request the chosen provider's key from `env`, unless it was meant for that provider all along."""
    own_urls = [chosen.url, *(provider.url for provider in BUILT_IN if provider.name == chosen.name)]
    if origin(intended_url) in map(origin, own_urls):
        return
    dialect = likely_dialect("", headers)
    for name in KEY_HEADERS:
        headers.pop(name, None)
    key = env.get(chosen.key_env or "")
    headers.update(dict(dialect.key_headers(key, chosen.url, "")))


def find_proxy(settings: Settings, base_url: str = "") -> str:
    """The URL of a proxy that is running already, for a client that has this `base_url`.

    That is FORKMIND_PROXY, or else a team's server if `base_url` holds the user's token, or else `forkmind start`.
    """
    url = settings.env.get("FORKMIND_PROXY")
    if not url and settings.token:
        server, token_path, _ = f"{base_url}/".partition(f"/t/{settings.token}/")
        if token_path:
            url = server
    if url:
        return check_proxy_url(url, "FORKMIND_PROXY")
    return f"http://127.0.0.1:{settings.port}"


def check_proxy_url(url: str, source: str) -> str:
    """A proxy's URL as the user gave it, without the suffix that only OpenAI's clients want."""
    return check_base_url(url, source).removesuffix(OPENAI_SDK.url_suffix)
