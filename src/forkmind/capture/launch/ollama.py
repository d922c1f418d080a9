"""The variables that point Ollama's clients at a run's proxy. Each keeps leading to the server that it named."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

from forkmind.capture.launch.dotenv import dotenv_that_sets
from forkmind.capture.launch.routes import Routes, provider_path
from forkmind.errors import InputError
from forkmind.providers.registry import OLLAMA_PORT, Provider, Registry
from forkmind.providers.urls import check_base_url
from forkmind.wire.ollama import OLLAMA
from forkmind.wire.ollama.paths import server_root

_HOST = "OLLAMA_HOST"  # Of Ollama's own clients. It need not be a whole URL.
_LITELLM_URL = "OLLAMA_API_BASE"
_PYDANTIC_AI_URL = "OLLAMA_BASE_URL"  # It has no default, and usually names the OpenAI-compatible API.
OLLAMA_VARIABLES = (_HOST, _LITELLM_URL, _PYDANTIC_AI_URL)
OLLAMA_ROUTES = {variable: variable.lower().replace("_", "-") for variable in OLLAMA_VARIABLES}


def route_ollama(
    routes: Routes,
    env: Mapping[str, str],
    registry: Registry,
    cwd: Path,
    command: Sequence[str],
    notes: list[str],
    *,
    offline: bool,
) -> dict[str, str]:
    """Add the routes for Ollama's clients. Returns each variable that is to hold the proxy's URL, with its path.

    A variable that has to be left alone gets a warning in `notes`.
    """
    chosen = _choice(routes, registry, env)
    paths = {}
    for variable in OLLAMA_VARIABLES:
        own_value = env.get(variable, "").strip()
        dotenv = None if own_value else dotenv_that_sets(cwd, command, variable)
        if dotenv and (variable == _PYDANTIC_AI_URL or not (chosen or offline)):  # Setting it would hide the file's.
            notes.append(f"Only {dotenv} sets {variable}, so its clients bypass ForkMind. Export it to record them.")
            continue
        if variable == _PYDANTIC_AI_URL and not own_value:
            continue
        try:
            upstream = chosen or _server_in(variable, own_value, registry)
        except InputError as error:  # The program may not use Ollama at all.
            notes.append(f"{error} Until then, the clients that read it are not recorded.")
            continue
        version = "/v1" if variable == _PYDANTIC_AI_URL and own_value.rstrip("/").endswith("/v1") else ""
        paths[variable] = _route_to(upstream, variable, routes, registry) + version
    return paths


def _choice(routes: Routes, registry: Registry, env: Mapping[str, str]) -> Provider | None:
    """Where the user chose to send every call, if that may be Ollama. A provider gets only its own key."""
    chosen = routes.chosen_for_ollama
    if chosen is None:
        return None
    if chosen.route != "provider":
        return _at_root(registry.at(chosen.url, "The upstream", OLLAMA.default_provider))
    provider = _at_root(registry.named(chosen.name))
    return replace(provider, key=env.get(provider.key_env, "").strip()) if provider.key_env else provider


def _server_in(variable: str, value: str, registry: Registry) -> Provider:
    """The server that a variable names, or the `ollama` provider if it is empty."""
    if not value:
        return _at_root(registry.named(OLLAMA.default_provider))
    if variable != _HOST:
        return _at_root(registry.at(value, variable, OLLAMA.default_provider))
    url = host_url(value)
    is_root_mistakable = server_root(url) != url  # As in https://gateway/api, to which the client adds /api/chat.
    return registry.at(url, variable, OLLAMA.default_provider, exact=is_root_mistakable)


def _route_to(upstream: Provider, variable: str, routes: Routes, registry: Registry) -> str:
    """The upstream's path on the proxy. `/p/ollama` keeps leading to the provider of that name."""
    if upstream == registry.named(upstream.name) and upstream.name not in routes.overrides:
        return provider_path(upstream.name)
    name = OLLAMA_ROUTES[variable]
    routes.overrides[name] = upstream
    return provider_path(name)


def _at_root(provider: Provider) -> Provider:
    """The provider without the `/v1` that its URL may have for OpenAI's clients."""
    root = server_root(provider.parts.path)
    if root == provider.parts.path:
        return provider
    return replace(provider, url=provider.parts._replace(path=root).geturl())


def host_url(host: str) -> str:
    """The URL that Ollama's clients make of a value such as `gpu`, `:8080` or `https://ollama.com`."""
    if "://" in host:
        return check_base_url(host, _HOST)
    try:
        parts = urlsplit(f"http://{host}")
        port = parts.port or OLLAMA_PORT
    except ValueError as error:
        raise InputError(f"{_HOST} is not an address. Give one such as 127.0.0.1:{OLLAMA_PORT}.") from error
    name = parts.hostname or "127.0.0.1"
    if ":" in name:
        name = f"[{name}]"
    return check_base_url(f"http://{name}:{port}{parts.path}", _HOST)
