"""The environment variables that point a program's SDKs at its run's proxy. `routes` has the rules that they follow."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from forkmind.capture.launch.dotenv import refuse_to_bypass_dotenv
from forkmind.capture.launch.google import route_google
from forkmind.capture.launch.ollama import route_ollama
from forkmind.capture.launch.routes import Routes, choose_provider, swap_key_variables
from forkmind.providers.registry import ANTHROPIC, BEDROCK, Provider, Registry, override_variable
from forkmind.providers.sdks import ALL_SDKS, AZURE_SDK, DEFAULT_SDKS, Sdk, placeholder_keys
from forkmind.providers.urls import is_loopback
from forkmind.settings import Settings

_HTTP_PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy")


class Redirection:
    """How one program's calls will reach its proxy, and where they go from there. It is made before the proxy is."""

    def __init__(self, env: Mapping[str, str]) -> None:
        self.routes = Routes()
        self.env = dict(env)  # The program's environment, but for the variables in `paths`.
        self.paths = {"FORKMIND_PROXY": ""}  # Each variable that will hold the proxy's URL, with the path to add.
        self.notes: list[str] = []  # Warnings for the user.
        self.redirects_native_clients = True  # Ollama's and Google's own.

    @property
    def chosen(self) -> Provider | None:
        return self.routes.chosen

    @property
    def overrides(self) -> dict[str, Provider]:
        return self.routes.overrides

    def environment(self, proxy_url: str) -> dict[str, str]:
        """The program's whole environment."""
        return self.env | {name: proxy_url + path for name, path in self.paths.items()}

    def give_key(self, key: str | None) -> None:
        """Use this key in place of every provider key that the program would have found."""
        for sdk in ALL_SDKS:
            swap_key_variables(self.env, sdk, key)
        self.routes.change_swapped_keys(key or "")


def plan_redirection(
    settings: Settings,
    cwd: Path,
    provider: str | None,
    upstream: str | None,
    *,
    command: Sequence[str] = (),
    offline: bool = False,
    native_clients: bool = True,
) -> Redirection:
    """Plan where `command`'s calls go: to `provider` or `upstream` if one is given, and else where they went before.

    An `offline` program reaches no provider, so it needs no key. Without `native_clients`, Ollama's and Google's
    own clients are left alone.
    """
    registry = Registry(settings)
    plan = Redirection(settings.env)
    if offline:
        plan.env |= placeholder_keys(settings.env)

    for sdk in DEFAULT_SDKS:
        for name in sdk.url_variables:
            plan.paths[name] = sdk.url_suffix
        if chosen := choose_provider(registry, provider, upstream, sdk):
            if provider is not None:
                chosen = _swap_keys(plan, sdk, chosen)
            plan.routes.choose(sdk, chosen)
        elif _has_base_url(settings, sdk):
            _keep_base_urls(plan, settings, registry, sdk)
        elif not offline:
            refuse_to_bypass_dotenv(cwd, command, sdk.url_variables, registry.named(sdk.provider))

    _redirect_azure(plan, settings, registry, provider)
    plan.redirects_native_clients = native_clients
    if native_clients:
        plan.paths |= route_ollama(plan.routes, plan.env, registry, cwd, command, plan.notes, offline=offline)
        plan.paths |= route_google(plan.routes, plan.env, registry, cwd, command)
    if plan.chosen and plan.chosen.name != BEDROCK.name:  # For a client that is given FORKMIND_PROXY.
        plan.routes.add(BEDROCK.name, plan.chosen)
    _keep_tool_search(plan, registry)
    _bypass_http_proxy(plan)
    return plan


def _has_base_url(settings: Settings, sdk: Sdk) -> bool:
    """Whether the environment says where this SDK's calls go."""
    return any(settings.env.get(name) for name in (*sdk.url_variables, override_variable(sdk.provider)))


def _keep_base_urls(plan: Redirection, settings: Settings, registry: Registry, sdk: Sdk) -> None:
    """Make each base URL that the user has set the upstream of the variable that held it."""
    for name in sdk.url_variables:
        url = settings.env.get(name)
        if not url:
            continue
        # Where the SDK expects the API's version in its base URL, the proxy must not add one.
        upstream = registry.at(url, name, sdk.provider, exact=bool(sdk.url_suffix))
        if name == sdk.url_variable:  # The frameworks' variables fall back on this one, and never the reverse.
            plan.routes.add(sdk.provider, upstream)
        else:
            plan.paths[name] = plan.routes.add(name.lower(), upstream) + sdk.url_suffix
        _warn_of_recording_twice(plan, settings, name, upstream)


def _warn_of_recording_twice(plan: Redirection, settings: Settings, variable: str, upstream: Provider) -> None:
    if upstream.parts.port == settings.port and is_loopback(upstream.origin.host):
        plan.notes.append(f"{variable} points at `forkmind start`, which will record these calls again. Unset it.")
    elif settings.database_url and upstream.parts.path.startswith("/t/"):
        plan.notes.append(
            f"{variable} points at a ForkMind server. If that uses this database too, each call is recorded twice. "
            f"Unset {variable} or FORKMIND_DATABASE_URL."
        )


def _swap_keys(plan: Redirection, sdk: Sdk, chosen: Provider) -> Provider:
    """Give the SDK the chosen provider's key in place of its own.

    Returns that provider with the key. The proxy swaps too, since the program may have a key or sign-in from elsewhere.
    """
    if sdk in DEFAULT_SDKS and chosen.name == sdk.provider:  # Its key is for this provider already.
        return chosen
    key = plan.env.get(chosen.key_env or "", "")
    swap_key_variables(plan.env, sdk, key, keep=chosen.key_env)
    if not key and chosen.key_env and chosen.parts.scheme == "https":
        note = f"{chosen.key_env} is not set, so {chosen.name} gets no key from the environment."
        if note not in plan.notes:
            plan.notes.append(note)
    return replace(chosen, key=key.strip())


def _redirect_azure(plan: Redirection, settings: Settings, registry: Registry, provider: str | None) -> None:
    variable = AZURE_SDK.url_variable
    endpoint = settings.env.get(variable)
    if not endpoint:
        return
    plan.paths[variable] = plan.routes.add(AZURE_SDK.provider, registry.at(endpoint, variable, "openai"))
    if provider is not None:
        _swap_keys(plan, AZURE_SDK, registry.named(provider))


def _keep_tool_search(plan: Redirection, registry: Registry) -> None:
    """Claude Code turns its tool search off behind any URL but Anthropic's, even if the calls end up there."""
    destination = plan.overrides.get(ANTHROPIC.name) or registry.named(ANTHROPIC.name)
    if destination.url == ANTHROPIC.url:
        plan.env.setdefault("ENABLE_TOOL_SEARCH", "true")


def _bypass_http_proxy(plan: Redirection) -> None:
    """Have the program reach loopback directly, since the user's HTTP proxy cannot."""
    if not any(name.lower() in _HTTP_PROXY_VARIABLES for name in plan.env):
        return
    lower = plan.env.get("no_proxy")
    upper = plan.env.get("NO_PROXY")
    # Clients differ on which spelling they read, so each keeps its own list.
    plan.env["no_proxy"] = _with_loopback(lower or upper)
    plan.env["NO_PROXY"] = _with_loopback(upper or lower)


def _with_loopback(exempt: str | None) -> str:
    if not exempt:
        return "127.0.0.1"
    if exempt == "*":  # To curl, it means every host only while it stands alone.
        return exempt
    return f"{exempt},127.0.0.1"
