"""The variables that point Google's client at a run's proxy, for the Gemini API and for Vertex."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from forkmind.capture.launch.dotenv import dotenv_that_sets
from forkmind.capture.launch.routes import Routes, provider_path
from forkmind.providers.registry import GEMINI, Provider, Registry
from forkmind.providers.sdks import GEMINI_SDK, placeholder_keys

_GEMINI_URL, _VERTEX_URL = GEMINI_SDK.url_variables
# With a base URL, Google's client forgets the project and location in its environment, unless the URL ends like this.
_GOOGLES_OWN_ENDING = ".googleapis.com"


def route_google(
    routes: Routes, env: dict[str, str], registry: Registry, cwd: Path, command: Sequence[str]
) -> dict[str, str]:
    """Add the routes for Google's client. Returns each variable that is to hold the proxy's URL, with its path."""
    chosen = _choice_that_speaks_gemini(routes, registry)
    variables = [_GEMINI_URL]
    if _can_redirect_vertex(env):
        variables.append(_VERTEX_URL)

    paths = {}
    for variable in variables:
        own_url = env.get(variable)
        if not own_url and not chosen and dotenv_that_sets(cwd, command, variable):
            continue  # Setting it would hide the file's URL, and send that URL's key to Google.
        upstream = registry.at(own_url, variable, GEMINI.name, exact=True) if own_url else _usual_provider(registry)
        name = _route_name(variable, own_url, registry)
        if chosen or own_url or name != upstream.name:  # Otherwise the provider's own name leads there.
            routes.overrides[name] = chosen or upstream
        paths[variable] = provider_path(name)

    if chosen and chosen.key is not None:  # The proxy swaps the key.
        env |= placeholder_keys(env, [GEMINI_SDK])
    return paths


def _choice_that_speaks_gemini(routes: Routes, registry: Registry) -> Provider | None:
    """Where the user chose to send every call, unless that is a provider which could not answer these."""
    chosen = routes.chosen
    if chosen is None:
        return None
    if chosen.route != "provider":
        return registry.at(chosen.url, "The upstream", GEMINI.name)
    if not chosen.speaks(GEMINI.dialect):
        return None
    if chosen.name == GEMINI.name:  # The client's key is for this provider already.
        return registry.named(GEMINI.name)
    return chosen


def _can_redirect_vertex(env: Mapping[str, str]) -> bool:
    """With a base URL, the client no longer asks its default credentials for a project. So it must need none."""
    return any(env.get(name) for name in (_VERTEX_URL, "GOOGLE_CLOUD_PROJECT", *GEMINI_SDK.key_variables))


def _usual_provider(registry: Registry) -> Provider:
    """The provider named gemini, unless the user has given that name to an API of another dialect."""
    named = registry.named(GEMINI.name)
    return named if named.speaks(GEMINI.dialect) else GEMINI


def _route_name(variable: str, own_url: str | None, registry: Registry) -> str:
    if variable == _GEMINI_URL:
        # The client uploads a file to its base URL's host with no route, and so reaches the one named gemini.
        return GEMINI.name if registry.named(GEMINI.name).speaks(GEMINI.dialect) else "gemini-api"
    if own_url and not own_url.endswith(_GOOGLES_OWN_ENDING):
        return "vertex-api"
    return f"vertex{_GOOGLES_OWN_ENDING}"
