"""Which upstream a request goes to: a header, else a provider in its path, else the default."""

from collections.abc import Mapping
from dataclasses import replace

from forkmind.errors import InputError
from forkmind.providers.aws import in_signed_region
from forkmind.providers.credentials import UPSTREAM_HEADER
from forkmind.providers.registry import GEMINI, OPENAI, Provider, Registry
from forkmind.providers.urls import is_loopback
from forkmind.wire.dialect import Dialect
from forkmind.wire.dialects import dialect_claiming
from forkmind.wire.gemini.paths import vertex_url

_CHATGPT_URL = "https://chatgpt.com/backend-api/codex"
TRACES_PATH = "/v1/traces"  # Where a server takes OpenTelemetry spans itself.
_OTLP_PATHS = (TRACES_PATH, "/v1/metrics", "/v1/logs", "/v1development/profiles")


def is_provider_path(path: str) -> bool:
    """Whether a request to this path is relayed. Any other is for ForkMind's own API."""
    return path.startswith(("/v1/", "/p/")) or dialect_claiming(path) is not None


def is_otlp_export(method: str, path: str) -> bool:
    """Whether an OpenTelemetry exporter sent this, under any base. OpenAI's own /v1/traces/ingest is not OTLP."""
    return method == "POST" and path.rstrip("/").endswith(_OTLP_PATHS)


class Router:
    """Chooses the provider for each request to the proxy on `port`."""

    def __init__(self, registry: Registry, port: int, overrides: Mapping[str, Provider] | None = None) -> None:
        """`overrides` take the place of the providers of those names."""
        self._registry = registry
        self._port = port
        self._overrides = {} if overrides is None else overrides  # Its owner may add to it.

    def route(self, path: str, headers: Mapping[str, str], dialect: Dialect) -> tuple[Provider, str]:
        """The request's provider, and its path without any `/p/NAME`."""
        name = dialect.default_provider
        if path.startswith("/p/"):
            name, _, rest = path.removeprefix("/p/").partition("/")
            path = f"/{rest}"
        if url := headers.get(UPSTREAM_HEADER):
            provider = self._registry.at(url, f"The {UPSTREAM_HEADER} header", dialect.default_provider)
        else:
            provider = self._overrides.get(name) or self._registry.named(name)
            provider = in_signed_region(provider, headers.get("authorization", ""))
            # Codex signed in with ChatGPT has a token for this backend, and none for the API.
            if "chatgpt-account-id" in headers and provider == OPENAI:
                provider = replace(provider, url=_CHATGPT_URL, key_env=None, route="url")
            # Vertex has a server for each region, and the path names the region.
            elif provider == GEMINI and (url := vertex_url(path)):
                provider = replace(provider, url=url, key_env=None, route="url")
        if provider.origin.port == self._port and is_loopback(provider.origin.host):
            raise InputError(f"The upstream {provider.upstream} is this proxy itself. Give the provider's own URL.")
        return provider, path

    def is_for_sharing(self, provider: Provider) -> bool:
        """Whether a server off loopback would call this provider's origin."""
        return any(provider.origin == shared.origin for shared in self._registry.for_sharing)
