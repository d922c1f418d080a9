"""Pointing a program's SDKs at a private proxy, without changing where its calls end up."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from forkmind.capture.launch.dotenv import refuse_to_bypass_dotenv
from forkmind.errors import InputError
from forkmind.providers.registry import BUILT_IN, Provider, Registry, override_variable
from forkmind.providers.urls import is_loopback, origin
from forkmind.settings import Settings

# Lets an SDK start when the chosen provider has no key, without handing it another provider's.
PLACEHOLDER_KEY = "forkmind-no-key"


class _Sdk(NamedTuple):
    provider: str
    suffix: str
    url_variables: tuple[str, ...]  # The official SDK's, then LangChain's and LiteLLM's.
    key_variables: tuple[str, ...]


_SDKS = (
    _Sdk("openai", "/v1", ("OPENAI_BASE_URL", "OPENAI_API_BASE"), ("OPENAI_API_KEY",)),
    _Sdk(
        "anthropic",
        "",
        ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_URL", "ANTHROPIC_API_BASE"),
        ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
    ),
)
_AZURE = "AZURE_OPENAI_ENDPOINT"
_AZURE_KEYS = _Sdk("", "", (_AZURE,), ("AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN"))


@dataclass
class Redirection:
    """How a run is routed. `paths` maps each variable to its path on the proxy."""

    chosen: Provider | None = None
    overrides: dict[str, Provider] = field(default_factory=dict)
    paths: dict[str, str] = field(default_factory=dict)
    env: dict[str, str] = field(default_factory=dict, repr=False)
    notes: list[str] = field(default_factory=list)

    def environment(self, proxy_url: str) -> dict[str, str]:
        return self.env | {name: proxy_url + path for name, path in self.paths.items()}

    def give_key(self, key: str | None) -> None:
        """In place of every provider key that the program would have found."""
        for sdk in (*_SDKS, _AZURE_KEYS):
            for name in sdk.key_variables:
                self.env.pop(name, None)
            self.env[sdk.key_variables[0]] = key or PLACEHOLDER_KEY
        self.overrides |= {
            name: replace(one, key=key or "") for name, one in self.overrides.items() if one.key is not None
        }
        self.chosen = self.chosen and self.overrides["openai"]

    def add_route(self, name: str, provider: Provider) -> str:
        """Gives an upstream a path of its own."""
        self.overrides[name] = self.chosen or provider
        return f"/p/{name}"


def placeholder_keys(env: Mapping[str, str]) -> dict[str, str]:
    """What lets each SDK start where `env` has no key for it."""
    return {sdk.key_variables[0]: PLACEHOLDER_KEY for sdk in _SDKS if not any(map(env.get, sdk.key_variables))}


def keys_in(env: Mapping[str, str]) -> set[str]:
    return {env[name] for sdk in (*_SDKS, _AZURE_KEYS) for name in sdk.key_variables if env.get(name)}


def plan_redirection(
    settings: Settings,
    cwd: Path,
    provider: str | None,
    upstream: str | None,
    *,
    command: Sequence[str] = (),
    offline: bool = False,
) -> Redirection:
    if provider is not None and upstream is not None:
        raise InputError("--provider and --upstream both say where calls go. Give one of them.")
    registry, env = Registry(settings), settings.env
    plan = Redirection(env=dict(env), paths={"FORKMIND_PROXY": ""})
    if offline:
        plan.env |= placeholder_keys(env)
    for sdk in _SDKS:
        given = {name: env[name] for name in sdk.url_variables if env.get(name)}
        plan.paths |= dict.fromkeys(sdk.url_variables, sdk.suffix)
        if provider is not None:
            plan.overrides[sdk.provider] = registry.named(provider)
            _swap_keys(plan, sdk, registry.named(provider))
        elif upstream is not None:
            plan.overrides[sdk.provider] = registry.at(upstream, "--upstream", sdk.provider)
        else:
            _keep_base_urls(plan, settings, registry, sdk, given)
            if not (offline or given or env.get(override_variable(sdk.provider))):
                refuse_to_bypass_dotenv(cwd, command, sdk.url_variables, registry.named(sdk.provider))
    if provider is not None or upstream is not None:
        plan.chosen = plan.overrides["openai"]
    if env.get(_AZURE):
        plan.paths[_AZURE] = plan.add_route("azure", registry.at(env[_AZURE], _AZURE, "openai"))
        if provider is not None:
            _swap_keys(plan, _AZURE_KEYS, registry.named(provider))
    if plan.overrides.get("anthropic", registry.named("anthropic")).url == BUILT_IN[1].url:
        plan.env.setdefault("ENABLE_TOOL_SEARCH", "true")  # Claude Code turns it off behind any other URL.
    if any(name.lower() in ("http_proxy", "https_proxy", "all_proxy") for name in env):
        exempt = env.get("no_proxy") or env.get("NO_PROXY")
        plan.env["no_proxy"] = plan.env["NO_PROXY"] = (
            "*" if exempt == "*" else ",".join(filter(None, (exempt, "127.0.0.1")))
        )
    return plan


def _keep_base_urls(
    plan: Redirection, settings: Settings, registry: Registry, sdk: _Sdk, given: dict[str, str]
) -> None:
    for name, url in given.items():
        kept = registry.at(url, name, sdk.provider, exact=sdk.suffix != "")
        if name == sdk.url_variables[0]:  # The others fall back on this one, and never the reverse.
            plan.overrides[sdk.provider] = kept
        else:
            plan.paths[name] = plan.add_route(name.lower(), kept) + sdk.suffix
        if kept.parts.port == settings.port and is_loopback(origin(kept.url)[1]):
            plan.notes.append(f"{name} points at `forkmind start`, which will record these calls again. Unset it.")
        elif settings.database_url and kept.parts.path.startswith("/t/"):
            plan.notes.append(
                f"{name} points at a ForkMind server. If that uses this database too, each call is recorded twice. "
                f"Unset {name} or FORKMIND_DATABASE_URL."
            )


def _swap_keys(plan: Redirection, sdk: _Sdk, chosen: Provider) -> None:
    if chosen.name == sdk.provider:
        return
    key = plan.env.get(chosen.key_env or "")
    for name in sdk.key_variables:
        if name != chosen.key_env:
            plan.env.pop(name, None)
    plan.env[sdk.key_variables[0]] = key or PLACEHOLDER_KEY
    if sdk.provider:  # The program may have a key or a sign-in from elsewhere.
        plan.overrides[sdk.provider] = replace(chosen, key=(key or "").strip())
    note = f"{chosen.key_env} is not set, so {chosen.name} gets no key from the environment."
    if not key and chosen.key_env and chosen.parts.scheme == "https" and note not in plan.notes:
        plan.notes.append(note)
