"""Where the calls of Ollama's own clients go. They read OLLAMA_HOST, which need not be a whole URL."""

from dataclasses import replace
from urllib.parse import urlsplit

from forkmind.errors import InputError
from forkmind.providers.registry import Provider, Registry
from forkmind.providers.urls import check_base_url
from forkmind.settings import Settings
from forkmind.wire.ollama import OLLAMA
from forkmind.wire.ollama.paths import server_root

HOST_VARIABLE = "OLLAMA_HOST"
ROUTE = "ollama-host"  # `/p/ollama` still leads to the provider of that name.

_DEFAULT_PORT = 11434


def takes_calls(registry: Registry, provider: str | None) -> bool:
    """Whether the user chose a provider that has Ollama's API. Any other could only see these calls and refuse them."""
    return provider is not None and registry.named(provider).speaks(OLLAMA.name)


def ollama_upstream(settings: Settings, registry: Registry, provider: str | None, upstream: str | None) -> Provider:
    """The user's choice, or else the server that the environment names, or else the `ollama` provider.

    Raises InputError if the variable is no address.
    """
    if provider and takes_calls(registry, provider):
        return _at_root(registry.named(provider))
    if upstream is not None:
        return _at_root(registry.at(upstream, "The upstream", OLLAMA.default_provider))
    if host := settings.env.get(HOST_VARIABLE, "").strip():
        return registry.at(host_url(host), HOST_VARIABLE, OLLAMA.default_provider, exact=True)
    return _at_root(registry.named(OLLAMA.default_provider))


def _at_root(provider: Provider) -> Provider:
    """The provider without the `/v1` that its URL may have for OpenAI's clients."""
    root = server_root(provider.parts.path)
    if root == provider.parts.path:
        return provider
    return replace(provider, url=provider.parts._replace(path=root).geturl())


def host_url(host: str) -> str:
    """The URL that Ollama's clients make of a value such as `gpu`, `:8080` or `https://ollama.com`."""
    if "://" in host:
        return check_base_url(host, HOST_VARIABLE)
    try:
        parts = urlsplit(f"http://{host}")
        port = parts.port or _DEFAULT_PORT
    except ValueError as error:
        raise InputError(f"{HOST_VARIABLE} is not an address. Give one such as 127.0.0.1:11434.") from error
    name = parts.hostname or "127.0.0.1"
    if ":" in name:
        name = f"[{name}]"
    return check_base_url(f"http://{name}:{port}{parts.path}", HOST_VARIABLE)
